"""Every test, doctests included, runs with shapes checked and JAX's implicit promotions off."""

import os
import tempfile

import beartype
import jax
import jaxtyping

typechecked = beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))  # an int may stand for a float
_KERNELS = [
    "bits",
    "forage",
    "numerics.bitsets",
    "numerics.draws",
    "evolution.model",
    "numerics.reductions",
    "evolution.selection",
]
jaxtyping.install_import_hook([f"evojax_lab.{name}" for name in _KERNELS], "conftest.typechecked")
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # several processes share any GPU

# One compilation cache for this run's workers and subprocesses, which inherit the environment.
if "EVOJAX_LAB_TEST_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["EVOJAX_LAB_TEST_CACHE"] = os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
    jax.config.update("jax_compilation_cache_dir", _cache.name)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    os.environ["XDG_CACHE_HOME"] = _cache.name  # for the trials of fused kernels
