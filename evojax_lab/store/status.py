"""What a results folder has done so far."""

import json
from pathlib import Path

from evojax_lab.errors import InputError
from evojax_lab.store.folder import RESULTS_FILE, Folder
from evojax_lab.store.pieces import furthest
from evojax_lab.store.results import open_results


def status(path: Path) -> dict[str, str]:
    """Labelled facts. Every piece is read and checked, and nothing is written."""
    folder = Folder(path)
    stored = folder.manifest()
    study, cells = stored["study"], set(stored["cells"])
    generations, total = study["generations"], len(cells) * study["replicates"]
    finished = checkpointed = measured = 0
    for cell in cells:
        for replicates, file in furthest(folder.files(cell, generations), range(study["replicates"])):
            if file is not None:
                finished += len(replicates) * (file.measured >= generations)
                checkpointed += len(replicates) * (file.measured < generations)
                measured += len(replicates) * file.measured
    return {
        "study": f"{study['name']} ({study['model']}), {generations:,} generations, seed {study['seed']}",
        "kernel": stored["kernel"],
        "cells": f"{len(stored['cells']):,}, of which {len(cells):,} distinct",
        "replicates": f"{finished:,} of {total:,} finished, {checkpointed:,} checkpointed",
        "done": f"{100 * measured // (total * generations)}% of the generations",
        "damaged pieces": "\n".join(str(error) for _, error in folder.damaged()) or "none",
        RESULTS_FILE: _state_of_results(folder, study),
    }


def _state_of_results(folder: Folder, resolved: dict[str, object]) -> str:
    if not (folder.path / RESULTS_FILE).exists():
        return "not written yet"
    try:
        with open_results(folder.path) as results:
            current = json.loads(results.attrs["study"]) == resolved
    except InputError as error:
        return str(error)
    return "complete" if current else "holds the study as it was before it was extended"
