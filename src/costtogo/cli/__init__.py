"""The command line. Each command parses, calls and prints, and imports the library only when it runs."""

import sys
import warnings

import typer

from costtogo.cli.decisions import apply, evaluate, improve
from costtogo.cli.excite import excite
from costtogo.cli.identify import identify
from costtogo.cli.lqr import lqr
from costtogo.cli.sweep import sweep
from costtogo.cli.train import train
from costtogo.errors import CostToGoError, InputError

app = typer.Typer(
    help="Learn controllers and values from logs and simulators, and see how far to trust them.\n\n"
    "Exit status: 0 done, 2 bad input, 3 learned but not to be trusted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
for command in (identify, lqr, excite, evaluate, improve, apply, train, sweep):
    app.command()(command)


def main() -> None:
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except (CostToGoError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError | OSError | ImportError) else 3)
