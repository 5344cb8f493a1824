"""The commands that start from a run's folder: `status`, `report`, `export`, `compare`, `retest` and `replay`.

Each function's docstring is its help text. Each imports what it needs when it runs, so that `--help` is quick.
"""

import re
from pathlib import Path
from typing import Annotated

import typer

from evojax_lab.cli import arguments, tables
from evojax_lab.cli.options import (
    AcceptCode,
    Quiet,
    Results,
    Seed,
    Settings,
)
from evojax_lab.cli.process import configure_jax
from evojax_lab.errors import InputError

_LONGEST_NAME = 200  # of a replay's files, before the life's number. File systems allow 255 bytes.


def status(out: Results) -> None:
    """Show how much of a run is done, and check its pieces."""
    from evojax_lab.store.status import status

    tables.print_facts(status(out.expanduser()))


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
        control = arguments.settings(against, "--against")
        span = arguments.window(window)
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
        **arguments.given(environments=environments, seed=seed),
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
    if to is None:
        title = f"{lifetime.attrs['title']} {lifetime.attrs['cell']}".replace(" = ", "=")
        name = re.sub(r"[^\w.=]+", "-", title).strip("-").lower()[:_LONGEST_NAME]
        to = (out or Path()).expanduser() / "replays" / f"{name}-life-{life}"
    png, gif = draw_life(lifetime, to, life)
    typer.echo(f"Wrote {png}\n  and {gif}")
