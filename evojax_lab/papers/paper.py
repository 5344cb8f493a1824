"""`Paper`, the description of one published experiment from which reports judge and draw it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import xarray as xr

from evojax_lab.analysis.claims import Claim
from evojax_lab.analysis.curves import Chart
from evojax_lab.analysis.samples import settings_of, study_of


class Paper(NamedTuple):
    """One published experiment.

    Attributes:
        title: The heading of its section in a report.
        studies: The names of the bundled studies that `reproduce` runs for it.
        model: The name of its model.
        needs: A value that each of these settings must take in some cell, or the results are of another experiment.
        claims: What the paper says that the experiment shows.
        charts: Its figures.
        assumptions: What had to be assumed to model it, other than the values of settings.
    """

    title: str
    studies: Sequence[str]
    model: str
    needs: Mapping[str, object]
    claims: Sequence[Claim]
    charts: Sequence[Chart]
    assumptions: Sequence[str]

    def is_about(self, results: xr.Dataset) -> bool:
        """Return whether these results are of this experiment: of its model, and with the settings that it needs."""
        settings = settings_of(results)
        study = study_of(results)
        same_model = study is not None and study.model == self.model
        return same_model and all(value in settings.get(name, ()) for name, value in self.needs.items())
