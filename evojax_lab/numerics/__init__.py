"""Numerical tools that know no model: random words, bit sets, exact sums and division, and hints to XLA."""
