"""Allocate the declared state of many runs."""

from collections.abc import Iterator

from costtogo.core.state import RunState, StateBlock

_BLOCK_BYTES = 2**18  # small enough to stay in the processor's cache


def allocate_runs(run_count: int) -> Iterator[RunState]:
    """Yield the state of each run. The first run's declarations show how many runs fit into a block."""
    block = StateBlock(1)
    while run_count > 0:
        for run_index in range(block.run_count):
            yield RunState(block, run_index)
        run_count -= block.run_count
        bytes_per_run = sum(array[0].nbytes for array in block.arrays.values())
        block = StateBlock(min(run_count, 1 + _BLOCK_BYTES // max(bytes_per_run, 1)))
