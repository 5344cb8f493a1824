"""What a results folder has done so far."""

from pathlib import Path

from evojax_lab.errors import InputError
from evojax_lab.store.folder import RESULTS_FILE, Folder
from evojax_lab.store.results import open_results
from evojax_lab.study.record import StudyRecord


def status(path: Path) -> dict[str, str]:
    """Describe a folder's progress and health, as text by label. Every piece is checked, and nothing is written."""
    folder = Folder(path)
    stored = folder.manifest()
    study, piece_store = stored.study, folder.piece_store(stored)
    generations = study.generations
    total = len(piece_store.cells) * study.replicates
    finished = checkpointed = measured = 0
    for replicates, file in (run for cell in piece_store.cells for run in piece_store.furthest(cell)):
        if file is None:
            continue
        measured += len(replicates) * file.measured
        if file.measured >= generations:
            finished += len(replicates)
        else:
            checkpointed += len(replicates)
    facts = {
        "study": f"{study.name} ({study.model}), {generations:,} generations, seed {study.seed}",
        "kernel": stored.kernel,
        "cells": f"{len(stored.cells):,}, of which {len(piece_store.cells):,} distinct",
        "replicates": f"{finished:,} of {total:,} finished, {checkpointed:,} checkpointed",
        "done": f"{100 * measured // (total * generations)}% of the generations",
        "damaged pieces": "\n".join(str(error) for _, error in piece_store.damaged()) or "none",
        RESULTS_FILE: _state_of_results(folder, study),
    }
    if stored.accepted_code:
        facts["accepted code"] = ", ".join(stored.accepted_code)
    return facts


def _state_of_results(folder: Folder, study: StudyRecord) -> str:
    if not (folder.path / RESULTS_FILE).exists():
        return "not written yet"
    try:
        with open_results(folder.path) as results:
            current = StudyRecord.model_validate_json(results.attrs["study"]) == study
    except InputError as error:
        return str(error)
    return "complete" if current else "holds the study as it was before it was extended"
