"""An example of a model that wraps a built-in one, to change a setting from generation to generation."""

from typing import Any

import equinox as eqx
import jax

import evojax_lab as lab
from evojax_lab.evolution import State


class Cooling(eqx.Module):
    """The `bits` model with a mutation rate that starts at `first_rate`, and halves every `half_life` generations."""

    first_rate: float = 0.1
    half_life: float = 20.0

    def at(self, generation: jax.Array | int) -> lab.bits.Bits:
        """Build the model of one generation. The mutation rate is a traced float, so `generation` may be traced."""
        mutation = lab.bits.AlleleMutation(rate=self.first_rate * 0.5 ** (generation / self.half_life), per="locus")
        return lab.bits.Bits(population=100, landscape=lab.bits.NK(n=12, k=5), mutation=mutation)

    def init(self, key: jax.Array) -> State:
        """Return a replicate's first state."""
        return self.at(0).init(key)

    def step(self, key: jax.Array, state: State) -> tuple[State, dict[str, jax.Array]]:
        """Run one generation at its own mutation rate, and return the next state and the metrics."""
        return self.at(state.generation).step(key, state)


def main(out: str = "runs/mutation-schedule", **changes: Any) -> None:
    """Run the study in `out`, with `changes` as keywords of `lab.run`.

    Then print the last mean fitness for each half-life.
    """
    results = lab.run(lab.load(Cooling, sweep={"half_life": [2, 10, 50]}), out=out, **changes)
    print(lab.summary(results, "fitness_mean").to_string(index=False))


if __name__ == "__main__":
    main()
