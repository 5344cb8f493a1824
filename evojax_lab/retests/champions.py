"""`champion`: the fittest agent of a replicate's last generation."""

import os

import equinox as eqx
import jax
import numpy as np
from jaxtyping import PyTree

from evojax_lab.errors import InputError
from evojax_lab.retests.programs import LastGeneration
from evojax_lab.retests.stored_run import StoredRun
from evojax_lab.settings.declarations import whole_number
from evojax_lab.store.genomes import genomes_from
from evojax_lab.study.files import Source
from evojax_lab.study.given import Named, flattened


def champion(
    out: str | os.PathLike[str],
    cell: Named = (),
    replicate: int = 0,
    *,
    study: Source | None = None,
    accept_code: bool = False,
) -> PyTree:
    """Return the genome of the fittest agent in a replicate's last generation.

    The stored population lives that generation's lives again, to find which agent it was. This imports the code that
    the run names, and writes nothing.

    Args:
        out: The run's folder.
        cell: A value for each axis that has more than one, `arm` included.
        replicate: Its number, from 0.
        study: A study that has the run's code, if that cannot be imported by its name.
        accept_code: Go on although your code has changed since the run.

    Returns:
        The genome as it was before the agent learned. For a task, it is what `live` takes, such as an equinox module
        or flax parameters. For `bits` and `forage` it is an array. `start_from` takes it too.

    >>> champion("runs/first", {"learner.guesses": 10}, replicate=3).shape  # doctest: +SKIP
    (20,)
    """
    run = StoredRun(out, study, accept_code)
    device = jax.local_devices()[0]
    position = run.study.grid.position_of(flattened(cell))
    replicate = whole_number("replicate", replicate, 0, run.study.replicates - 1)
    populations = run.populations(position, range(replicate, replicate + 1))
    model = run.model_at(position, device.platform)
    run.check_genomes_fit(model, populations)
    [place], [fitness] = LastGeneration(model, device).champions(populations, 1, run.study.seed, run.manifest.stage)
    if not np.isfinite(fitness):
        raise InputError(f"replicate {replicate} of that cell has no champion, since no agent had a finite fitness")
    arrays = {path: rows[0, place] for path, rows in populations.genomes.items()}
    genes = jax.device_put(genomes_from(model, arrays))
    return genes if model.genome_rest is None else eqx.combine(genes, model.genome_rest)
