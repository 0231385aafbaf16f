"""Declared state: the named arrays that change during a run.

A rule, a learner or a simulator declares each array by name, shape and type. The arrays of several runs are
allocated together with a leading run axis, and a checkpoint stores one run's rows under the same names.
"""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from costtogo._compiler.random import RngState, make_rng_state
from costtogo._utils.types import Array
from costtogo.errors import InputError

_CACHE_LINE_BYTES = 64


class StateBlock:
    """The declared arrays of `run_count` runs. Each is allocated when the first run declares it."""

    def __init__(self, run_count: int) -> None:
        self.run_count = run_count
        self.arrays: dict[str, Array] = {}

    def allocate_array(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """Allocate zeros of shape (run_count, *shape). Long rows start on a cache line, which SIMD loops need."""
        row_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        if row_bytes < _CACHE_LINE_BYTES:
            array = np.zeros((self.run_count, *shape), dtype)
        else:
            padded_bytes = row_bytes + -row_bytes % _CACHE_LINE_BYTES
            buffer = np.zeros(self.run_count * padded_bytes + _CACHE_LINE_BYTES, np.uint8)
            start = -buffer.ctypes.data % _CACHE_LINE_BYTES
            rows = buffer[start : start + self.run_count * padded_bytes].reshape(self.run_count, padded_bytes)
            array = rows[:, :row_bytes].view(dtype).reshape(self.run_count, *shape)
        self.arrays[name] = array
        return array


class RunState:
    """The declared arrays of one run. By default the run has a block of its own."""

    __slots__ = ("_block", "_is_stored", "_prefix", "_run_index")

    def __init__(self, block: StateBlock | None = None, run_index: int = 0) -> None:
        self._block = block or StateBlock(1)
        self._run_index = run_index
        self._prefix = ""
        self._is_stored: dict[str, bool] = {}

    def make_scope(self, name: str) -> RunState:
        """Return a view of this run in which declared names start with `name/`."""
        scope = RunState(self._block, self._run_index)
        scope._prefix = f"{self._prefix}{name}/"
        scope._is_stored = self._is_stored
        return scope

    def declare_array(
        self,
        name: str,
        shape: int | tuple[int, ...] = 1,
        dtype: DTypeLike = np.float64,
        initial: ArrayLike | None = None,
        *,
        is_scratch: bool = False,
    ) -> Array:
        """Declare an array that changes during the run.

        Args:
            name: Its name in checkpoints.
            shape: Its shape. A scalar is an array of one entry.
            dtype: Its type.
            initial: Its first value. The default is zero.
            is_scratch: True if no value has to last from one step to the next. Checkpoints leave it out.

        Returns:
            This run's array.
        """
        name = self._prefix + name
        if name in self._is_stored:
            raise InputError(f"the state array {name!r} is declared twice; give each array its own name")
        self._is_stored[name] = not is_scratch
        arrays = self._block.arrays.get(name)
        if arrays is None:
            arrays = self._block.allocate_array(name, shape if isinstance(shape, tuple) else (shape,), dtype)
        array = arrays[self._run_index]
        if initial is not None:
            array[...] = initial
        return array

    def declare_rng(self, seed: np.random.SeedSequence) -> RngState:
        """Declare the state of a random generator for compiled code."""
        rng_state = make_rng_state(seed)
        return self.declare_array("rng_state", rng_state.shape, np.uint64, rng_state)

    def get_arrays(self) -> dict[str, Array]:
        """Return the arrays that a checkpoint stores, by name."""
        names = (name for name, is_stored in self._is_stored.items() if is_stored)
        return {name: self._block.arrays[name][self._run_index] for name in names}

    def restore_arrays(self, stored: Mapping[str, Array]) -> None:
        """Overwrite the declared arrays with stored ones of the same names, shapes and types."""
        for name, array in self.get_arrays().items():
            if name not in stored:
                raise InputError(f"the checkpoint has no state array {name!r}; choose another directory")
            value = stored[name]
            if value.shape != array.shape or value.dtype != array.dtype:
                raise InputError(
                    f"the checkpoint's state array {name!r} is {value.dtype}{list(value.shape)}, "
                    f"expected {array.dtype}{list(array.shape)}; choose another directory"
                )
            array[...] = value


def add_prefix(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Return `arrays` with each name changed to `prefix/name`."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def select_prefix(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Return the arrays named `prefix/name`, by `name`."""
    start = f"{prefix}/"
    return {name.removeprefix(start): arrays[name] for name in arrays if name.startswith(start)}
