"""What to read from a table, and how. The command line imports this module, so it does not import Polars."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass

from costtogo.errors import InputError

#: The separator that stands for any run of spaces and tabs.
WHITESPACE = " "
SECONDS_PER_DAY = 86_400
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "comma": ",", "semicolon": ";"}
_UNIT_NAMES = {
    1e-9: "ns nsec nanos nanosecond nanoseconds",
    1e-6: "us µs μs usec usecs µsec μsec micros microsecond microseconds",
    1e-3: "ms msec msecs millis millisec millisecond milliseconds",
    1: "s sec secs second seconds sek sekunden seg segundos secondes",
    60: "min mins minute minutes minuten minutos",
    3600: "h hr hrs hour hours std stunden horas heures",
    SECONDS_PER_DAY: "d day days tage",
    7 * SECONDS_PER_DAY: "week weeks",
}
SECONDS_PER_UNIT = {name: seconds for seconds, names in _UNIT_NAMES.items() for name in names.split()}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Settings for what a file leaves ambiguous. None means that the setting is detected.

    Attributes:
        separator: The character between the fields of a text file, "tab" or "space".
        decimal: The decimal mark, "." or ",".
        sheet: The name of the one sheet to read from a workbook.
        time_unit: The unit of the numbers in a time column: a name such as "ms", or its length in seconds.
    """

    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    time_unit: str | float | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            character = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(character) != 1 or not character.isascii() or character.isalnum() or character in '"\r\n':
                raise InputError(
                    f"separator is {self.separator!r}, but must be one punctuation character, 'tab' or 'space'"
                )
            object.__setattr__(self, "separator", character)
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal is {self.decimal!r}, but must be '.' or ','")
        if self.time_unit is not None:
            parse_time_unit(self.time_unit)


DEFAULT_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class ColumnSelection:
    """The columns to read.

    Attributes:
        names: The required columns, each by its title or by its number from 1.
        numeric: Those of `names` and `optional` that must hold numbers. The others stay as they are written.
        optional: Columns that are read if the table has them.
        time: The name of the time column, True to find it by its title, or False to read none.
        includes_all: Whether to read every other column too, under its title.
    """

    names: Sequence[str]
    numeric: Sequence[str] = ()
    optional: Sequence[str] = ()
    time: str | bool = False
    includes_all: bool = False

    @property
    def required_names(self) -> list[str]:
        """`names`, and the time column if it is named."""
        return [*self.names, self.time] if isinstance(self.time, str) else list(self.names)


def parse_time_unit(time_unit: str | float) -> float:
    """Return the length in seconds of a unit that is given by its name or as a number."""
    with contextlib.suppress(ValueError, TypeError):
        seconds = SECONDS_PER_UNIT.get(str(time_unit).strip().lower()) or float(time_unit)
        if 0 < seconds < math.inf:
            return seconds
    raise InputError(
        f"time_unit is {time_unit!r}, but must be ns, us, ms, s, min, h, days, or a positive number of seconds"
    )
