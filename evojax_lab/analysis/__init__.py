"""Statistics, verdicts on claims, and figures, all from a dataset of results. Nothing here knows a model by name."""
