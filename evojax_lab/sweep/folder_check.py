"""Checking that a plan may run in its folder, and then making it that folder's study."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import final

from evojax_lab.errors import InputError
from evojax_lab.evolution.laned import LanedModel
from evojax_lab.lanes import Form
from evojax_lab.settings.declarations import as_before
from evojax_lab.store import locks, manifest
from evojax_lab.store.clearing import clear
from evojax_lab.store.extension import Subset, check_extends, is_part_of
from evojax_lab.store.manifest import Manifest
from evojax_lab.study.probing import code_probes
from evojax_lab.study.stored import names_of_objects
from evojax_lab.sweep import format_1, format_2
from evojax_lab.sweep.plan import Group, Plan, Shard
from evojax_lab.usercode import evidence
from evojax_lab.usercode.evidence import CodeProbe, Evidence
from evojax_lab.usercode.source import read_source


@final
class FolderCheck:
    """Refuses, without writing, a plan that would overwrite or be mixed with what its folder holds.

    Args:
        plan: The study and its folder.
        shard: The share of the replicates that this run will do.
        kernel: The kernel that was asked for.
        accept_code: Whether a user's code may differ from what the folder has seen.
        identify_code: Whether to take evidence of that code. A run that keeps nothing needs none.
        overwrite: Whether the folder is to start afresh. Nothing is deleted before `at_work`.

    Attributes:
        manifest: What the folder's manifest will be once this run has begun.
        subset: Set if the folder's finished results already hold all that the plan asks for, and more.
        code: For each group of cells, the probe and the evidence of each piece of a user's code, by its key.
        forms: For each group whose lives are a user's, the form that they take on a CPU.
    """

    def __init__(
        self,
        plan: Plan,
        shard: Shard,
        kernel: str,
        accept_code: bool,
        identify_code: bool = True,
        overwrite: bool = False,
    ) -> None:
        self._plan, self._shard, self._kernel = plan, shard, kernel
        self._accept_code, self._identify_code, self._overwrite = accept_code, identify_code, overwrite
        self.subset: Subset | None = None
        self.code: dict[Group, dict[str, tuple[CodeProbe, Evidence]]] = {}
        self.forms: dict[Group, Form] = {}
        # Read before any probe runs, since a callback may change what it closes over.
        self._sources = {name: read_source(code.target) for name, code in plan.study.code.items() if identify_code}
        if overwrite and plan.starts.has_only_copies:
            raise InputError(
                f"{plan.folder.path} has the only copy of this study's starting genomes, which starting afresh would "
                "delete; give start_from again, or use another folder"
            )
        self.manifest = self._agreed(None if overwrite else plan.folder.begun(), running=False, may_be_part=True)

    @contextlib.contextmanager
    def at_work(self) -> Iterator[Path]:
        """Write the manifest, and hold the shard's lock while the block runs. The block is given a scratch folder.

        The checks are repeated under the manifest's lock, since another run may have changed the folder meanwhile.
        """
        plan, folder = self._plan, self._plan.folder
        with contextlib.ExitStack() as working:
            with folder.lock("manifest"):
                scratch = working.enter_context(folder.lock(self._shard.name))
                stored = folder.begun()
                running = locks.others_at_work(folder.path, self._shard.name)
                if self._overwrite and running:
                    raise InputError(f"another run is at work in {folder.path}, so nothing there was deleted")
                if self._overwrite and stored:
                    clear(folder.path, stored)
                    stored = None
                self.manifest = self._agreed(stored, running)
                plan.starts.keep_copies(scratch)
                if stored and stored.format_version == 1 and folder.holds_work():
                    format_1.copy_pieces(stored, format_1.converted(stored, plan, self._accept_code), plan, scratch)
                for source in self._sources.values():
                    folder.keep_source(self.manifest, source.files)
                manifest.write(folder.path, self.manifest)
                if stored and stored.format_version == 1:
                    folder.piece_store(stored).remove(plan.piece_store)
            yield scratch

    def _agreed(self, stored: Manifest | None, running: bool, may_be_part: bool = False) -> Manifest:
        """Return the manifest that joins the plan to what is stored, or raise `InputError` if they conflict.

        Args:
            stored: The folder's manifest, if it has one.
            running: Whether another shard is at work there.
            may_be_part: Whether a plan that is a part of the finished study sets `subset`, and is not refused.
        """
        plan = self._plan
        unchecked: list[str] = []  # the user's code of which format 1 kept no evidence
        if stored and not (running or plan.folder.holds_work()):
            stored = None  # a run that stored nothing binds nobody
        if stored:
            format_2.check_numbers_unchanged(stored, plan)
        if stored and stored.format_version == 1:
            unchecked = format_1.user_code(stored.study)
            stored = format_1.converted(stored, plan, self._accept_code)
        if stored and may_be_part and stored.finished and is_part_of(stored.finished, plan.contents):
            self.subset = Subset(plan.folder.path, stored.finished, plan.contents)
            self.subset.check_recorded()
        elif stored:
            check_extends(plan.folder.path, stored, plan.contents, running, as_before(plan.study.declared))
        if stored:
            plan.starts.check_as_stored(stored.study.replicates)
        known = stored.code if stored else {}
        now = {
            key: seen.model_copy(update={"accepted": seen.name in unchecked})
            for key, seen in self._evidence(known).items()
        }
        kernel = self._kernel
        if kernel == "auto" and stored and stored.kernel in ("portable", "vmap"):
            kernel = stored.kernel  # a folder keeps to the kernel that it was begun on, unless another is forced
        return Manifest(
            **dict(plan.contents),
            kernel=kernel,  # type: ignore[arg-type]
            forms=self._forms(stored.forms if stored else {}, kernel),
            code=evidence.reconciled(known, now, self._accept_code, plan.folder.path),
            first_defaults=plan.templates.first_defaults,
            objects=names_of_objects(plan.study),
            finished=stored.finished if stored else None,
            sealed=bool(stored and stored.sealed),
        )

    def _forms(self, stored: dict[str, Form], kernel: str) -> dict[str, Form]:
        """Return the stored forms, with one added for each further group whose lives are a user's.

        Forms round differently. So a group keeps its first one, even if a later version would choose another.
        """
        forms = dict(stored)
        for group in self._plan.groups:
            model = group.templates[0].model
            if kernel != "vmap" and isinstance(model, LanedModel) and model.has_user_life:
                keys = [template.key for template in group.templates]
                known = next((forms[key] for key in keys if key in forms), None)
                self.forms[group] = form = known or model.generic("cpu").portable_form("cpu")
                forms = dict.fromkeys(keys, form) | forms
        return forms

    def _evidence(self, known: dict[str, list[Evidence]]) -> dict[str, Evidence]:
        """Probe the user's code in each group, and return the evidence by key. `known` is what the folder has seen."""
        if not self._identify_code:
            return {}
        alike: dict[str, Evidence] = {}  # by digest, since many groups put the code to the same use
        for group in self._plan.groups:
            taken = self.code.setdefault(group, {})
            probes: dict[str, CodeProbe] = {}
            for template in reversed(group.templates):  # so that the first template's probe wins
                probes |= code_probes(self._plan.study, template, known)
            for key, code_probe in probes.items():
                if key not in taken or taken[key][0].rates != code_probe.rates:
                    seen = code_probe.take_evidence(
                        [*known.get(key, ()), *alike.values()], self._sources[code_probe.code.name]
                    )
                    taken[key] = code_probe, seen
                    alike[seen.digest] = seen
        return {key: seen for taken in self.code.values() for key, (_, seen) in taken.items()}
