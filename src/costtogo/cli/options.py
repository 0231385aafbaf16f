"""Options and output that commands share."""

import csv
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, NoReturn, Protocol

import typer
from typer.models import OptionInfo

from costtogo.errors import InputError

_UNTRUSTED_EXIT_STATUS = 3


class Printable(Protocol):
    """A result that can be printed as JSON, and as text by `str`."""

    def to_dict(self) -> Mapping[str, object]: ...


def make_option(help: str, *flags: str) -> OptionInfo:
    """Make an option whose default is not shown. Without `flags`, it is named after its parameter."""
    return typer.Option(*flags, help=help, show_default=False)


Logs = Annotated[
    list[str], typer.Argument(help="Text tables, Parquet, xlsx, .mat or .npz; patterns are expanded.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int, typer.Option(min=0, help="The seed of the random numbers.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a Dask scheduler to send the work to.")]
Report = Annotated[Path | None, typer.Option(help="Write a self-contained HTML page.")]
TimeOption = Annotated[str | None, make_option("The time column, or 'none'. Default: found by its title.")]
SampleTimeOption = Annotated[
    float | None, make_option("The sample time in seconds. The rows are then taken as evenly spaced.")
]
TimeUnitOption = Annotated[
    str | None,
    make_option("The unit of the time column: ns, us, ms, s, min, h, days, or a number of seconds."),
]
SeparatorOption = Annotated[
    str | None, make_option("The character between fields, 'tab' or 'space'. Default: detected.")
]
DecimalOption = Annotated[str | None, make_option("The decimal mark, '.' or ','. Default: detected.")]
SheetOption = Annotated[str | None, make_option("The sheet to read. Default: all that hold the columns.")]


def parse_names(option: str | None) -> list[str]:
    """Split a list of names at its commas. A name that contains one goes in double quotes."""
    # A title with a line break matches the same title with a space.
    line = " ".join((option or "").splitlines())
    names = next(csv.reader([line], skipinitialspace=True))
    return [name.strip() for name in names if name.strip()]


def parse_numbers(flag: str, option: str | None) -> float | list[float] | None:
    """Parse one number, or several that are separated by commas. Return None if there is none."""
    try:
        values = [float(cell) for cell in parse_names(option)]
    except ValueError:
        raise InputError(f"{flag} is {option!r}, but must be numbers separated by commas") from None
    if len(values) == 1:
        return values[0]
    return values or None


def announce_compilation() -> None:
    """Explain the delay on standard error, once, if a kernel has to be compiled."""
    from costtogo._compiler.dispatch import notify_on_compilation

    notify_on_compilation(lambda: print("Compiling for this machine; later runs skip this.", file=sys.stderr))


def print_and_exit(result: Printable, as_json: bool, trusted: bool = True) -> NoReturn:
    """Print `result`, and exit with status 0, or with 3 unless it is `trusted`."""
    print(json.dumps(result.to_dict(), allow_nan=False) if as_json else result)
    raise typer.Exit(0 if trusted else _UNTRUSTED_EXIT_STATUS)
