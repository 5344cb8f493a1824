"""What knows no model: one agent's rules on lanes, random words, exact sums, and hints to XLA."""
