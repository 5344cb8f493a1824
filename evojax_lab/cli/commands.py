"""The Typer application, with every command in the order that `--help` lists them."""

import typer

from evojax_lab.cli import result_commands, study_commands

app = typer.Typer(
    help="Study how lifetime learning and evolution interact.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

app.command("list")(study_commands.list_studies)
app.command("show")(study_commands.show)
app.command("run")(study_commands.run)
app.command("status")(result_commands.status)
app.command("report")(result_commands.report)
app.command("export")(result_commands.export)
app.command("reproduce")(study_commands.reproduce)
app.command("compare")(result_commands.compare)
app.command("retest")(result_commands.retest)
app.command("replay")(result_commands.replay)
app.command("bench")(study_commands.bench)
