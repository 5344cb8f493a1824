"""The arguments and options that several commands share, as annotations from which Typer builds the help."""

from pathlib import Path
from typing import Annotated

import typer

StudyName = Annotated[
    str, typer.Argument(metavar="STUDY", help="A bundled study, a study file, a model or a run's folder.")
]
Results = Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]
Settings = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a setting.")]
Sweep = Annotated[
    list[str] | None, typer.Option(metavar="NAME=A,B,...", help="Add or replace an axis; or NAME=FIRST:LAST:STEP.")
]
# These three are taken as text, so that they are read and checked as in a study file, where 1e3 is a count.
Replicates = Annotated[str | None, typer.Option(metavar="N", help="Independent runs of each cell.")]
Generations = Annotated[str | None, typer.Option(metavar="N", help="Generations in each run.")]
Seed = Annotated[str | None, typer.Option(metavar="N", help="From 0 to 2^32 - 1.")]
Kernel = Annotated[str, typer.Option(metavar="NAME", help="portable, fused or vmap; auto is the fastest for the life.")]
AcceptCode = Annotated[bool, typer.Option("--accept-code", help="Go on although your code has changed.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]
