"""The `evojax-lab` command. Commands import what they need when they run, so that `--help` is quick."""

import signal
import sys

from evojax_lab.cli.arguments import rejoined
from evojax_lab.cli.commands import app
from evojax_lab.cli.messages import with_flags
from evojax_lab.errors import InputError


def main() -> None:
    """Run the command in `sys.argv`, and exit. Bad input exits with status 2, and an `OSError` with 1."""
    # Schedulers pre-empt with SIGTERM. Like Ctrl-C, it then saves the work in hand.
    # A shell starts a background job with SIGINT ignored, so that is set too.
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, signal.default_int_handler)
    sys.path.append("")  # so that a study can name a module in the working folder, but not shadow a library
    try:
        app(rejoined(sys.argv[1:]), prog_name="evojax-lab")
    except InputError as error:
        print(f"error: {with_flags(str(error))}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"error: {with_flags(str(error))}", file=sys.stderr)
        sys.exit(1)
