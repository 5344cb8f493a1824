"""The state of the whole process, which only the command line may change: JAX's configuration, and how it exits."""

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
_SHORTEST_CACHED_SECONDS = 0.2  # a quicker compilation is not kept
_INTERRUPTED = 130  # the exit status that a shell gives for Ctrl-C
_BROKEN_ENTRY = "Error reading persistent compilation cache entry"


def configure_jax() -> None:
    """Set JAX to share the GPU with other users and to keep compilations between runs, unless the environment differs.

    Call it before JAX starts a backend. It also makes Python collect garbage less often, which speeds up tracing.
    """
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
            jax.config.update("jax_persistent_cache_min_compile_time_secs", _SHORTEST_CACHED_SECONDS)


def _replace_broken_compilations() -> None:
    """Delete an entry of the compilation cache when JAX warns that it cannot read it, in place of showing the warning.

    JAX compiles again in that case, but never overwrites the entry, so every later run would have to compile too.
    """
    import jax

    def on_warning(message: Warning | str, *details: Any, **more: Any) -> None:
        broken = re.match(f"{_BROKEN_ENTRY} for '([\\w.-]+)'", str(message))
        # JAX warns while it handles the error. One of the disk, the lock or the memory says nothing about the entry.
        if broken and not isinstance(sys.exception(), OSError | MemoryError | NotImplementedError):
            # It names the program but not the entry, so all of that name go.
            for entry in Path(jax.config.jax_compilation_cache_dir).glob(f"{broken[1]}-*"):
                entry.unlink(missing_ok=True)
        else:
            show(message, *details, **more)

    show = warnings.showwarning
    warnings.showwarning = on_warning
    warnings.filterwarnings("always", _BROKEN_ENTRY)


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    """Tell the user that a run can be resumed, if it is interrupted or meets an `OSError` inside this block.

    An interrupt ends the process at once. A `ConnectionError` passes through unchanged.
    """
    try:
        yield
    except KeyboardInterrupt:
        typer.echo("Stopped. Repeat the command to resume.", err=True)
        # Python would wait for a thread that is inside a long generation or a compilation.
        sys.stdout.flush()
        os._exit(_INTERRUPTED)
    except ConnectionError:
        raise
    except OSError as error:
        raise OSError(f"{error}. Finished work is kept: repeat the command to resume.") from None
