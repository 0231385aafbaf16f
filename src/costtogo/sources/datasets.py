"""Minari data sets as logs."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np

from costtogo._utils.types import Array
from costtogo.core.spaces import Space, Spaces, list_components
from costtogo.core.transitions import Transitions
from costtogo.errors import InputError
from costtogo.sources.gymnasium_spaces import convert_space


@runtime_checkable
class MinariDataset(Protocol):
    @property
    def observation_space(self) -> object: ...

    @property
    def action_space(self) -> object: ...

    def iterate_episodes(self) -> Iterable[Any]: ...


def _stack_components(values: object) -> Array:
    """Return one row for each step, with the entries of all components."""
    if isinstance(values, tuple | Mapping):
        return np.hstack([_stack_components(component) for component in list_components(values)])
    array = np.asarray(values)
    return array.reshape(len(array), -1)


def _convert_column(values: object, space: Space) -> Array:
    rows = _stack_components(values)
    if not space.cardinality:
        return rows.astype(float)
    return space.to_index(rows if space.radices else rows[:, 0])


def from_minari(dataset: MinariDataset) -> Transitions:
    """Convert a Minari data set to one log. Costs are the negatives of its rewards.

    Args:
        dataset: A `minari.MinariDataset`.

    Returns:
        The log. Its discrete states and actions are indices from 0. It keeps the data set's spaces, so a result
        takes and returns the data set's own labels.
    """
    state_space = convert_space(dataset.observation_space)
    action_space = convert_space(dataset.action_space)
    episodes = []
    for episode in dataset.iterate_episodes():
        states = _convert_column(episode.observations, state_space)
        actions = _convert_column(episode.actions, action_space)
        terminated = np.asarray(episode.terminations, bool)
        is_last = np.arange(len(actions)) == len(actions) - 1
        truncated = (np.asarray(episode.truncations, bool) | is_last) & ~terminated
        episodes.append(
            Transitions(states[:-1], -np.asarray(episode.rewards), states[1:], actions, terminated, truncated)
        )
    if not episodes:
        raise InputError("the data set has no episodes")
    log = episodes[0].followed_by(*episodes[1:])
    log.known_spaces = Spaces(state_space, action_space)
    return log
