"""JAX's global configuration, which only the command line may change."""

import atexit
import contextlib
import gc
import os
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs
import typer

_CACHE_BYTES = 2**31
_OBJECTS_BETWEEN_COLLECTIONS = 100_000  # importing and tracing make many, and little garbage
_BROKEN_ENTRY = "Error reading persistent compilation cache entry"


def configure_jax() -> None:
    """Share the GPU with other users, and keep compilations between runs. The environment overrides both."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or Python would collect it all once more
    import jax

    _replace_broken_compilations()
    if jax.config.jax_compilation_cache_dir is not None:
        return
    # The cache holds machine code, so it is used only if nobody else can write to it.
    cache = platformdirs.user_cache_path("evojax-lab")
    with contextlib.suppress(OSError):
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not hasattr(os, "getuid") or cache.stat().st_uid == os.getuid():
            cache.chmod(0o700)
            jax.config.update("jax_compilation_cache_dir", str(cache))
            jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def _replace_broken_compilations() -> None:
    """JAX warns of an entry that it cannot read, and compiles again, but never overwrites the entry."""
    import jax

    def on_warning(message: Any, *details: Any, **more: Any) -> None:
        broken = re.match(f"{_BROKEN_ENTRY} for '([\\w.-]+)'", str(message))
        # JAX warns while it handles the error. One of the disk, the lock or the memory says nothing about the entry.
        if broken and not isinstance(sys.exception(), OSError | MemoryError | NotImplementedError):
            # It names the program but not the entry, so all of that name go.
            for entry in Path(jax.config.jax_compilation_cache_dir).glob(f"{broken[1]}-*"):
                entry.unlink(missing_ok=True)
        else:
            show(message, *details, **more)

    show, warnings.showwarning = warnings.showwarning, on_warning
    warnings.filterwarnings("always", _BROKEN_ENTRY)


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    """Say, when a run is stopped, that it can go on."""
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("Stopped. Repeat the command to resume.", err=True)
        # Python would wait for a thread that is inside a long generation or a compilation.
        sys.stdout.flush()
        os._exit(130)
    except ConnectionError:
        raise
    except OSError as error:
        raise OSError(f"{error}. Finished work is kept: repeat the command to resume.") from None
