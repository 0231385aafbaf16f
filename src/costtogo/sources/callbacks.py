"""A simulator that is given as Python functions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import check_integer
from costtogo.core.protocols import Action, Source, TransitionReader
from costtogo.core.readers import StepOutcome, SteppedReader
from costtogo.core.spaces import Space, Spaces
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions
from costtogo.core.value_function import PolicyLike
from costtogo.errors import InputError


class Simulator(Source):
    """Your own process, as two functions of a NumPy generator `rng`.

    Args:
        step: `step(state, action, rng)` returns (next_state, cost), optionally followed by `terminated` and
            then `truncated`, with their meanings in Gymnasium.
        reset: `reset(rng)` returns the first state of an episode.
        states: The number of states, if they are integers.
        actions: The number of actions.
        policy: The behaviour, as for `FiniteMDP.simulator`.
        limit: The number of steps after which an episode is truncated.

    >>> import costtogo as ctg
    >>> coin = Simulator(lambda s, a, rng: (int(rng.integers(2)), 1.0), lambda rng: 0, states=2)
    >>> print(ctg.fit(ctg.LSTD(discount=0.5), coin, 100, rng=0).value)
    [2. 2.]
    """

    def __init__(
        self,
        step: Callable[..., Sequence[Any]],
        reset: Callable[[np.random.Generator], ArrayLike],
        *,
        states: int | None = None,
        actions: int = 1,
        policy: PolicyLike = None,
        limit: int | None = None,
    ) -> None:
        self.step = step
        self.reset = reset
        self.limit = check_integer("limit", limit) if limit else None
        first_state = np.asarray(reset(np.random.default_rng(0)))[None]
        state_space = Transitions(first_state, 0, first_state).spaces.state
        if states is not None:
            state_space = Space.of_indices(check_integer("states", states))
        elif state_space.cardinality:
            raise InputError("the states are integers, so say how many there are with states=")
        action_space = Space.of_indices(check_integer("actions", actions))
        self.spaces = Spaces(state_space, action_space, policy=policy, is_interactive=True)

    def open_reader(self, seed: np.random.SeedSequence, state: RunState) -> TransitionReader:
        rng = np.random.default_rng(seed)
        current_state: ArrayLike = 0
        episode_step_count = 0

        def reset() -> ArrayLike:
            nonlocal current_state, episode_step_count
            current_state = self.reset(rng)
            episode_step_count = 0
            return current_state

        def step(action: Action) -> StepOutcome:
            nonlocal current_state, episode_step_count
            outcome = self.step(current_state, action, rng)
            if not (isinstance(outcome, tuple | list) and 2 <= len(outcome) <= 4):
                raise InputError(
                    f"step must return (next_state, cost[, terminated[, truncated]]), but returned {outcome!r}"
                )
            current_state, cost, terminated, truncated = (*outcome, False, False)[:4]
            episode_step_count += 1
            return current_state, cost, bool(terminated), bool(truncated) or episode_step_count == self.limit

        return SteppedReader(reset, step)
