"""Timing a chunk's programs, for dry runs and benchmarks."""

import statistics
import time
from typing import NamedTuple

import jax
import numpy as np

from evojax_lab.sweep.chunks import Chunk
from evojax_lab.sweep.pairing import EnvironmentCache


class Timing(NamedTuple):
    """What a chunk costs.

    Attributes:
        compiling: The seconds to compile all of its programs.
        starting: The seconds to initialise one replicate.
        generation: The seconds for one generation of one replicate.
        memory: The bytes that the compiled generation loop holds on the device.
    """

    compiling: float
    starting: float
    generation: float
    memory: int


def time_chunk(chunk: Chunk, seconds: float = 1.0, repeats: int = 1) -> Timing:
    """Time a chunk on the first device, and return the medians of `repeats` trials.

    Each trial runs the chunk's first generations, as many as fit in about `seconds`.
    """
    device = jax.local_devices()[0]
    model = chunk.on(device).model
    programs = chunk.programs(model, device.platform)
    batch, zero = jax.device_put(chunk.batch(like=model), device), np.int32(0)

    began = time.perf_counter()
    advance, *_ = (chunk.compiled(name, programs, batch) for name in chunk.program_names)
    compiling = time.perf_counter() - began

    def trial(generations: int) -> tuple[float, float]:
        began = time.perf_counter()
        state = jax.block_until_ready(chunk.begin(programs, batch, EnvironmentCache()))
        started = time.perf_counter()
        jax.block_until_ready(advance(batch, *state, zero, np.int32(generations)))
        return (started - began) / chunk.size, (time.perf_counter() - started) / (generations * chunk.size)

    trial(1)  # loads the programs
    generations = max(1, min(programs.block, chunk.generations, int(seconds / (trial(1)[1] * chunk.size))))
    starting, generation = map(statistics.median, zip(*(trial(generations) for _ in range(repeats)), strict=True))
    use = advance.memory_analysis()
    memory = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes if use else 0
    return Timing(compiling, starting, generation, memory)
