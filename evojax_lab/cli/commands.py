"""The commands and their options."""

import contextlib
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evojax_lab.cli import arguments, tables
from evojax_lab.cli.process import configure_jax, resumable
from evojax_lab.errors import InputError
from evojax_lab.study.bundled import bundled

if TYPE_CHECKING:
    from evojax_lab.study.study import Study

app = typer.Typer(
    help="Study how lifetime learning and evolution interact.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

StudyName = Annotated[
    str, typer.Argument(metavar="STUDY", help="A bundled study, a study file, a model or a run's folder.")
]
Results = Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]
Settings = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a setting.")]
Sweep = Annotated[
    list[str] | None, typer.Option(metavar="NAME=A,B,...", help="Add or replace an axis; or NAME=FIRST:LAST:STEP.")
]
Replicates = Annotated[str | None, typer.Option(metavar="N", help="Independent runs of each cell.")]
Generations = Annotated[str | None, typer.Option(metavar="N", help="Generations in each run.")]
Seed = Annotated[str | None, typer.Option(metavar="N", help="From 0 to 2^32 - 1.")]
Kernel = Annotated[str, typer.Option(metavar="NAME", help="portable, fused or vmap; auto is the fastest for the life.")]
AcceptCode = Annotated[bool, typer.Option("--accept-code", help="Go on although your code has changed.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]


@app.command("list")
def list_studies() -> None:
    """List the bundled studies."""
    first_lines = {name: path.read_text(encoding="utf-8").partition("\n")[0] for name, path in bundled().items()}
    tables.print_facts({name: line.removeprefix("# ") for name, line in first_lines.items()})


@app.command()
def show(study: StudyName, settings: Settings = None, sweep: Sweep = None) -> None:
    """Print a study as a file to edit, with every setting explained."""
    from evojax_lab.study.show import as_toml

    typer.echo(as_toml(_load(study, settings, sweep)), nl=False)


@app.command()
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


@app.command()
def status(out: Results) -> None:
    """Show how much of a run is done, and check its pieces."""
    from evojax_lab.store.status import status

    tables.print_facts(status(out.expanduser()))


@app.command()
def report(
    out: Results,
    metric: Annotated[
        list[str] | None, typer.Option(metavar="A,B,...", help="Metrics that get figures of their own, or all.")
    ] = None,
    against: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A control for the table of effects.")
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Write report.html and the figures, as PNG and PDF, in a run's folder."""
    configure_jax()
    from evojax_lab.papers.reporting import report

    metrics = [str(name) for names in metric or () for name in arguments.values(names)]
    tables.print_report(report(out, metrics=metrics, against=arguments.settings(against, "--against"), quiet=quiet))


@app.command()
def export(
    out: Results, csv: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")], quiet: Quiet = False
) -> None:
    """Write the results as CSV: a row for each cell, replicate and generation."""
    from evojax_lab.progress import Reporter
    from evojax_lab.store.export import export_csv
    from evojax_lab.store.results import open_results

    with open_results(out) as results, Reporter(quiet).bar(1) as bar:
        export_csv(results, csv.expanduser(), bar.advance)
    typer.echo(f"Wrote {csv}")


@app.command()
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
            reproduce(out, everything=everything, quiet=quiet, **_numbers(replicates=replicates, seed=seed))
        )


@app.command()
def compare(
    out: Results,
    against: Annotated[list[str], typer.Option(metavar="NAME=VALUE", help="What sets the control cells apart.")],
    metric: Annotated[str, typer.Option(metavar="NAME", help="The metric to compare.")] = "fitness_mean",
    generation: Annotated[int | None, typer.Option(metavar="N", help="At this generation. Default: the last.")] = None,
    window: Annotated[
        str | None, typer.Option(metavar="FIRST:LAST", help="As the mean over these generations.")
    ] = None,
    budget: Annotated[float | None, typer.Option(metavar="N", help="After this many evaluations.")] = None,
    above: Annotated[float | None, typer.Option(metavar="X", help="As the time taken to rise to this.")] = None,
    below: Annotated[float | None, typer.Option(metavar="X", help="As the time taken to fall to this.")] = None,
    margin: Annotated[float | None, typer.Option(metavar="X", help="Also test equivalence within this.")] = None,
    effect: Annotated[
        float | None, typer.Option(metavar="X", help="Give the replicates needed for this effect.")
    ] = None,
) -> None:
    """Compare each cell with its control, replicate by replicate."""
    from evojax_lab.analysis.comparison import compare
    from evojax_lab.store.results import open_results

    with open_results(out, partial=True) as results:
        control, span = arguments.settings(against, "--against"), arguments.window(window)
        table = compare(
            results,
            metric if metric in results else metric.lower(),
            control,
            generation=generation,
            window=span,
            budget=budget,
            above=above,
            below=below,
            margin=margin,
            effect=effect,
        )
    tables.print_comparison(table)


@app.command()
def retest(
    out: Results,
    environments: Annotated[str, typer.Option(metavar="N", help="Fresh environments for each replicate.")] = "100",
    agents: Annotated[str, typer.Option(metavar="WHO", help="champion, or all of the last generation.")] = "champion",
    settings: Settings = None,
    seed: Seed = None,
    against: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Also compare each cell with this control.")
    ] = None,
    metric: Annotated[str, typer.Option(metavar="NAME", help="The metric to print.")] = "fitness_mean",
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write every replicate's scores here.")] = None,
    study: Annotated[
        str | None, typer.Option(metavar="FILE", help="The run's study, if its code cannot be imported from here.")
    ] = None,
    accept_code: AcceptCode = False,
    quiet: Quiet = False,
) -> None:
    """Test a run's champions in environments that evolution never saw. This imports the code that the run names."""
    configure_jax()
    from evojax_lab.analysis.comparison import compare, summary
    from evojax_lab.retests.retesting import retest
    from evojax_lab.store.export import check_csv_path, export_csv
    from evojax_lab.store.folder import Folder

    # A retest can take a while, so a mistake in what is to be done with it is found first.
    if control := arguments.settings(against, "--against"):
        Folder(out).manifest().study.grid.position_of(dict(control), first_by_default=True)
    if csv:
        check_csv_path(csv.expanduser())
    tested = retest(
        out,
        agents=agents,
        settings=arguments.settings(settings),
        study=study,
        accept_code=accept_code,
        quiet=quiet,
        **_numbers(environments=environments, seed=seed),
    )
    if csv:
        export_csv(tested, csv.expanduser())
    metric = metric if metric in tested else metric.lower()
    is_beside_run = metric == "fitness_mean" and "fitness_in_run" in tested
    table = summary(tested, [metric, "fitness_in_run"] if is_beside_run else metric, text=True)
    typer.echo("Held-out scores: each cell's mean over replicates, with its 95% interval")
    tables.print_table(list(table.columns), table.to_numpy().tolist())
    if control:
        typer.echo()
        tables.print_comparison(compare(tested, metric, control))
    if csv:
        typer.echo(f"Wrote {csv}")


@app.command()
def replay(
    out: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A forage run's folder; a policy needs none.")
    ] = None,
    cell: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Default: each axis's first value.")
    ] = None,
    replicate: Annotated[int, typer.Option(metavar="N")] = 0,
    animat: Annotated[int | None, typer.Option(metavar="N", help="Default: the last generation's best.")] = None,
    life: Annotated[int, typer.Option(metavar="N", help="Which of its lives to draw.")] = 0,
    policy: Annotated[str | None, typer.Option(metavar="NAME", help="hand-coded, one-way or random.")] = None,
    arc: Annotated[float, typer.Option(metavar="DEGREES", help="The hand-coded forager's whole arc.")] = 40,
    study: Annotated[
        str | None, typer.Option(metavar="FILE", help="The run's study, if it has your own parts.")
    ] = None,
    to: Annotated[Path | None, typer.Option(metavar="STEM", help="Write STEM.png and STEM.gif.")] = None,
) -> None:
    """Draw and animate a life of a stored animat, or of a policy."""
    configure_jax()
    from evojax_lab.replays.drawing import draw_life
    from evojax_lab.replays.lifetimes import named_policy, replay, replay_policy

    values = arguments.settings(cell, "--cell")
    if policy is not None:
        lifetime = replay_policy(named_policy(policy, arc), out, values, replicate)
    elif out is not None:
        lifetime = replay(out, values, replicate, animat=animat, study=study)
    else:
        raise InputError("give a run's folder, or --policy")
    name = re.sub(r"[^\w.=]+", "-", f"{lifetime.attrs['title']} {lifetime.attrs['cell']}".replace(" = ", "=")).strip(
        "-"
    )
    png, gif = draw_life(
        lifetime, to or (out or Path()).expanduser() / "replays" / f"{name.lower()[:200]}-life-{life}", life
    )
    typer.echo(f"Wrote {png}\n  and {gif}")


@app.command()
def bench(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For bench.json and bench.png.")] = Path("runs/bench"),
    only: Annotated[str | None, typer.Option(metavar="A,B,...", help="Workloads. Default: all.")] = None,
    batches: Annotated[str | None, typer.Option(metavar="A,B,...", help="Replicates in a batch.")] = None,
    kernel: Kernel = "auto",
) -> None:
    """Measure each model's throughput over batch sizes, on one core or one card."""
    from evojax_lab.bench import measure, output

    record = measure.benchmark(arguments.values(only or ""), arguments.values(batches or ""), kernel)
    tables.print_facts(record.facts)
    tables.print_table(*output.table(record))
    typer.echo("Wrote {} and {}".format(*output.save(record, out.expanduser())))


def _numbers(**texts: str | None) -> dict[str, Any]:
    return {name: arguments.value(text) for name, text in texts.items() if text is not None}


def _load(
    study: str, settings: list[str] | None, sweep: list[str] | None, start_from: str | None = None, **run: str | None
) -> "Study":
    from evojax_lab.study.files import load

    return load(
        study,
        settings=[*arguments.settings(settings), *_numbers(**run).items()],
        sweep=arguments.sweep(sweep),
        start_from=start_from,
    )
