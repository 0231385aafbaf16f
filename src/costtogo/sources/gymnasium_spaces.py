"""Convert Gymnasium's spaces, observations and actions to those of the library, and back."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.extras import import_optional
from costtogo.core.protocols import Action
from costtogo.core.spaces import Space, flatten_observation, list_components
from costtogo.errors import InputError

#: A `gymnasium.Space`, whose subclasses share no attributes that matter here.
type GymnasiumSpace = Any


class _Component(NamedTuple):
    is_discrete: bool
    low: ArrayLike
    high: ArrayLike


def _iterate_components(space: GymnasiumSpace) -> Iterator[_Component]:
    spaces = import_optional("gymnasium", "gym").spaces
    if isinstance(space, spaces.Discrete):
        yield _Component(True, space.start, space.start + space.n - 1)
    elif isinstance(space, spaces.MultiDiscrete):
        yield _Component(True, space.start, space.start + space.nvec - 1)
    elif isinstance(space, spaces.MultiBinary):
        yield _Component(True, np.zeros(space.shape, int), np.ones(space.shape, int))
    elif isinstance(space, spaces.Box):
        yield _Component(False, space.low, space.high)
    elif isinstance(space, spaces.Tuple | spaces.Dict):
        for subspace in list_components(space.spaces):
            yield from _iterate_components(subspace)
    else:
        raise InputError(
            f"the space {space} cannot be used; expected Discrete, MultiDiscrete, MultiBinary, Box, "
            "or a Tuple or Dict of them"
        )


def convert_space(space: GymnasiumSpace) -> Space:
    """A space is discrete if all its components are. Otherwise it is the vector of all their entries."""
    components = list(_iterate_components(space))
    low = np.concatenate([np.ravel(component.low) for component in components])
    high = np.concatenate([np.ravel(component.high) for component in components])
    if not all(component.is_discrete for component in components):
        low = low.astype(float)
        high = high.astype(float)
        return Space(size=len(low), low=low, high=high, example=np.clip(0, low, high))
    radices = tuple((high - low + 1).tolist())
    is_scalar = space.shape == ()
    return Space(
        math.prod(radices),
        is_cardinality_known=True,
        start=tuple(low.tolist()),
        radices=() if is_scalar else radices,
    )


def convert_action_space(space: GymnasiumSpace) -> Space:
    """Like `convert_space`, for the spaces whose actions can be converted back."""
    converted = convert_space(space)
    if converted.radices or space.shape is None:
        raise InputError(f"the action space {space} cannot be used; expected Discrete or Box")
    return converted


def make_state_converter(space: GymnasiumSpace, converted: Space) -> Callable[[Any], ArrayLike] | None:
    """Return the function from an observation to a state, or None if an observation is a state already."""
    if converted.radices:
        return lambda observation: int(converted.to_index(flatten_observation(observation)))
    if converted.cardinality:
        first_label = converted.start[0]
        return (lambda observation: observation - first_label) if first_label else None
    return None if space.shape == (converted.size,) else flatten_observation


def make_action_converter(space: GymnasiumSpace, converted: Space) -> Callable[[Action], Action] | None:
    """Return the function from a learner's action to the environment's, or None if they are the same."""
    if not converted.cardinality:
        return lambda u: np.clip(u, converted.low, converted.high).reshape(space.shape).astype(space.dtype)
    first_label = converted.start[0]
    return (lambda index: index + first_label) if first_label else None
