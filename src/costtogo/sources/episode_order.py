"""Put the rows of a log in order: each episode's rows together, and by time.

The rows have the columns `key` (a hash of the episode's name, or the file's index if episodes have no names),
`file`, `position` (the row's index in the input), `terminated`, and `time` if the log has one. All other
columns are its content.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from costtogo._utils.types import BoolArray, FloatArray, IntArray
from costtogo.errors import InputError
from costtogo.sources.row_store import Rows, RowStore, concatenate_rows, select_rows, sort_rows

_ORDER_COLUMNS = ("key", "file", "position", "time")
_SAMPLED_STEP_COUNT = 2**18
_STEP_TOLERANCE = 0.15  # months of 28 to 31 days are one period
_MIN_SINGLE_STEP_FRACTION = 0.5  # with fewer steps of one period, the rows are events and not a panel
_MIN_WHOLE_STEP_FRACTION = 0.95
_GAP_PERIODS = 1.5
_MIN_RESTART_FRACTION = 0.1  # of the rows that two files share; unrelated episodes differ in far more
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Clock:
    """The sampling period of a log. It is infinite where the time steps are irregular."""

    period: float = np.inf
    has_weekends: bool = True

    def find_gaps(self, time: FloatArray) -> BoolArray:
        """Return whether periods are missing between each row and the next."""
        if self.has_weekends:
            return np.diff(time) > _GAP_PERIODS * self.period
        days = _to_days(time)
        return np.busday_count(days[:-1], days[1:]) > 1


def _to_days(time: FloatArray) -> IntArray:
    return (time // _DAY_SECONDS).astype(np.int64).astype("datetime64[D]")


def _estimate_clock(times: FloatArray, steps: FloatArray) -> Clock:
    """Find the period from a sample of the time steps within episodes, and the times at which they start."""
    if not len(steps):
        return Clock()
    period = np.median(steps[steps < _GAP_PERIODS * np.quantile(steps, 0.25)])
    periods = steps / period
    is_single = abs(periods - 1) < _STEP_TOLERANCE
    is_whole = abs(periods - periods.round().clip(1)) < _STEP_TOLERANCE
    if is_single.mean() < _MIN_SINGLE_STEP_FRACTION or is_whole.mean() < _MIN_WHOLE_STEP_FRACTION:
        return Clock()
    has_weekends = period != _DAY_SECONDS or not np.is_busday(_to_days(times)).all()
    return Clock(float(period), has_weekends)


@dataclass
class Survey:
    """Counts over the pairs of consecutive rows that have the same episode name."""

    is_time_ordered: bool = True
    is_time_ordered_in_files: bool = True
    is_interleaved: bool = False
    repeat_count: int = 0
    early_terminal_count: int = 0  #: terminal rows before the last file; counted only if there are no times
    #: By (same file, first row is flagged terminal, second row is flagged terminal).
    flag_counts: IntArray = field(default_factory=lambda: np.zeros((2, 2, 2), int))
    #: By the two rows' files: the pairs with equal times, those of them that differ, and those with later times.
    tie_counts: Counter[tuple[int, int]] = field(default_factory=Counter)
    conflict_counts: Counter[tuple[int, int]] = field(default_factory=Counter)
    step_counts: Counter[tuple[int, int]] = field(default_factory=Counter)
    conflict_positions: tuple[int, int] | None = None
    clock: Clock = field(default_factory=Clock)


@dataclass(frozen=True)
class OrderedRows:
    """Rows in order, and what their order shows."""

    store: RowStore
    file_groups: IntArray  #: files of different groups share no episode
    survey: Survey

    @property
    def is_consistent(self) -> bool:
        """Whether the times put the rows in a possible order: no two tie, and none follows a terminal row."""
        is_reopened = not self.survey.is_time_ordered and self.survey.flag_counts[1, 1, 0] > 0
        return not (self.survey.conflict_positions or is_reopened)

    def check_conflicts(self, locate_row: Callable[[int], str]) -> None:
        """Raise an error if two different rows have the same episode and time."""
        if self.survey.conflict_positions:
            first, second = map(locate_row, self.survey.conflict_positions)
            raise InputError(
                f"{second}: the row has the same episode and time as {first}, but different content; remove one "
                "of them, name a column that tells the episodes apart, or take the rows in the order of the file "
                "with time=False (--time none)"
            )


def find_same_name(rows: Rows, file_groups: IntArray) -> BoolArray:
    """Return whether each row has the episode name of the next, within one group of files."""
    is_same: BoolArray = rows["key"][:-1] == rows["key"][1:]
    if file_groups.any():
        groups = file_groups[rows["file"]]
        is_same &= groups[:-1] == groups[1:]
    return is_same


def _iterate_with_previous_row(blocks: Iterator[Rows]) -> Iterator[Rows]:
    previous: list[Rows] = []
    for rows in blocks:
        yield concatenate_rows([*previous, rows])
        previous = [select_rows(rows, slice(-1, None))]


def _count_file_pairs(files: IntArray, indices: IntArray) -> dict[tuple[int, int], int]:
    pairs, counts = np.unique(files[indices].astype(np.int64) << 32 | files[indices + 1], return_counts=True)
    return {divmod(pair, 2**32): count for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True)}


def _survey_ties(survey: Survey, rows: Rows, ties: IntArray) -> None:
    is_different = np.zeros(len(ties), bool)
    for name in rows.keys() - _ORDER_COLUMNS:
        first = rows[name][ties]
        second = rows[name][ties + 1]
        is_different |= (first != second) & ~(np.isnan(first) & np.isnan(second))
    conflicts = ties[is_different]
    survey.repeat_count += len(ties) - len(conflicts)
    survey.tie_counts.update(_count_file_pairs(rows["file"], ties))
    survey.conflict_counts.update(_count_file_pairs(rows["file"], conflicts))
    if len(conflicts) and not survey.conflict_positions:
        survey.conflict_positions = (rows["position"][conflicts[0]], rows["position"][conflicts[0] + 1])


def _survey_rows(store: RowStore, file_groups: IntArray, has_time: bool, has_names: bool) -> Survey:
    survey = Survey()
    sampled_times = []
    sampled_steps = []
    names = None if has_time else ["key", "file", "position", "terminated"]
    for rows in _iterate_with_previous_row(store.iterate_blocks(names)):
        is_pair = find_same_name(rows, file_groups)
        is_same_file = rows["file"][:-1] == rows["file"][1:]
        flags = rows["terminated"].view(np.uint8)
        if not has_names:
            is_pair &= flags[:-1] == 0  # the next episode's clock may start anywhere
        if has_time:
            steps = np.diff(rows["time"])
            is_backward = is_pair & (steps < 0)
            survey.is_time_ordered &= not is_backward.any()
            survey.is_time_ordered_in_files &= not (is_backward & is_same_file).any()
            _survey_ties(survey, rows, np.flatnonzero(is_pair & (steps == 0)))
            is_pair &= steps > 0
            survey.step_counts.update(
                _count_file_pairs(rows["file"], np.flatnonzero(is_pair & ~is_same_file))
            )
            sample = np.flatnonzero(is_pair[: 1 + _SAMPLED_STEP_COUNT // store.block_count])
            sampled_times.append(rows["time"][sample])
            sampled_steps.append(steps[sample])
        else:
            is_early = rows["file"] < len(file_groups) - 1
            survey.early_terminal_count += int((rows["terminated"] & is_early)[:-1].sum())
            survey.is_interleaved |= bool((is_pair & is_same_file & (np.diff(rows["position"]) > 1)).any())
        flag_codes = is_same_file.view(np.uint8) << 2 | flags[:-1] << 1 | flags[1:]
        for code in range(survey.flag_counts.size):
            survey.flag_counts.flat[code] += np.count_nonzero(is_pair & (flag_codes == code))
    if has_time:
        survey.clock = _estimate_clock(np.concatenate(sampled_times), np.concatenate(sampled_steps))
    return survey


def _add_file_group(rows: Rows, file_groups: IntArray) -> Rows:
    return rows | {"group": file_groups[rows["file"]]}


def _order_by_time(store: RowStore, file_groups: IntArray, has_time: bool, has_names: bool) -> OrderedRows:
    survey = _survey_rows(store, file_groups, has_time, has_names)
    if survey.is_time_ordered:
        return OrderedRows(store, file_groups, survey)
    blocks = (_add_file_group(rows, file_groups) for rows in store.iterate_blocks())
    sorted_store = RowStore()
    for rows in sort_rows(blocks, ["key", "group", "time", "position"]):
        del rows["group"]
        sorted_store.append_rows(rows)
    sorted_survey = _survey_rows(sorted_store, file_groups, has_time, has_names)
    sorted_survey.is_time_ordered = False
    sorted_survey.is_time_ordered_in_files = survey.is_time_ordered_in_files
    return OrderedRows(sorted_store, file_groups, sorted_survey)


def _group_files(survey: Survey, file_count: int) -> IntArray:
    """Start a new group at each file whose times restart, for the episode names of the current group."""
    restarts = {
        files
        for files, count in survey.conflict_counts.items()
        if count >= _MIN_RESTART_FRACTION * survey.tie_counts[files]
    }
    if survey.is_time_ordered_in_files and np.isinf(survey.clock.period):
        # Irregular times never coincide, so there a restart shows as rows that alternate between two files.
        restarts |= {files for files in survey.step_counts if files[::-1] in survey.step_counts}
    latest_conflicts = np.full(file_count, -1)
    for first_file, second_file in restarts:
        if first_file < second_file:
            latest_conflicts[second_file] = max(latest_conflicts[second_file], first_file)
    is_group_start = np.zeros(file_count, bool)
    group_start = 0
    for file in range(file_count):
        if latest_conflicts[file] >= group_start:
            is_group_start[file] = True
            group_start = file
    return is_group_start.cumsum(dtype=np.int32)


def order_rows(store: RowStore, file_count: int, *, has_time: bool, has_names: bool) -> OrderedRows:
    """Order the rows by time within each episode.

    Args:
        store: Rows in which those with one key are consecutive, and in the order of the input.
        file_count: The number of files.
        has_time: Whether the rows have a time.
        has_names: Whether the log has an episode column.
    """
    ordered = _order_by_time(store, np.zeros(file_count, np.int32), has_time, has_names)
    file_groups = _group_files(ordered.survey, file_count)
    return _order_by_time(store, file_groups, has_time, has_names) if file_groups.any() else ordered
