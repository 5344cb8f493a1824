"""Bringing a folder of format 1 up to date, when a run extends it. Reading one changes nothing."""

import contextlib
import dataclasses
from pathlib import Path

import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution.metrics import Metric
from evojax_lab.settings.declarations import SettingValue, as_before
from evojax_lab.store.manifest import Contents, Manifest
from evojax_lab.store.pieces import DamagedPieceError, Piece
from evojax_lab.study.record import StudyRecord, short_hash
from evojax_lab.sweep.plan import Plan
from evojax_lab.usercode.naming import short_name


def model_version(stored: Contents) -> int:
    """Return the version of the model's rules under which a stored study counts as having run.

    Format 1 counts as version 2, since this module mends or refuses every difference between the two.
    """
    return 2 if stored.format_version == 1 else stored.model_version


def user_code(study: StudyRecord) -> list[str]:
    """Return the names, as "module:name", of the user's parts and metrics that a stored study uses."""
    kinds = (kind for name, kinds in study.grid.in_use().items() if name.endswith(".kind") for kind in kinds)
    return sorted({name for name in (*kinds, *study.metrics) if ":" in name})


def converted(stored: Manifest, plan: Plan, accept_code: bool) -> Manifest:
    """Return a manifest of format 1 in today's format. Raises `InputError` if its study cannot be extended."""
    study, path = stored.study, plan.folder.path
    if change := _changed_numbers(study):
        raise InputError(f"{path} has format 1, in which {change}. It opens, but to extend it use another folder")
    if (code := user_code(study)) and not accept_code:
        raise InputError(
            f"{path} has format 1, which cannot tell whether {', '.join(code)} has changed. "
            "If it has not, go on with accept_code=True"
        )
    finished = stored.finished and _contents(stored.finished, plan)
    return Manifest(**dict(_contents(stored, plan)), kernel=stored.kernel, finished=finished)


def copy_pieces(stored: Manifest, today: Manifest, plan: Plan, scratch: Path) -> None:
    """Copy the pieces from their names under the manifest `stored` to their names under `today`.

    The old ones stay until the new manifest is written, so this can be stopped and repeated.
    """
    old, new = plan.folder.piece_store(stored), plan.folder.piece_store(today)
    for name, cell in dict(zip(stored.cells, today.cells, strict=True)).items():
        for file in old.files(name):
            with contextlib.suppress(DamagedPieceError):  # and so computed again
                new.save([dataclasses.replace(_mended(old.read(file)), cell=cell)], scratch)


def _changed_numbers(study: StudyRecord) -> str | None:
    """Say why format 1 had other numbers for this study than today's, or return None if it had the same."""
    if "proportional" in study.grid.values_of("selection.kind"):
        return "proportional selection lost small shares"
    if study.model == "bits" and any(study.grid.values_of("learner.cost")):
        return "the rounding of the cost of learning depended on the processor"
    if "left" in study.metrics and "one_way" not in study.metrics:
        return "the metric left is 0.5 where it is now NaN"
    return None


def _contents(stored: Contents, plan: Plan) -> Contents:
    """Convert contents of format 1, in which cells had other names and metrics had no descriptions."""
    study, wanted = stored.study, plan.study
    known = study.model == wanted.model_kind and set(user_code(study)) <= wanted.code.keys()

    def name(values: dict[str, SettingValue]) -> str:
        """Return today's name of the cell with these settings. One that the plan cannot build matches none of its."""
        with contextlib.suppress(InputError):
            if known:
                declared = wanted.declared
                values = as_before(declared) | values
                return plan.name_of({n: declared[n].check(n, v) for n, v in values.items() if n in declared})
        return short_hash(values)

    return Contents(
        model_version=model_version(stored),
        study=study,
        cells=[name(study.grid.values(position)) for position in study.grid.positions()],
        metrics={
            short_name(metric): plan.contents.metrics.get(short_name(metric), Metric(metric))
            for metric in study.metrics
        },
        labels=plan.contents.labels,
    )


def _mended(piece: Piece) -> Piece:
    """Set `one_way` and `left` to NaN where the animat never turned. Format 1 marks that by a `one_way` of 0."""
    if "one_way" not in piece.metrics:
        return piece
    turned = piece.metrics["one_way"] > 0
    shares = {
        name: np.where(turned, piece.metrics[name], np.float32(np.nan))
        for name in piece.metrics.keys() & {"one_way", "left"}
    }
    return dataclasses.replace(piece, metrics=piece.metrics | shares)
