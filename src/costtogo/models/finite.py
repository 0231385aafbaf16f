"""Markov decision processes with finitely many states and actions."""

from functools import cached_property
from typing import TYPE_CHECKING, Self, TypedDict, Unpack

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array
from costtogo._utils.types import BoolArray, FloatArray, Matrix
from costtogo.core.value_function import PolicyLike
from costtogo.errors import InputError
from costtogo.models.finite_conversions import (
    ActionMatrices,
    convert_gymnasium,
    convert_mdptoolbox,
    convert_quantecon,
)
from costtogo.models.finite_outcomes import Outcomes, expand_row_offsets
from costtogo.models.finite_simulator import FiniteSimulator
from costtogo.models.finite_validation import (
    MatrixLike,
    as_action_mask,
    as_matrix_or_tensor,
    as_start_distribution,
    as_state_mask,
    get_mdp_shape,
    normalize_transitions,
    split_cost,
)
from costtogo.policies import as_probabilities

if TYPE_CHECKING:
    import gymnasium


_MODEL_ATTRIBUTES = frozenset(
    {"states", "actions", "P", "cost", "allowed", "terminal", "start", "outcomes", "continuing"}
    | {"implicitly_terminal", "termination_probability"}
)


def _make_read_only[T](value: T) -> T:
    """Clear the writeable flag of every array in an array, a sparse matrix or a tuple."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif isinstance(value, scipy.sparse.csr_array):
        value.sum_duplicates()  # SciPy would otherwise sort the entries in place later
        _make_read_only((value.data, value.indices, value.indptr))
    elif isinstance(value, tuple):
        for item in value:
            _make_read_only(item)
    return value


class _Settings(TypedDict, total=False):
    terminal: ArrayLike | None
    allowed: ArrayLike | None
    start: ArrayLike | None


class FiniteMDP:
    """A Markov decision process or a Markov chain with known transition probabilities and costs.

    It is immutable, apart from `limit`: it copies its arguments, and its arrays are read-only.

    Args:
        P: The transition probabilities P[s, a, s'], or a dense or sparse matrix with the row s·actions + a.
            A Markov chain is P[s, s'].
        cost: A scalar, cost[s], cost[s, a], cost[s, a, s'], or a sparse matrix with the row s·actions + a.
            An infinite cost[s, a] forbids the action.
        terminal: The states that end an episode, as indices or as one Boolean for each state. An absorbing
            state with zero cost is terminal too.
        allowed: allowed[s, a] is False where an action is forbidden.
        start: The initial state, or its distribution. The default is uniform on the non-terminal states.

    >>> FiniteMDP([[0.75, 0.25], [0.25, 0.75]], [1, 0])
    <FiniteMDP: 2 states, 1 actions>
    """

    states: int  #: the number of states
    actions: int  #: the number of actions
    P: Matrix  #: [s·actions + a, s']; zero in terminal states and for forbidden actions
    cost: FloatArray  #: [s, a], the expected cost
    allowed: BoolArray  #: [s, a]
    terminal: BoolArray  #: [s]
    implicitly_terminal: BoolArray  #: [s], the absorbing states with zero cost that `terminal` did not list
    start: FloatArray  #: [s], the distribution of the initial state
    limit: int | None = None  #: the number of steps after which a simulator truncates an episode, by default

    def __init__(
        self,
        P: MatrixLike,
        cost: MatrixLike,
        *,
        terminal: ArrayLike | None = None,
        allowed: ArrayLike | None = None,
        start: ArrayLike | None = None,
    ) -> None:
        transitions = as_matrix_or_tensor("P", P)
        shape = get_mdp_shape(transitions)
        self._store_attributes(states=shape[0], actions=shape[1])
        pair_cost, transition_cost = split_cost(cost, shape, transitions.shape)
        is_allowed = as_action_mask(allowed, shape) & (pair_cost != np.inf)
        is_terminal = as_state_mask("terminal", terminal, self.states)
        has_no_action = ~is_allowed.any(axis=1) & ~is_terminal
        if has_no_action.any():
            raise InputError(f"state {has_no_action.argmax()} allows no action, and is not terminal")
        is_active = is_allowed & ~is_terminal[:, None]
        self._store_attributes(P=normalize_transitions(transitions.reshape(-1, self.states), is_active))
        self._outcome_cost: FloatArray | None = None  # one for each non-zero of P
        if transition_cost is not None:
            pair_cost = np.reshape((self.P * transition_cost).sum(axis=1), shape)
            self._outcome_cost = transition_cost[self.P.nonzero()] if is_active.any() else np.empty(0)
        self._store_attributes(cost=as_finite_array("cost", np.where(is_active, pair_cost, 0)))
        is_absorbing = self._find_absorbing_states(is_terminal)
        is_terminal |= is_absorbing
        self._store_attributes(
            implicitly_terminal=is_absorbing,
            terminal=is_terminal,
            allowed=is_allowed | is_terminal[:, None],
            start=as_start_distribution(start, is_terminal),
        )

    def _store_attributes(self, **attributes: object) -> None:
        vars(self).update({name: _make_read_only(value) for name, value in attributes.items()})

    def __setstate__(self, attributes: dict[str, object]) -> None:
        self._store_attributes(**attributes)  # copying and pickling make arrays writeable again

    def __setattr__(self, name: str, value: object) -> None:
        if name in _MODEL_ATTRIBUTES:
            raise InputError(
                f"cannot assign to {name}, because a FiniteMDP is immutable; build another, "
                "as in FiniteMDP(mdp.P, 10 * mdp.cost, terminal=mdp.terminal, allowed=mdp.allowed, start=mdp.start)"
            )
        super().__setattr__(name, value)

    def _find_absorbing_states(self, is_terminal: BoolArray) -> BoolArray:
        """Find the absorbing states with zero cost, unless no other non-terminal state would remain."""
        is_absorbing = ~self.cost.any(axis=1) & ~is_terminal
        if is_absorbing.any():
            # P[s, a, s] can round to 1 although the state can be left, so count the other entries.
            pairs = np.arange(self.cost.size)
            has_self_loop = self.P[pairs, pairs // self.actions] != 0
            can_leave = (self.P != 0).sum(axis=1) > has_self_loop
            is_absorbing &= ~can_leave.reshape(self.cost.shape).any(axis=1)
        if (is_absorbing | is_terminal).all():
            return np.zeros(self.states, bool)
        return is_absorbing

    def __repr__(self) -> str:
        return f"<FiniteMDP: {self.states} states, {self.actions} actions>"

    @cached_property
    def outcomes(self) -> Outcomes:
        """Every possible transition of each state-action pair."""
        P = scipy.sparse.csr_array(self.P)
        cost = self._outcome_cost
        if cost is None:
            cost = np.repeat(self.cost, np.diff(P.indptr))
        return _make_read_only(Outcomes(P.indptr, P.indices, P.data, cost, self.terminal[P.indices]))

    @cached_property
    def continuing(self) -> Matrix:
        """P without the transitions that terminate an episode. If there are none, it is P itself."""
        if not self.terminal.any():
            return self.P
        if isinstance(self.P, np.ndarray):
            return _make_read_only(np.where(self.terminal, 0.0, self.P))
        continuing = self.P.copy()
        continuing.data[self.terminal[continuing.indices]] = 0
        continuing.eliminate_zeros()
        return _make_read_only(continuing)

    @cached_property
    def termination_probability(self) -> FloatArray:
        """[s, a]. It is summed from the outcomes, since 1 minus a row sum of `continuing` loses small values."""
        if self.continuing is self.P:
            return _make_read_only(np.zeros(self.cost.shape))
        outcomes = self.outcomes
        pairs = expand_row_offsets(outcomes.row_offsets)[outcomes.terminated]
        probability = np.bincount(pairs, outcomes.probability[outcomes.terminated], self.cost.size)
        return _make_read_only(np.where(self.terminal[:, None], 1.0, probability.reshape(self.cost.shape)))

    def chances(self, policy: PolicyLike) -> FloatArray:
        """Convert a fixed policy to action probabilities.

        Args:
            policy: Probabilities [s, a], actions [s], a function of the state, a policy such as
                `Greedy(of=result)`, or None for the uniform policy. A row of probabilities may be all zeros
                if the actions of that state are identical.

        Returns:
            The probabilities [s, a].
        """
        is_choice_irrelevant = self.terminal.copy()
        table = np.asarray(policy)
        if table.shape == self.cost.shape:
            for state in np.flatnonzero(~table.any(axis=1) & ~self.terminal).tolist():
                is_choice_irrelevant[state] = self._has_identical_actions(state)
        return as_probabilities(policy, self.states, self.actions, self.allowed, is_choice_irrelevant)

    def _has_identical_actions(self, state: int) -> bool:
        rows = scipy.sparse.csr_array(self.P[state * self.actions : (state + 1) * self.actions]).toarray()
        return not np.ptp(rows, axis=0).any() and not np.ptp(self.cost[state])

    def simulator(self, policy: PolicyLike = None, limit: int | None = None) -> FiniteSimulator[Self]:
        """Make a source of transitions for `fit`.

        Args:
            policy: The behaviour policy: anything that `chances` accepts, or an `EpsilonGreedy` or `Gibbs`
                policy on the learner's own values.
            limit: The number of steps after which an episode is truncated. The default is `self.limit`.

        Returns:
            The simulator. Its method `sample` returns a log.
        """
        return FiniteSimulator(self, policy, limit or self.limit)

    @classmethod
    def from_mdptoolbox(
        cls, P: ActionMatrices, reward: ActionMatrices, **settings: Unpack[_Settings]
    ) -> Self:
        """Convert a model in the layout of pymdptoolbox.

        Args:
            P: The transition probabilities `P[a][s, s']`, dense or sparse.
            reward: `reward[s]`, `reward[s, a]` or `reward[a][s, s']`.
            **settings: `terminal`, `allowed` and `start`.

        Returns:
            The MDP whose costs are the negated rewards.
        """
        return cls(*convert_mdptoolbox(P, reward), **settings)

    @classmethod
    def from_quantecon(
        cls,
        R: ArrayLike,
        Q: MatrixLike,
        s_indices: ArrayLike | None = None,
        a_indices: ArrayLike | None = None,
        **settings: Unpack[_Settings],
    ) -> Self:
        """Convert the arguments of QuantEcon's `DiscreteDP`, in either of its forms.

        Args:
            R: The rewards R[s, a], or one for each listed pair. A reward of -inf forbids the action.
            Q: The transition probabilities Q[s, a, s'], or one row for each listed pair.
            s_indices: The state of each listed pair.
            a_indices: The action of each listed pair.
            **settings: `terminal`, `allowed` and `start`.

        Returns:
            The MDP whose costs are the negated rewards.
        """
        return cls(*convert_quantecon(R, Q, s_indices, a_indices), **settings)

    @classmethod
    def from_gymnasium(cls, env: "gymnasium.Env") -> Self:  # noqa: UP037
        """Convert a toy-text environment.

        Args:
            env: An environment with a transition table in `env.unwrapped.P`. `TransformReward` and
                `ClipReward` wrappers are applied to it. Any other wrapper that may change the rewards or the
                dynamics is an error.

        Returns:
            The MDP with the environment's state indices, time limit and negated rewards.
        """
        model = convert_gymnasium(env)
        outcomes = model.outcomes
        pairs = expand_row_offsets(outcomes.row_offsets)
        shape = (len(outcomes.row_offsets) - 1, model.state_count)
        P = scipy.sparse.csr_array((outcomes.probability, (pairs, outcomes.next_state)), shape)
        cost = np.bincount(pairs, outcomes.probability * outcomes.cost, shape[0])
        mdp = cls(P, cost.reshape(model.state_count, -1), terminal=model.terminal_states, start=model.start)
        mdp._replace_outcomes(outcomes)
        mdp.limit = model.max_episode_steps
        return mdp

    def _replace_outcomes(self, outcomes: Outcomes) -> None:
        """Use outcomes whose cost and termination are not determined by their pair and next state."""
        pairs = expand_row_offsets(outcomes.row_offsets)
        is_active = ~self.terminal[pairs // self.actions]
        pairs = pairs[is_active]
        next_state = outcomes.next_state[is_active]
        probability = outcomes.probability[is_active]
        terminated = outcomes.terminated[is_active] | self.terminal[next_state]
        row_offsets = np.searchsorted(pairs, np.arange(self.cost.size + 1))
        coordinates = (pairs[~terminated], next_state[~terminated])
        self._store_attributes(
            implicitly_terminal=np.zeros(self.states, bool),
            outcomes=Outcomes(row_offsets, next_state, probability, outcomes.cost[is_active], terminated),
            continuing=scipy.sparse.csr_array((probability[~terminated], coordinates), self.P.shape),
        )
