"""Logs as sources."""

import dataclasses
import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from costtogo.core.protocols import Learner, Source, TransitionReader
from costtogo.core.spaces import Space
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions
from costtogo.errors import InputError, PoorDataError

# How many rows of a stream are read ahead to count the states, and to count the actions.
_STATE_LOOKAHEAD_ROWS = 2**18
_ACTION_LOOKAHEAD_ROWS = 2**12
_CHUNK_OVERHEAD_ROWS = 16  # the memory of a chunk object, in rows
_SAMPLE_ROW_COUNT = 1024
_COLUMN_COUNT = 6


def _validate_chunks(chunks: Iterable[object]) -> Iterator[Transitions]:
    """Yield the chunks that have rows. Every chunk passes through here on its way to a learner."""
    for chunk in chunks:
        if not isinstance(chunk, Transitions):
            raise InputError(f"each chunk of a log must be Transitions, but one is a {type(chunk).__name__}")
        validated = chunk.validate()
        if len(validated):
            yield validated


def _prefetch_chunks(chunks: Iterator[Transitions]) -> Iterator[Transitions]:
    """Yield enough of a stream to infer its spaces. These are copies, since a stream may reuse its arrays."""
    row_count = 0
    for chunk in chunks:
        yield chunk.copy()
        row_count += len(chunk) + _CHUNK_OVERHEAD_ROWS
        has_discrete_actions = chunk.action is not None and chunk.action.ndim == 1
        if chunk.state.ndim == 1:
            is_enough = row_count >= _STATE_LOOKAHEAD_ROWS
        else:
            is_enough = not has_discrete_actions or row_count > _ACTION_LOOKAHEAD_ROWS
        if is_enough:
            return


def _select_largest(spaces: Iterable[Space | None]) -> Space | None:
    return max(filter(None, spaces), key=lambda space: space.cardinality or 0, default=None)


class LogReader(TransitionReader):
    """For a checkpoint it keeps a checksum of each column, which shows on resuming whether the log has changed."""

    def __init__(self, chunks: Iterable[Transitions], state: RunState) -> None:
        self._chunks = _validate_chunks(chunks)
        self._remainder: Transitions | None = None
        self._row_count = state.declare_array("row_count", 1, np.int64)
        self._checksums = state.declare_array("checksums", _COLUMN_COUNT, np.int64)
        self._is_checkpointed = False

    def _read_rows(self, max_row_count: int) -> Transitions | None:
        remainder = self._remainder or next(self._chunks, None)
        if remainder is None:
            return None
        chunk = remainder[:max_row_count]
        self._remainder = remainder[max_row_count:]
        self._row_count += len(chunk)
        if self._is_checkpointed:
            for index, column in enumerate(chunk.get_columns().values()):
                self._checksums[index] = zlib.crc32(column.data, int(self._checksums[index]))
        return chunk

    def feed_learner(self, learner: Learner, max_step_count: int) -> int:
        chunk = self._read_rows(max_step_count)
        if chunk is None:
            return 0
        learner.learn(chunk)
        return len(chunk)

    def resume_from_state(self) -> None:
        stored_row_count = int(self._row_count[0])
        stored_checksums = self._checksums.copy()
        self._row_count[:] = 0
        self._checksums[:] = 0
        self._is_checkpointed = True
        while self._row_count[0] < stored_row_count:
            if self._read_rows(stored_row_count - int(self._row_count[0])) is None:
                raise InputError(
                    f"the log has {self._row_count[0]:,} rows, but had at least {stored_row_count:,} at the "
                    "checkpoint; choose another directory"
                )
        if not np.array_equal(self._checksums, stored_checksums):
            raise InputError(
                f"the log's first {stored_row_count:,} rows have changed since the checkpoint; choose another directory"
            )


class LogSource(Source):
    """A sequence or a stream of chunks, which together are one log."""

    is_endless = False
    is_resumable = True

    def __init__(self, chunks: Iterable[Transitions]) -> None:
        self.chunks = chunks
        self._was_opened = False
        validated = _validate_chunks(chunks)
        if isinstance(chunks, Sequence):
            first_chunks = list(validated)
            self.chunks = first_chunks
            self.length = sum(map(len, first_chunks))
        else:
            first_chunks = list(_prefetch_chunks(validated))
        if not first_chunks:
            raise PoorDataError("the log has no rows")
        if isinstance(chunks, Iterator):
            self.chunks = itertools.chain(first_chunks, chunks)
            self.is_shareable = False
        #: Evenly spaced states of the first chunk.
        self.sample_states = first_chunks[0].state[:: 1 + len(first_chunks[0]) // _SAMPLE_ROW_COUNT].copy()
        spaces = [chunk.spaces for chunk in first_chunks]
        self.spaces = dataclasses.replace(
            spaces[0],
            state=_select_largest(each.state for each in spaces) or spaces[0].state,
            action=_select_largest(each.action for each in spaces),
        )

    def open_reader(self, seed: np.random.SeedSequence, state: RunState) -> TransitionReader:
        if self._was_opened and not self.is_shareable:
            raise InputError("an iterator of chunks can be read only once; for several runs pass a list")
        self._was_opened = True
        return LogReader(self.chunks, state)

    def get_identity(self) -> object:
        """A stream is not read to its end here. Its reader checks the rows that a run has used."""
        if self.length is None:
            return None
        return [chunk.get_columns() for chunk in self.chunks]

    def collect_rows(self) -> Transitions:
        """Return the whole log in memory."""
        chunks = _validate_chunks(self.chunks)
        first, *others = chunks if self.length else (chunk.copy() for chunk in chunks)
        return first.followed_by(*others)
