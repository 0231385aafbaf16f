"""Interpret column titles: which column a name selects, which holds the time, and in what unit."""

import enum
import re
import unicodedata
from collections.abc import Sequence

from costtogo.errors import InputError
from costtogo.tables.columns import quote_text
from costtogo.tables.options import SECONDS_PER_UNIT, ColumnSelection

_MAX_LISTED_TITLE_COUNT = 50
_UNIT_SUFFIX = re.compile(r"(\([^()]*\)|\[[^\[\]]*\]|\s/\s*\S+)$")
_REFERENCE = re.compile(r"(?i)since.*|of[ _]?day")
_TIME_WORDS = {"time", "timestamp", "datetime", "elapsed"}
_TIME_WORDS |= {"tempo", "temps", "tiempo", "tijd", "zeit", "zeitstempel", "uhrzeit", "heure", "hora"}
_DATE_WORDS = {"date", "datum", "fecha"}
# Words that can accompany a time without changing its meaning or its unit.
_QUALIFIERS = {"stamp", "utc", "gmt", "local", "unix", "epoch", "relative", "rel", "absolute", "abs", "in"}
# Words that suggest a time, but are also used for other things.
_TIME_HINTS = {"times", "timestamps", "clock", "runtime", "uptime", "created"}
_TIME_HINTS |= {
    "sec",
    "secs",
    "seconds",
    "ms",
    "millis",
    "milliseconds",
    "micros",
    "minutes",
    "hours",
    "days",
}
# What Simulink, databases and LabVIEW call the time. Tout and Ts, with a capital, are temperatures.
_TIME_VARIABLES = {"tout", "ts", "X_Value"}
# Units of time that have no fixed length in seconds.
_COUNTING_UNITS = {"tick", "ticks", "count", "counts", "cycle", "cycles", "frame", "frames", "samples"}
_COUNTING_UNITS |= {"step", "steps", "index", "month", "months", "year", "years"}


class MissingColumnError(InputError):
    """A table lacks a column that was requested."""


class TimeTitle(enum.IntEnum):
    """How strongly a title indicates the time column, from the strongest."""

    TIME = enum.auto()
    DATE = enum.auto()
    POSSIBLE = enum.auto()
    UNTITLED = enum.auto()
    OTHER = enum.auto()


def _fold_title(title: str) -> str:
    """Remove the differences in case, whitespace, quotes and comment marks."""
    return " ".join(unicodedata.normalize("NFKC", title).casefold().split()).lstrip("#% ").strip("\"'")


def _fold_without_unit(title: str) -> str:
    return _UNIT_SUFFIX.sub("", _fold_title(title)).rstrip()


def match_titles(name: str, titles: Sequence[str]) -> list[int]:
    """Find the columns that `name` can mean: exactly, in any case, without a unit, or as the end of a.b.name."""
    for simplify in (str.strip, _fold_title, _fold_without_unit):
        simplified_name = simplify(name)
        indices = [index for index, title in enumerate(titles) if simplify(title) == simplified_name]
        if indices and simplified_name:
            return indices
    if is_column_number(name):
        return []
    return [index for index, title in enumerate(titles) if title.endswith(f".{name}")]


def is_column_number(name: str) -> bool:
    """Test whether `name` can select a column by its position."""
    return name.strip().isdecimal()


def locate_column(name: str, titles: Sequence[str]) -> int:
    """Return the index of the one column that `name` selects."""
    indices = match_titles(name, titles)
    if len(indices) == 1:
        return indices[0]
    if indices:
        candidates = " and ".join(f"column {index + 1} ({quote_text(titles[index])})" for index in indices)
        raise InputError(f"{name!r} could be {candidates}; give its exact name or its number")
    if is_column_number(name) and 1 <= int(name) <= len(titles):
        return int(name) - 1
    listed_titles = ", ".join(map(quote_text, titles[:_MAX_LISTED_TITLE_COUNT]))
    ellipsis = ", ..." if len(titles) > _MAX_LISTED_TITLE_COUNT else ""
    raise MissingColumnError(f"there is no column {name!r}. The columns are: {listed_titles}{ellipsis}")


def locate_columns(selection: ColumnSelection, titles: Sequence[str]) -> dict[str, int]:
    """Return the index of each required column of `selection`, and of each optional one that exists."""
    indices = {name: locate_column(name, titles) for name in selection.names}
    for name in selection.optional:
        matches = [index for index in match_titles(name, titles) if index not in indices.values()]
        if matches:
            indices[name] = matches[0]
    return indices


def _split_words(text: str) -> list[str]:
    """Split text such as "TimeUS since boot" into lowercase words and numbers, here time and us."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).replace("_", " ").lower()
    return re.findall(r"[^\W\d]+|\d+", _REFERENCE.sub("", spaced))


def _split_title(title: str) -> tuple[list[str], str]:
    """Split a title into the words of its name and its unit suffix. Of a.b.name, only the name counts."""
    name, *suffix = _UNIT_SUFFIX.split(title.strip())
    return _split_words(name.rstrip(". ").rpartition(".")[2]), "".join(suffix).strip(" /()[]")


def find_unit_words(title: str, unit_text: str = "") -> list[str]:
    """Find the words by which a time column's title, or the text below it, declares a unit.

    Every word in a suffix such as "(ticks)" counts. In the rest of the title, only known units do.
    """
    name_words, suffix = _split_title(title)
    declared_words = [
        word
        for word in _split_words(suffix) + _split_words(unit_text)
        if word not in _QUALIFIERS | _TIME_WORDS | _DATE_WORDS
    ]
    known_words = [word for word in name_words if word in SECONDS_PER_UNIT or word in _COUNTING_UNITS]
    return declared_words or known_words[-1:]


def classify_title(title: str) -> TimeTitle:
    """Classify a title by how strongly it indicates the time column."""
    words, _ = _split_title(title)
    name_words = {word for word in words if word not in _QUALIFIERS and word not in SECONDS_PER_UNIT}
    if name_words == {"t"}:
        # T is usually a temperature, and so is t with a unit that is no time.
        has_time_unit = any(word in SECONDS_PER_UNIT for word in find_unit_words(title))
        is_bare = re.fullmatch(r"[#% ]*(.*\.)?t", title) is not None
        return TimeTitle.TIME if has_time_unit or is_bare else TimeTitle.OTHER
    # "Time since start" can be the clock, but "time since visit" is a measurement.
    has_reference = _REFERENCE.search(_UNIT_SUFFIX.sub("", title)) is not None
    if name_words and name_words <= _TIME_WORDS | _DATE_WORDS and not has_reference:
        return TimeTitle.DATE if name_words <= _DATE_WORDS else TimeTitle.TIME
    has_hint = not (_TIME_WORDS | _DATE_WORDS | _TIME_HINTS).isdisjoint(words)
    if has_hint or title.rpartition(".")[2] in _TIME_VARIABLES:
        return TimeTitle.POSSIBLE
    return TimeTitle.OTHER if title else TimeTitle.UNTITLED
