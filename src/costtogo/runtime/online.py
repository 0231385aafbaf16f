"""Learning one transition at a time."""

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import check_integer
from costtogo._utils.types import Seed
from costtogo.core.protocols import Action, Algorithm, Learner, LearnerFactory
from costtogo.core.spaces import Space, Spaces
from costtogo.core.state import RunState
from costtogo.core.transitions import as_state_array
from costtogo.errors import InputError, PoorDataError
from costtogo.runtime.runs import check_algorithm, draw_entropy, take_snapshot


def _infer_space(name: str, value: ArrayLike) -> Space:
    return Space.from_columns(as_state_array(name, [value]))  # type: ignore[arg-type]


class Online[R]:
    """An algorithm that takes transitions as they arrive. Its result equals that of `fit` on the same rows.

    Args:
        algorithm: A method with its settings.
        states: The number of states, if they are integers. Otherwise their size is that of the first.
        actions: The number of actions, if they are integers.
        rng: A seed or a NumPy generator.

    >>> import costtogo as ctg
    >>> learner = ctg.Online(ctg.HDP(Q=1, R=1))
    >>> for x, u in [(1.0, 0.0), (0.0, 1.0)]:
    ...     learner.update(state=x, action=u, cost=x**2 + u**2, next_state=2 * x + u)
    >>> print(learner.result().K.round(4))
    [[1.618]]
    """

    def __init__(
        self,
        algorithm: Algorithm[R],
        states: int | None = None,
        actions: int | None = None,
        *,
        rng: Seed = None,
    ) -> None:
        check_algorithm(algorithm)
        self.algorithm = algorithm
        self.steps = 0  #: the number of transitions so far
        self._state_space = None if states is None else Space.of_indices(check_integer("states", states))
        self._action_space = None if actions is None else Space.of_indices(check_integer("actions", actions))
        self._seed = np.random.SeedSequence(draw_entropy(rng))
        self._factory: LearnerFactory[R] | None = None
        self._learner: Learner | None = None

    def _make_learner(self, state: ArrayLike, action: ArrayLike | None) -> Learner:
        action_space = self._action_space or (None if action is None else _infer_space("action", action))
        spaces = Spaces(self._state_space or _infer_space("state", state), action_space, is_interactive=True)
        self._factory = self.algorithm.prepare_learners(spaces, None)
        return self._factory.make_learner(self._seed, RunState())

    def update(
        self,
        state: ArrayLike,
        cost: float,
        next_state: ArrayLike,
        action: ArrayLike | None = None,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        """Learn from one transition. One that is refused changes nothing.

        Args:
            state: An integer, or real numbers.
            cost: The cost of the transition.
            next_state: Like `state`.
            action: An integer, or real numbers.
            terminated: Whether the episode ended, so that the cost-to-go from `next_state` is zero.
            truncated: Whether the episode would have continued, but is not followed further.
        """
        learner = self._learner or self._make_learner(state, action)
        learner.observe(state, action, cost, next_state, terminated, truncated)
        self._learner = learner
        self.steps += 1

    def act(self, state: ArrayLike) -> Action:
        """Choose the action to take now.

        Args:
            state: The current state.

        Returns:
            The behaviour's action. A quadratic critic returns -Kx; add exploration of a safe size to it.
        """
        if not (self._learner or self._action_space):
            raise InputError(
                "the number or shape of the actions is not known yet: pass actions=, or update first"
            )
        learner = self._learner or self._make_learner(state, None)
        action = learner.act(state)
        self._learner = learner
        return action

    def result(self) -> R:
        """Compute the estimate so far.

        Returns:
            What `fit` returns for one run.
        """
        if not (self._learner and self._factory):
            raise PoorDataError("no transition has been seen yet")
        return self._factory.make_result(algorithm=self.algorithm, **take_snapshot(self._learner, self.steps))
