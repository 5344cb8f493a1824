"""A model around ours: the mutation rate halves at a steady pace."""

from typing import Any

import equinox as eqx
import jax

import evojax_lab as lab
from evojax_lab.evolution import State


class Cooling(eqx.Module):
    first_rate: float = 0.1
    half_life: float = 20.0  # in generations

    def at(self, generation: jax.Array | int) -> lab.bits.Bits:
        mutation = lab.bits.AlleleMutation(rate=self.first_rate * 0.5 ** (generation / self.half_life), per="locus")
        return lab.bits.Bits(population=100, landscape=lab.bits.NK(n=12, k=5), mutation=mutation)

    def init(self, key: jax.Array) -> State:
        return self.at(0).init(key)

    def step(self, key: jax.Array, state: State) -> tuple[State, dict[str, jax.Array]]:
        return self.at(state.generation).step(key, state)


def main(out: str = "runs/mutation-schedule", **changes: Any) -> None:
    results = lab.run(lab.load(Cooling, sweep={"half_life": [2, 10, 50]}), out=out, **changes)
    print(lab.summary(results, "fitness_mean").to_string(index=False))


if __name__ == "__main__":
    main()
