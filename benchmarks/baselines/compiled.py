"""The C and CUDA programs, built with their own recommended flags."""

import subprocess
from collections.abc import Callable
from pathlib import Path

_C, _CUDA = ["cc", "-O3", "-march=native"], ["nvcc", "-O3", "-arch=native"]
_COMPILERS = {
    "forage.c": [*_C, "-mprefer-vector-width=512", "-fno-math-errno"],
    "nk.c": _C,
    "forage.cu": [*_CUDA, "--use_fast_math"],
    "nk.cu": _CUDA,
}


def program(source: str, folder: Path, **defines: int) -> Callable[..., str]:
    """Compile one of the files beside this one. Returns a function that runs it, and gives what it printed."""
    binary = folder / "-".join([*source.split("."), *map(str, defines.values())])
    switches = [f"-D{macro}={value}" for macro, value in defines.items()]
    subprocess.run([*_COMPILERS[source], *switches, Path(__file__).with_name(source), "-lm", "-o", binary], check=True)

    def run(*arguments: object) -> str:
        return subprocess.run([binary, *map(str, arguments)], capture_output=True, text=True, check=True).stdout

    return run
