"""What the report knows of one published experiment."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import xarray as xr

from evojax_lab.analysis.claims import Claim
from evojax_lab.analysis.curves import Chart
from evojax_lab.analysis.samples import settings_of, study_of


class Paper(NamedTuple):
    title: str
    studies: Sequence[str]  # the bundled ones that `reproduce` runs for it
    model: str
    needs: Mapping[str, Any]  # settings without which results are of another experiment
    claims: Sequence[Claim]
    charts: Sequence[Chart]
    assumptions: Sequence[str]  # those that are not settings

    def is_about(self, results: xr.Dataset) -> bool:
        settings = settings_of(results)
        same_model = (study := study_of(results)) is not None and study.model == self.model
        return same_model and all(value in settings.get(name, ()) for name, value in self.needs.items())
