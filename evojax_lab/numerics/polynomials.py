"""Polynomials, evaluated with one multiply-add for each coefficient."""

from collections.abc import Sequence

from jaxtyping import Array


def horner(coefficients: Sequence[float], x: Array) -> Array:
    """Evaluate a polynomial at `x` by Horner's rule, given two or more coefficients from the highest power down.

    Unlike `jnp.polyval`, this makes no loop and no array of coefficients. It uses only `*` and `+` with Python floats,
    so it also serves inside a GPU kernel. For a polynomial with no constant term, write `horner(coefficients, x) * x`.

    >>> import jax.numpy as jnp
    >>> float(horner((2.0, 0.0, 1.0), jnp.float32(3)))
    19.0
    """
    highest, second, *others = coefficients
    total = x * highest + second
    for coefficient in others:
        total = total * x + coefficient
    return total
