"""Link ordered rows into episodes: decide what follows each row."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Final, NamedTuple

import numpy as np

from costtogo._utils.types import Array, BoolArray
from costtogo.errors import InputError
from costtogo.sources.episode_order import OrderedRows, find_same_name
from costtogo.sources.row_store import Rows, concatenate_rows, get_row_count, select_rows

# The outcome of a row.
LINKED: Final = 0  #: the next row is its successor
TERMINATED: Final = 1
CENSORED: Final = 2  #: its cost is known and the episode went on, but its successor is not in the log
UNOBSERVED: Final = 3  #: it shows only a state

_BLOCK_ROW_COUNT = 2**16  # a block's columns fit in the processor's cache
_MIN_EVIDENCE_COUNT = 5  # a pattern in fewer episodes can be a coincidence


class EpisodeBlock(NamedTuple):
    """Whole episodes, or a stretch of a very long one.

    The rows have the columns `outcome`, `is_first` and `episode_hash` beside their content.
    """

    rows: Rows
    has_lookahead: bool  #: whether the last row is a copy of the next block's first, to serve as a successor


def _mix_bits(values: Array) -> Array:
    """Apply the finaliser of SplitMix64."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


class EpisodeLinker:
    """Gives each row its outcome, and records what it corrected on the way.

    The rows need the column `missing`: 0, or 1 plus the index of a required column whose cell is empty.
    """

    def __init__(
        self,
        ordered: OrderedRows,
        *,
        has_names: bool,
        has_one_row_per_name: bool,
        required_titles: Sequence[str],
        locate_row: Callable[[int], str],
    ) -> None:
        self._ordered = ordered
        self._has_names = has_names
        self._required_titles = required_titles
        self._locate_row = locate_row
        counts = ordered.survey.flag_counts
        # Files that numbered their episodes afresh would also use the names of terminated episodes again.
        has_unique_names = (
            ordered.survey.early_terminal_count >= _MIN_EVIDENCE_COUNT and not counts[0, 1].any()
        )
        self._has_shared_names = ordered.survey.is_interleaved or has_one_row_per_name or has_unique_names
        (open_count, closing_count), (reopening_count, closed_count) = counts.sum(axis=0)
        # Names that are used again for episodes of one row also give flagged pairs, but only across files.
        has_long_episodes = open_count + closing_count + counts[1, 1, 1] > 0
        is_flag_sticky = has_long_episodes and closed_count > 0 and reopening_count == 0
        self._is_flag_on_every_row = bool(is_flag_sticky and closing_count == 0)
        self._has_sticky_flag = bool(is_flag_sticky and closed_count >= _MIN_EVIDENCE_COUNT)
        self._has_episodes_across_files = bool(counts[0, 0].any())
        self._repeat_count = 0
        self._gap_count = 0
        self._reused_name_count = 0
        self._last_key = np.uint64(0)
        self._last_ordinal = -1

    def get_notes(self) -> list[str]:
        """Describe the corrections. They are complete once the blocks have been iterated."""
        notes = []
        if self._repeat_count:
            notes.append(f"{self._repeat_count:,} rows repeat an earlier row exactly, and are dropped.")
        if self._is_flag_on_every_row:
            notes.append(
                "The terminal flag is set on every row of the episodes that have it; only their last rows "
                "are taken as terminal."
            )
        if self._gap_count:
            notes.append(
                f"Periods are missing after {self._gap_count:,} rows. Those rows are censored: the row "
                "after a gap is not taken as the successor."
            )
        if self._reused_name_count:
            notes.append(
                f"{self._reused_name_count:,} episodes have the name of one in an earlier file; they are "
                "taken as new episodes."
            )
        return notes

    def _drop_repeats(self, rows: Rows) -> Rows:
        if not self._ordered.survey.repeat_count:
            return rows
        is_repeat = find_same_name(rows, self._ordered.file_groups) & (np.diff(rows["time"]) == 0)
        if not self._has_names:  # an episode may start at the time at which the last one terminated
            is_repeat &= rows["terminated"][:-1] == rows["terminated"][1:]
        self._repeat_count += int(is_repeat.sum())
        return select_rows(rows, np.append(True, ~is_repeat))

    def _check_after_terminal(self, rows: Rows, is_after_terminal: BoolArray, is_new_file: BoolArray) -> None:
        # Without times, a name that is used again cannot be told from files that are out of order.
        is_ambiguous = "time" not in rows and self._has_shared_names and self._has_episodes_across_files
        if not (is_ambiguous or self._has_sticky_flag):
            is_after_terminal = is_after_terminal & ~is_new_file
        if not is_after_terminal.any():
            return
        index = is_after_terminal.argmax()
        terminal, following = map(self._locate_row, rows["position"][index : index + 2])
        remedy = "remove the rows after it, or give them a new episode name"
        if "time" not in rows:
            remedy = (
                f"if rows or files are out of order or repeated, name a time column (--time); else {remedy}"
            )
        raise InputError(f"{following}: the episode goes on after its terminal row ({terminal}); {remedy}")

    def _find_continuations(self, rows: Rows) -> BoolArray:
        """Return whether each row's episode goes on in the next row."""
        is_continued = find_same_name(rows, self._ordered.file_groups)
        is_new_file = rows["file"][:-1] != rows["file"][1:]
        if "time" not in rows and not self._has_shared_names and is_new_file.any():
            is_continued &= ~is_new_file | (np.diff(rows["position"]) == 1)
        if not self._is_flag_on_every_row:
            if self._has_names:
                self._check_after_terminal(rows, is_continued & rows["terminated"][:-1], is_new_file)
            is_continued &= ~rows["terminated"][:-1]
        if self._has_names:
            self._reused_name_count += int(((rows["key"][:-1] == rows["key"][1:]) & ~is_continued).sum())
        return is_continued

    def _hash_episodes(self, keys: Array, is_first: BoolArray) -> Array:
        """Return for each row 16 bits that depend only on its episode's name and on how often that was used."""
        starts = np.flatnonzero(is_first)
        episode_keys = np.append(self._last_key, keys[starts])
        indices = np.arange(len(episode_keys))
        is_new_key = np.append(False, episode_keys[1:] != episode_keys[:-1])
        origins = np.maximum.accumulate(np.where(is_new_key, indices, 0))
        ordinals = indices - origins + np.where(origins == 0, self._last_ordinal, 0)
        self._last_key = episode_keys[-1]
        self._last_ordinal = int(ordinals[-1])
        hashes = _mix_bits(_mix_bits(episode_keys) + ordinals.astype(np.uint64)) >> np.uint64(48)
        return hashes.astype(np.uint16).repeat(np.diff(starts, prepend=0, append=len(keys)))

    def _assign_outcomes(
        self, rows: Rows, is_first: BoolArray, is_continued: BoolArray, is_gap: BoolArray
    ) -> Rows:
        outcome = np.full(len(is_first), CENSORED, np.uint8)
        outcome[rows["terminated"] & ~is_continued] = TERMINATED
        outcome[is_continued & ~is_gap] = LINKED
        incomplete = np.flatnonzero(rows["missing"])
        invalid = incomplete[outcome[incomplete] != CENSORED]
        if len(invalid):
            title = self._required_titles[rows["missing"][invalid[0]] - 1]
            raise InputError(
                f"{self._locate_row(rows['position'][invalid[0]])}, column {title!r}: the value is missing or "
                "infinite, which only the last row of an unfinished episode may be; fill it in, or remove "
                "the episode"
            )
        outcome[incomplete] = UNOBSERVED
        content = {
            name: rows[name] for name in rows.keys() - {"key", "file", "position", "terminated", "missing"}
        }
        episode_hash = self._hash_episodes(rows["key"], is_first)
        return content | {"outcome": outcome, "is_first": is_first, "episode_hash": episode_hash}

    def _link_rows(self) -> Iterator[Rows]:
        held: list[Rows] = []  # a block's last row waits for the next block
        is_first = np.ones(1, bool)
        for stored_rows in self._ordered.store.iterate_blocks():
            rows = self._drop_repeats(concatenate_rows([*held, stored_rows]))
            is_continued = self._find_continuations(rows)
            is_gap = np.zeros_like(is_continued)
            if "time" in rows:
                is_gap = is_continued & self._ordered.survey.clock.find_gaps(rows["time"])
            self._gap_count += int(is_gap.sum())
            is_first = np.append(is_first[-1], ~is_continued)
            held = [select_rows(rows, slice(-1, None))]
            yield self._assign_outcomes(select_rows(rows, slice(-1)), is_first[:-1], is_continued, is_gap)
        yield self._assign_outcomes(held[0], is_first[-1:], np.zeros(1, bool), np.zeros(1, bool))

    def iterate_blocks(self) -> Iterator[EpisodeBlock]:
        """Link the rows. This can be done once."""
        return _split_blocks(self._link_rows())


def _split_blocks(linked_rows: Iterable[Rows]) -> Iterator[EpisodeBlock]:
    """Cut at episode starts, in a way that does not depend on how the input was divided."""
    pending: list[Rows] = []
    for new_rows in linked_rows:
        pending.append(new_rows)
        if sum(map(get_row_count, pending)) <= _BLOCK_ROW_COUNT:
            continue
        rows = concatenate_rows(pending)
        while get_row_count(rows) > _BLOCK_ROW_COUNT:
            is_first = rows["is_first"][: _BLOCK_ROW_COUNT + 1]
            cut = _BLOCK_ROW_COUNT - int(is_first[:0:-1].argmax())
            has_lookahead = not is_first[cut]
            yield EpisodeBlock(select_rows(rows, slice(cut + int(has_lookahead))), has_lookahead)
            rows = select_rows(rows, slice(cut, None))
        pending = [rows]
    yield EpisodeBlock(concatenate_rows(pending), has_lookahead=False)
