"""Timing a chunk's programs, for dry runs and benchmarks."""

import statistics
import time
from typing import NamedTuple

import jax
import numpy as np

from evojax_lab.sweep.chunks import Chunk
from evojax_lab.sweep.programs import programs_for


class Timing(NamedTuple):
    """Seconds, and the bytes that the compiled generation loop holds on the device."""

    compiling: float
    starting: float  # for each replicate
    generation: float  # for each replicate
    memory: int


def time_chunk(chunk: Chunk, seconds: float = 1.0, repeats: int = 1) -> Timing:
    """Medians over `repeats` trials, each of the chunk's first generations, as many as fit in about `seconds`."""
    device = jax.local_devices()[0]
    model = chunk.on(device).model
    programs = programs_for(model, device.platform, chunk.generations, chunk.together)
    batch, zero = jax.device_put(chunk.batch(like=model), device), np.int32(0)

    began = time.perf_counter()
    start, advance = programs.compiled("start", batch), programs.compiled("advance", batch)
    compiling = time.perf_counter() - began

    def trial(generations: int) -> tuple[float, float]:
        began = time.perf_counter()
        state = jax.block_until_ready(start(batch, zero))
        started = time.perf_counter()
        jax.block_until_ready(advance(batch, *state, zero, np.int32(generations)))
        return (started - began) / chunk.size, (time.perf_counter() - started) / (generations * chunk.size)

    trial(1)  # loads the programs
    generations = max(1, min(programs.block, chunk.generations, int(seconds / (trial(1)[1] * chunk.size))))
    starting, generation = map(statistics.median, zip(*(trial(generations) for _ in range(repeats)), strict=True))
    use = advance.memory_analysis()
    memory = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes if use else 0
    return Timing(compiling, starting, generation, memory)
