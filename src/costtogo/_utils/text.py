"""Plain-text tables and lists."""

import textwrap
from collections.abc import Iterable, Sequence

_LINE_WIDTH = 100


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:z.5g}"
    return str(value)


def format_table(rows: Iterable[Sequence[object]]) -> str:
    """Format an indented table. The first column is left-aligned, and the others are right-aligned."""
    cells = [[_format_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for label, *values in cells:
        aligned_values = map(str.rjust, values, widths[1:], strict=True)
        lines.append("  " + "  ".join([label.ljust(widths[0]), *aligned_values]).rstrip())
    return "\n".join(lines)


def format_bullets(items: Iterable[str]) -> str:
    """Format an indented, wrapped list."""
    wrapper = textwrap.TextWrapper(
        _LINE_WIDTH, "  - ", "    ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(map(wrapper.fill, items))
