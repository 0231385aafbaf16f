"""Descriptions of a source's states and actions."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array
from costtogo._utils.types import Array, BoolArray, FloatArray, IntArray
from costtogo.core.schema import declare_record
from costtogo.core.value_function import PolicyLike
from costtogo.errors import InputError

#: A range at least this wide counts as unbounded. Environments give the largest float32 for "no bound".
UNBOUNDED_WIDTH = 1e9


def list_components[T](composite: Mapping[str, T] | tuple[T, ...]) -> list[T]:
    """Return the items of a tuple, or the values of a dict in the order of its sorted keys."""
    if isinstance(composite, Mapping):
        return [composite[key] for key in sorted(composite, key=str)]
    return list(composite)


def flatten_observation(observation: ArrayLike) -> Array:
    """Return all numbers of an array, or of nested tuples and dicts of arrays, as one vector."""
    if isinstance(observation, tuple | Mapping):
        return np.concatenate([flatten_observation(component) for component in list_components(observation)])
    return np.ravel(observation)


@declare_record(
    "Space",
    *("count", "size", "low", "high", "first", "exact", "start", "radices"),
    renamed={"count": "cardinality", "first": "example", "exact": "is_cardinality_known"},
)
@dataclass(frozen=True)
class Space:
    """The indices below `cardinality` or, if that is None, vectors of `size` real numbers."""

    cardinality: int | None = None
    size: int = 1
    low: FloatArray | None = None
    high: FloatArray | None = None
    example: FloatArray | None = None  #: a vector that is known to occur
    is_cardinality_known: bool = False  #: False if it is only the least that fits a log
    start: tuple[int, ...] = (0,)  #: the first label of each component of a discrete value
    radices: tuple[int, ...] = ()  #: the number of labels of each component, if there are several components

    @classmethod
    def of_indices(cls, cardinality: int) -> Space:
        """Make the space of exactly the indices 0 to `cardinality` - 1."""
        return cls(cardinality, is_cardinality_known=True)

    @classmethod
    def from_columns(cls, *columns: Array) -> Space:
        """Make the smallest space that holds these columns of a log."""
        if columns[0].ndim == 1:
            return cls(cardinality=max(1, *(1 + int(column.max()) for column in columns)))
        example = columns[0][0].copy()
        return cls(size=len(example), example=example)

    def to_index(self, label: ArrayLike) -> IntArray:
        """Convert the source's label of a discrete value, or an array of labels, to indices from 0."""
        component_count = len(self.radices)
        array = (
            np.asarray(label)
            if not (self.radices and isinstance(label, tuple | Mapping))
            else flatten_observation(label)
        )
        if self.radices and array.size == component_count and array.shape[-1:] != (component_count,):
            array = array.ravel()
        if array.dtype.kind not in "iub" or (self.radices and array.shape[-1:] != (component_count,)):
            raise InputError(f"{label!r} is not a discrete state or action of this problem")
        components = (array if self.radices else array[..., None]) - self.start
        try:
            index = np.ravel_multi_index(
                tuple(np.moveaxis(components, -1, 0)), self.radices or (self.cardinality or 0,)
            )
        except ValueError:
            raise InputError(
                f"{label!r} is outside the {self.cardinality} states or actions of this problem"
            ) from None
        return np.asarray(index)

    def to_label(self, index: IntArray) -> IntArray:
        """Convert indices to the source's labels."""
        if self.radices:
            return np.stack(np.unravel_index(index, self.radices), -1) + self.start
        return index + self.start[0]

    def get_example_row(self) -> FloatArray:
        """Return a (1, size) matrix with a vector of this space."""
        example = np.ones(self.size) if self.example is None else self.example
        return example[None]

    def as_rows(self, states: ArrayLike) -> tuple[FloatArray, tuple[int, ...]]:
        """Convert one real state, or an array of states, to a matrix. Also return the shape of that array."""
        array = as_finite_array(
            "states", flatten_observation(states) if isinstance(states, tuple | Mapping) else states
        )
        if array.size == self.size and array.shape[-1:] != (self.size,):
            array = array.ravel()  # one observation with several axes
        has_state_axis = array.shape[-1:] == (self.size,)
        if self.size > 1 and not has_state_axis:
            raise InputError(f"a state must have {self.size} entries, but states has shape {array.shape}")
        return array.reshape(-1, self.size), array.shape[:-1] if has_state_axis else array.shape

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...] = (), scale: ArrayLike = 1.0
    ) -> FloatArray:
        """Draw real vectors: uniform between the bounds, or Gaussian with deviation `scale` where unbounded."""
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        is_bounded = np.less(np.subtract(high, low), UNBOUNDED_WIDTH)
        shape = (*shape, self.size)
        uniform = rng.uniform(np.where(is_bounded, low, 0), np.where(is_bounded, high, 1), shape)
        gaussian = np.clip(0, low, high) + np.multiply(scale, rng.normal(size=shape))
        return np.where(is_bounded, uniform, gaussian.clip(low, high))


@declare_record(
    "Spaces",
    *("state", "action", "allowed", "policy", "interactive", "terminal", "default_policy", "action_mask"),
    renamed={"interactive": "is_interactive"},
)
@dataclass(frozen=True)
class Spaces:
    """What a learner is told about a source before it starts."""

    state: Space
    action: Space | None = None
    allowed: BoolArray | None = None  #: [s, a], whether a state admits an action
    policy: PolicyLike = None  #: the behaviour that the source was given
    is_interactive: bool = False  #: whether the learner chooses the actions
    terminal: BoolArray | None = None  #: [s], whether the cost-to-go is zero by definition
    default_policy: FloatArray | None = None  #: the behaviour if neither the source nor the method has one
    #: For a source that reports the allowed actions step by step: [s, a], zero or infinite, which it keeps up to
    #: date together with `allowed`. For real-valued states it has one row, that of the latest state.
    action_mask: FloatArray | None = None
