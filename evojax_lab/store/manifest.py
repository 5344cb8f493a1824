"""`study.json`: what a results folder holds."""

from pathlib import Path
from typing import Annotated, Literal, final

import numpy as np
import pydantic

from evojax_lab.evolution.metrics import Metric
from evojax_lab.lanes import Form
from evojax_lab.settings.declarations import SettingValue
from evojax_lab.store.atomic import replacing
from evojax_lab.store.pieces import Owner
from evojax_lab.study.record import Position, StudyRecord, short_hash
from evojax_lab.study.stored import FILE_NAME, FORMAT_VERSION, manifest_data
from evojax_lab.usercode.evidence import Evidence

Hash = Annotated[str, pydantic.Field(pattern="^[0-9a-f]+$")]  # and so safe as the name of a file


class Contents(pydantic.BaseModel):
    """One study, as a folder holds it.

    Attributes:
        format_version: The version of the folder's layout.
        model_version: The version of the model's rules.
        study: The study's settings.
        cells: The name of the cell at each place in the grid, in order. Places with the same model have the same name.
        metrics: The recorded metrics, by name.
        labels: The values along each dimension that a metric adds.
        starts: The name of each cell's starting states, by a hash of its settings and arm.
        stage: Which random draws the study has. It is 0 unless the study has a start.
    """

    format_version: int = FORMAT_VERSION
    model_version: int
    study: StudyRecord
    cells: list[Hash]
    metrics: dict[str, Metric] = {}
    labels: dict[str, list[int | float]] = {}
    starts: dict[Hash, Hash] = {}
    stage: int = 0

    def cell_at(self, position: Position) -> str:
        """Return the name of the cell at this place in the study's grid."""
        return self.cells[np.ravel_multi_index(position or (0,), self.study.grid.shape or (1,))]

    @property
    def owner(self) -> Owner:
        """All that decides a piece's numbers, beside its cell and a user's code. Each piece's header has a copy."""
        study = self.study.model_dump(include={"model", "seed", "record_every"})
        stage = {"stage": self.stage} if self.stage else {}  # which the pieces of format 2 do not mention
        stop = {"stop": self.study.stop.model_dump()} if self.study.stop else {}
        return study | stage | stop | {"model_version": self.model_version, "metrics": sorted(self.metrics)}

    @property
    def suffix(self) -> str:
        """The end of the names of its pieces' folders, which keeps the pieces of two studies apart."""
        return "" if self.format_version == 1 else "-" + short_hash(self.owner)[:8]


@final
class Manifest(Contents):
    """The study that a folder is now for, with what the folder remembers of earlier runs.

    Attributes:
        kernel: The kernel that was asked for.
        forms: The form that a user's lives take on a CPU, by a hash of the settings that are not floats.
        code: By its key, each version of a piece of a user's code that the folder has met, in order.
        first_defaults: The default of each compound setting of a user's code when the folder first met it. At that
            value, the setting is left out of the names of cells.
        objects: The names of the user's code that held values which the study's record lacks, as an object does.
        finished: The study that `results.nc` holds, which differs from this one during an extension.
        sealed: Whether `results.nc` has a checksum, which one of format 1 lacks.
    """

    kernel: Literal["auto", "portable", "fused", "vmap"]
    forms: dict[Hash, Form] = {}
    code: dict[str, list[Evidence]] = {}
    first_defaults: dict[str, SettingValue] = {}
    objects: list[str] = []
    finished: Contents | None = None
    sealed: bool = False

    @property
    def contents(self) -> Contents:
        """The study alone, to compare with another."""
        return Contents(**{name: getattr(self, name) for name in Contents.model_fields})

    @property
    def accepted_code(self) -> list[str]:
        """The names of the user's code that a run went on with under `accept_code`."""
        return sorted({evidence.name for versions in self.code.values() for evidence in versions if evidence.accepted})


def write(folder: Path, manifest: Manifest) -> None:
    """Replace a folder's manifest in one step. The caller holds the lock "manifest"."""
    with replacing(folder / FILE_NAME) as temporary:
        temporary.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def read(folder: Path) -> Manifest:
    """Read a folder's manifest, of any format. Raises `InputError` if it is missing or cannot be read."""
    with manifest_data(folder) as data:
        if data["format_version"] == 1 and data["finished"]:  # which had only the study there
            data["finished"] = data | {"study": data["finished"]}
        return Manifest.model_validate(data)
