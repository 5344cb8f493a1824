"""Environments that change on a schedule."""

from typing import ClassVar, final

import jax.numpy as jnp
from jaxtyping import Array, Int32, PRNGKeyArray, UInt32

from evojax_lab.numerics.draws import as_key
from evojax_lab.settings.declarations import count
from evojax_lab.settings.part import Part
from evojax_lab.settings.tracing import Domain

_LONGEST_INTERVAL = 10**7


@final
class Periodic(Part):
    """The landscape, or the worlds, are drawn afresh at fixed intervals."""

    kind: ClassVar[str] = "periodic"
    prefix: ClassVar[str] = "change."
    every: int = count(
        0, "our control", "Generations between fresh environments; 0 is never", low=0, high=_LONGEST_INTERVAL
    )

    @property
    def ever_happens(self) -> bool:
        """Whether the environment changes at all. This is static, even where `every` is traced."""
        return self.greatest("every") > 0

    def traceable(self, platform: str) -> dict[str, Domain]:
        """Let one program serve every interval but 0."""
        # An environment that never changes is not carried through the loop, which is another program.
        return {"change.every": range(1, _LONGEST_INTERVAL + 1)} if self.every else {}

    def key_at(self, seed: UInt32[Array, " words"], generation: Int32[Array, ""]) -> PRNGKeyArray:
        """Return the key from which this generation's environment is drawn. The first is the same for any interval."""
        epoch = (generation // self.every if self.ever_happens else jnp.int32(0)).astype(jnp.uint32)
        return as_key(seed[:2].at[1].add(epoch))
