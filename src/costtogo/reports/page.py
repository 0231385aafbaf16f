"""Build a self-contained HTML report: a verdict, followed by sections of text, figures and tables."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from costtogo._utils.files import write_text
from costtogo._utils.templates import render_template
from costtogo._utils.types import Array

BLUE = "#1f63b5"
ORANGE = "#e08214"
RED = "#b3261e"
GREY = "#7a8594"
#: Control characters, surrogates and non-characters, which XML or UTF-8 cannot contain.
_INVALID_CHARACTERS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_FIGURE_WIDTH_INCHES = 9
_AXIS_LABEL_INCHES = 0.4
_STYLE: dict[Any, object] = {  # Matplotlib's type for the keys is a union of several hundred literals
    "text.parse_math": False,  # a column name may contain dollar signs
    "svg.fonttype": "none",
    "svg.hashsalt": "costtogo",  # reproducible element IDs
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
}


class Section(NamedTuple):
    """One section of a report."""

    title: str
    text: Sequence[str]  #: paragraphs
    picture: str = ""  #: a figure from `render_figure`
    rows: Sequence[Sequence[object]] = ()  #: a table, whose first row is the header


def _escape_invalid_characters(document: str) -> str:
    """Replace them by Python's escape sequences, so that labels stay visibly distinct."""
    return _INVALID_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), document)


def render_figure(
    draw: Callable[[Array], None], rows: int, columns: int = 1, height: float = 1.5, **layout: Any
) -> str:
    """Draw a grid of plots in the style of the reports.

    Args:
        draw: Fills the plots, given a flat array of their axes.
        rows: The number of rows of plots.
        columns: The number of columns of plots.
        height: The height of one row, in inches.
        **layout: Further arguments of `Figure.subplots`.

    Returns:
        The figure as base64-encoded SVG, for `Section.picture`.
    """
    svg = io.StringIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser supplies the fonts
        figure = Figure((_FIGURE_WIDTH_INCHES, _AXIS_LABEL_INCHES + rows * height), layout="constrained")
        draw(figure.subplots(rows, columns, squeeze=False, **layout).ravel())
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return base64.b64encode(_escape_invalid_characters(svg.getvalue()).encode()).decode()


def write_page(
    path: str | Path,
    title: str,
    verdict: str,
    trusted: bool,
    reasons: Sequence[str],
    sections: Sequence[Section],
) -> None:
    """Write a report atomically. All text is escaped.

    Args:
        path: The HTML file to write.
        title: The title of the page.
        verdict: The headline.
        trusted: Whether the verdict is shown in green, or else in red.
        reasons: Paragraphs below the headline.
        sections: The body of the page.
    """
    html = render_template(
        "report.html", title=title, verdict=verdict, is_trusted=trusted, reasons=reasons, sections=sections
    )
    write_text(path, _escape_invalid_characters(html))
