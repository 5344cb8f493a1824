"""`study.json`: what a results folder holds."""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from evojax_lab.evolution.metrics import Metric
from evojax_lab.lanes import Form
from evojax_lab.store.atomic import replacing
from evojax_lab.study.record import Position, StudyRecord, short_hash
from evojax_lab.study.stored import FILE_NAME, FORMAT_VERSION, manifest_data
from evojax_lab.usercode.evidence import Evidence

Hash = Annotated[str, pydantic.Field(pattern="^[0-9a-f]+$")]  # and so safe as the name of a file


class Contents(pydantic.BaseModel):
    """One study, as a folder holds it."""

    format_version: int = FORMAT_VERSION
    model_version: int
    study: StudyRecord
    cells: list[Hash]  # the name of each, in the grid's order
    metrics: dict[str, Metric] = {}
    labels: dict[str, list[int | float]] = {}  # of each dimension that a metric adds
    starts: dict[Hash, Hash] = {}  # from a hash of a cell's settings to the name of its starting genomes
    stage: int = 0  # which picks the random draws; it is 0 unless the study has a start

    def cell_at(self, position: Position) -> str:
        """Return the name of the cell at this place in the study's grid."""
        return self.cells[np.ravel_multi_index(position or (0,), self.study.grid.shape or (1,))]

    @property
    def owner(self) -> dict[str, Any]:
        """Beside its cell and its code, all that decides a piece's numbers."""
        study = self.study.model_dump(include={"model", "seed", "record_every"})
        stage = {"stage": self.stage} if self.stage else {}  # which the pieces of format 2 do not mention
        stop = {"stop": self.study.stop.model_dump()} if self.study.stop else {}
        return study | stage | stop | {"model_version": self.model_version, "metrics": sorted(self.metrics)}

    @property
    def suffix(self) -> str:
        """Of the folders of its pieces, so that those of two studies never take each other's place."""
        return "" if self.format_version == 1 else "-" + short_hash(self.owner)[:8]


class Manifest(Contents):
    kernel: Literal["auto", "portable", "fused", "vmap"]  # that was asked for
    forms: dict[Hash, Form] = {}  # that a user's lives take on a CPU, by a hash of the settings that are not floats
    code: dict[str, list[Evidence]] = {}  # each version that the folder has met, in order
    finished: Contents | None = None  # that results.nc holds
    sealed: bool = False  # results.nc has a checksum, which one of format 1 lacks

    @property
    def contents(self) -> Contents:
        return Contents(**{name: getattr(self, name) for name in Contents.model_fields})

    @property
    def accepted_code(self) -> list[str]:
        return sorted({evidence.name for versions in self.code.values() for evidence in versions if evidence.accepted})


def write(folder: Path, manifest: Manifest) -> None:
    with replacing(folder / FILE_NAME) as temporary:
        temporary.write_text(manifest.model_dump_json(indent=2) + "\n", encoding="utf-8")


def read(folder: Path) -> Manifest:
    with manifest_data(folder) as data:
        if data["format_version"] == 1 and data["finished"]:  # which had only the study there
            data["finished"] = data | {"study": data["finished"]}
        return Manifest.model_validate(data)
