"""A results folder with its models built again, so that the agents that it stored can live."""

import os
from collections.abc import Mapping
from typing import NamedTuple, final

import jax
import numpy as np

from evojax_lab.errors import InputError
from evojax_lab.evolution import Model
from evojax_lab.evolution.caching import ByStructure
from evojax_lab.evolution.placement import with_kernel
from evojax_lab.models import MODELS
from evojax_lab.store.folder import Folder
from evojax_lab.store.genomes import is_of_genomes
from evojax_lab.store.pieces import joined_arrays
from evojax_lab.study.cells import Template, Templates
from evojax_lab.study.files import Source, load
from evojax_lab.study.probing import code_probes
from evojax_lab.study.record import Position, StudyRecord
from evojax_lab.study.stored import study_of_record
from evojax_lab.sweep import format_1
from evojax_lab.sweep.schedule import stored_shapes
from evojax_lab.usercode import evidence
from evojax_lab.usercode.naming import Code, short_name


class Populations(NamedTuple):
    """The last populations of some replicates of one cell. Each array has a row for each replicate.

    Attributes:
        replicates: Their numbers.
        generations: The generation that each lived last, which a stop rule may have made an early one.
        arrays: The state that this generation was given, by path, as the folder stores it.
    """

    replicates: np.ndarray
    generations: np.ndarray
    arrays: dict[str, np.ndarray]

    @property
    def genomes(self) -> dict[str, np.ndarray]:
        """Those of the arrays that hold genomes. Their second axis is the agents'."""
        return {path: rows for path, rows in self.arrays.items() if is_of_genomes(path)}

    def only(self, places: np.ndarray) -> "Populations":
        """Return populations of one: in each replicate, the agent at the given place."""
        rows = np.arange(len(places))
        return self._replace(arrays={path: genes[rows, places, None] for path, genes in self.genomes.items()})

    def padded(self, count: int) -> "Populations":
        """Return so many populations, by repeating the last."""
        rows = np.minimum(np.arange(count), len(self.replicates) - 1)
        return self if count == len(self.replicates) else jax.tree.map(lambda values: values[rows], self)


@final
class StoredRun:
    """A run's folder, with the user's code that it names.

    Args:
        out: The folder. Nothing is written there.
        study: A study that has the run's code. Code that it does not have is imported by its name.
        accept_code: Use the code although it may not be what the run had.
    """

    def __init__(self, out: str | os.PathLike[str], study: Source | None, accept_code: bool) -> None:
        self.folder, self._accept_code = Folder(out), accept_code
        self.manifest = self.folder.manifest()
        self._piece_store = self.folder.piece_store(self.manifest)
        self._check_model()
        # The agents live without being measured, so a user's metrics need not be importable.
        record = self.manifest.study.model_copy(update={"metrics": ["fitness_mean"], "stop": None})
        try:
            self.study = study_of_record(record, {} if study is None else _code_for(record, load(study).code))
        except InputError as error:
            advice = "; give the run's study with study=" if "cannot be imported" in str(error) else ""
            raise InputError(f"{self.folder.path}: {error}{advice}") from None
        self._templates = Templates(self.study, self.manifest.first_defaults)
        self._checked: set[str] = set()  # the keys of the templates whose code has been checked

    def model_at(self, position: Position, platform: str) -> Model:
        """Return the model of the cell at this place in the grid. Refuses code that has been edited since the run."""
        values = self.study.grid.values(position)
        template = self._templates(values)
        if (key := template.key) not in self._checked:
            self._check_code(template)
            self._checked.add(key)
        return self.as_it_ran(template, values, platform)

    def as_it_ran(self, template: Template, values: Mapping[str, object], platform: str) -> Model:
        """Build a model with the kernel that the folder keeps to, and on a CPU in the form that it recorded."""
        kernel = self.manifest.kernel if self.manifest.kernel in ("portable", "vmap") else "auto"
        form = self.manifest.forms.get(template.key) if platform == "cpu" and kernel != "vmap" else None
        model = template.model_with(values)
        assert isinstance(model, Model)  # a run of any other model was refused
        return with_kernel(model, kernel, form)

    def check_finished(self) -> None:
        """Refuse a folder in which any replicate is unfinished. No piece is read."""
        for cell in self._piece_store.cells:
            self._piece_store.finished_files(cell, range(self.study.replicates))

    def populations(self, position: Position, replicates: range) -> Populations:
        """Read the last populations of these replicates of the cell at this place in the grid."""
        pieces = list(self._piece_store.finished_pieces(self.manifest.cell_at(position), replicates))
        return Populations(
            np.array(replicates, np.uint32),
            np.concatenate([piece.last_generations for piece in pieces]),
            joined_arrays([piece.state for piece in pieces]),
        )

    def check_genomes_fit(self, model: Model, populations: Populations) -> None:
        """Refuse stored arrays that the model cannot take, as after an accepted edit that gave genomes another form."""
        stored = {path: rows.shape[1:] for path, rows in populations.arrays.items()}
        if stored != (needed := stored_shapes(ByStructure(model))):
            raise InputError(f"{self.folder.path} holds states of the form {stored}, and the code now has {needed}")

    def _check_model(self) -> None:
        path, kind = self.folder.path, self.manifest.study.model
        if kind not in MODELS:
            raise InputError(
                f'{path} holds a run of "{kind}", a model of your own, whose agents the engine cannot tell apart; '
                "final_state gives its state"
            )
        if (version := format_1.model_version(self.manifest)) != MODELS[kind].version:
            raise InputError(
                f"{path} was run under version {version} of the rules, and these are version {MODELS[kind].version}"
            )

    def _check_code(self, template: Template) -> None:
        if self._accept_code:
            return
        for key, code_probe in code_probes(self.study, template, self.manifest.code).items():
            if versions := self.manifest.code.get(key):
                doubt = evidence.doubt_about(versions, code_probe.take_evidence(versions))
            elif self.manifest.format_version == 1:
                doubt = "may compute something else (format 1 kept nothing to compare) than it did"
            else:
                doubt = "has other settings, or uses them otherwise, than it did"
            if doubt:
                raise InputError(
                    f"the code of {code_probe.code.name} {doubt} for the results in {self.folder.path}. "
                    "Give the code that ran with study=, or go on despite that with accept_code=True"
                )


def _code_for(record: StudyRecord, given: Mapping[str, Code]) -> dict[str, Code]:
    """Match a study's code to the names that a run recorded.

    What a script or a notebook defined is recorded as "__main__:Name", and has another name once it is imported from a
    module. So code also matches by the last part of its name, if no other has that.
    """
    found = {}
    for name in format_1.user_code(record):
        namesakes = [code for other, code in given.items() if short_name(other) == short_name(name)]
        if name in given or len(namesakes) == 1:
            found[name] = Code(name, given.get(name, namesakes[0]).target)
    return found
