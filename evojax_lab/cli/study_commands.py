"""The commands that start from a study: `list`, `show`, `run`, `reproduce` and `bench`.

Each function's docstring is its help text. Each imports what it needs when it runs, so that `--help` is quick.
"""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evojax_lab.cli import arguments, tables
from evojax_lab.cli.options import (
    AcceptCode,
    Generations,
    Kernel,
    Quiet,
    Replicates,
    Seed,
    Settings,
    StudyName,
    Sweep,
)
from evojax_lab.cli.process import configure_jax, resumable
from evojax_lab.study.bundled import bundled

if TYPE_CHECKING:
    from evojax_lab.study.study import Study


def list_studies() -> None:
    """List the bundled studies."""
    first_lines = {name: path.read_text(encoding="utf-8").partition("\n")[0] for name, path in bundled().items()}
    tables.print_facts({name: line.removeprefix("# ") for name, line in first_lines.items()})


def show(study: StudyName, settings: Settings = None, sweep: Sweep = None) -> None:
    """Print a study as a file to edit, with every setting explained."""
    from evojax_lab.study.show import as_toml

    typer.echo(as_toml(_load(study, settings, sweep)), nl=False)


def run(
    study: StudyName,
    settings: Settings = None,
    sweep: Sweep = None,
    replicates: Replicates = None,
    generations: Generations = None,
    seed: Seed = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Results folder. Default: runs/STUDY.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the memory, disk and time.")] = False,
    shard: Annotated[str | None, typer.Option(metavar="I/N", help="Run share I of N, counted from 0.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    chunk: Annotated[int | None, typer.Option(metavar="N", help="Replicates in a batch. Default: what fits.")] = None,
    start_from: Annotated[
        str | None, typer.Option(metavar="DIR", help="Start from this run's last populations.")
    ] = None,
    accept_code: AcceptCode = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Delete the folder's run, and start afresh.")] = False,
    kernel: Kernel = "auto",
    quiet: Quiet = False,
) -> None:
    """Run a study. Repeat the command to resume it, or to add replicates, generations, cells or metrics."""
    configure_jax()
    from evojax_lab.progress import Reporter
    from evojax_lab.store.folder import Folder
    from evojax_lab.sweep.cluster import connected
    from evojax_lab.sweep.estimate import estimate
    from evojax_lab.sweep.execution import Options, execute

    loaded = _load(study, settings, sweep, start_from, replicates=replicates, generations=generations, seed=seed)
    out = (out or Path("runs", loaded.name)).expanduser()
    options = Options.checked(arguments.shard(shard), chunk, loaded.chosen_kernel(kernel), accept_code, overwrite)
    if dry_run:
        tables.print_facts(estimate(loaded, out, options))
        return
    with resumable(), connected(scheduler) if scheduler else contextlib.nullcontext() as client:
        is_finished, subset = execute(loaded, Folder(out), options, client, Reporter(quiet))
    if is_finished:
        typer.echo(f"Results{', among others' if subset else ''}: {out / 'results.nc'}")
    else:
        typer.echo(f"Shard {shard} is done; others are not yet.")


def reproduce(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Results folder.")] = Path("runs/papers"),
    everything: Annotated[bool, typer.Option("--all", help="Also the other experiments that they describe.")] = False,
    replicates: Replicates = None,
    seed: Seed = None,
    quiet: Quiet = False,
) -> None:
    """Run both papers' studies, draw their figures and judge each claim."""
    configure_jax()
    from evojax_lab.papers.reproduction import reproduce

    with resumable():
        tables.print_report(
            reproduce(out, everything=everything, quiet=quiet, **arguments.given(replicates=replicates, seed=seed))
        )


def bench(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For bench.json and bench.png.")] = Path("runs/bench"),
    only: Annotated[str | None, typer.Option(metavar="A,B,...", help="Workloads. Default: all.")] = None,
    batches: Annotated[str | None, typer.Option(metavar="A,B,...", help="Replicates in a batch.")] = None,
    kernel: Kernel = "auto",
) -> None:
    """Measure each model's throughput over batch sizes, on one core or one GPU."""
    from evojax_lab.bench import measure, output

    record = measure.benchmark(arguments.values(only or ""), arguments.values(batches or ""), kernel)
    tables.print_facts(record.facts)
    tables.print_table(*output.table(record))
    typer.echo("Wrote {} and {}".format(*output.save(record, out.expanduser())))


def _load(
    study: str, settings: list[str] | None, sweep: list[str] | None, start_from: str | None = None, **run: str | None
) -> "Study":
    """Load a study with the changes that the options ask for. `run` has the text of options such as `--seed`."""
    from evojax_lab.study.files import load

    return load(
        study,
        settings=[*arguments.settings(settings), *arguments.given(**run).items()],
        sweep=arguments.sweep(sweep),
        start_from=start_from,
    )
