"""The times that order the rows of an episode."""

from dataclasses import replace

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.errors import InputError
from costtogo.tables.columns import Block, Column
from costtogo.tables.options import ColumnSelection, ReadOptions
from costtogo.tables.reader import read_lazy_blocks
from costtogo.tables.sources import TableSource
from costtogo.tables.time_order import TimeOrder

#: Titles of columns that may count periods. They may as well cycle, so they are used only if they fit.
_PERIOD_TITLES = """
    step timestep time_step period billing_period as_of snapshot ds day week month quarter year round
""".split()  # noqa: SIM905
_YEAR_RANGE = (1900, 2100)


def _convert_packed_dates(keys: FloatArray) -> FloatArray:
    """Convert numbers such as 202412 and 20241231 to seconds, so that the turn of a year is no gap."""
    if not _YEAR_RANGE[0] * 100 < keys[0] < _YEAR_RANGE[1] * 10_000:
        return keys
    dates = np.where(keys < _YEAR_RANGE[1] * 100, keys * 100 + 1, keys)
    year, month_and_day = np.divmod(dates, 10_000)
    month, day = np.divmod(month_and_day, 100)
    is_date = (year >= _YEAR_RANGE[0]) & (year < _YEAR_RANGE[1]) & (month >= 1) & (month <= 12)
    if not (is_date & (day >= 1) & (day <= 31) & (dates % 1 == 0)).all():
        return keys
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    seconds: FloatArray = (
        (months + (day - 1).astype(np.int64).astype("timedelta64[D]")).astype("datetime64[s]").astype(float)
    )
    return seconds


def parse_times(block: Block, time_order: TimeOrder | None, is_tentative: bool) -> FloatArray | None:
    """Return the block's sort keys, or None if there is no time column or a tentative one cannot be read."""
    if time_order is None:
        return None
    try:
        return _convert_packed_dates(time_order.parse_keys(block))
    except InputError:
        if is_tentative:
            return None
        raise


def find_period_column(
    source: TableSource, selection: ColumnSelection, options: ReadOptions
) -> Column | None:
    """Return the first cells of a column that has one of the `_PERIOD_TITLES`, and no other role."""
    titles = [title for title in _PERIOD_TITLES if title not in selection.names]
    blocks = (
        read() for read in read_lazy_blocks(source, replace(selection, time=False, optional=titles), options)
    )
    block = next((block for block in blocks if block.row_count), None)
    return next((block[title] for title in titles if block and title in block), None)
