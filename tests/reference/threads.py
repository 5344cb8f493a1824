"""The thread form of lanes as plain XLA, without Mosaic, so that it runs quickly and on any version of JAX."""

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

from evojax_lab.lanes.threads import Memory, ThreadBlock


class PlainBlock(ThreadBlock):
    def __init__(self, lanes):
        self.lanes = lanes

    def load(self, reference, row, dtype):
        return reference[row]

    def store(self, reference, row, vector):
        reference[row] = vector

    def spread(self, scalar):
        return jnp.broadcast_to(scalar, self.lanes)


def launch(loop, inputs, lanes, interpret):
    """In place of `mosaic.launch`."""
    rows = [
        jnp.broadcast_to(array, (*value.shape, lanes)).reshape(-1, lanes) if value.varies else array.ravel()
        for array, value in zip(inputs, loop.inputs, strict=True)
    ]
    outputs = pl.pallas_call(
        lambda *references: PlainBlock(lanes).run(
            loop, [Memory(one, 0) for one in references[: len(rows)]], references[len(rows) :]
        ),
        [jax.ShapeDtypeStruct((value.size, lanes), value.dtype) for value in loop.outputs],
        interpret=True,
    )(*rows)
    return [
        reference[:, : lanes if value.varies else 1].reshape(*value.shape, -1)
        for reference, value in zip(outputs, loop.outputs, strict=True)
    ]
