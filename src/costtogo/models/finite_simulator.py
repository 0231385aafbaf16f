"""A finite MDP as a source."""

from typing import Protocol

import numpy as np

from costtogo._utils.arguments import check_integer, make_generator
from costtogo._utils.memory import check_memory
from costtogo._utils.types import Array, BoolArray, FloatArray, IntArray, Seed
from costtogo.core.readers import CompiledSource
from costtogo.core.spaces import Space, Spaces
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions
from costtogo.core.value_function import PolicyLike
from costtogo.models.finite_outcomes import Outcomes
from costtogo.models.sampling import OUTCOME_DTYPE, AliasSimulator, build_alias_tables, sample_log
from costtogo.policies import ValueBasedPolicy

_FREE_PADDING_ENTRIES = 1000  # rows are padded to one length if that adds at most this, or doubles the table
_NO_LIMIT = -1


class FiniteModel(Protocol):
    """What the simulator reads from a `FiniteMDP`."""

    @property
    def outcomes(self) -> Outcomes: ...

    @property
    def start(self) -> FloatArray: ...

    @property
    def allowed(self) -> BoolArray: ...

    @property
    def terminal(self) -> BoolArray: ...

    def chances(self, policy: PolicyLike, /) -> FloatArray: ...


def _build_outcome_table(mdp: FiniteModel) -> tuple[IntArray, int, Array]:
    """Return the fields `row_offsets`, `row_width` and `outcomes` of an `AliasSimulator`."""
    source_offsets, next_state, probability, cost, terminated = mdp.outcomes
    start_states = np.flatnonzero(mdp.start)
    outcome_counts = np.diff(source_offsets)
    row_width = max(int(outcome_counts.max()), 1)
    if row_width * len(outcome_counts) > 2 * len(next_state) + _FREE_PADDING_ENTRIES:
        row_width = 0
    row_lengths = np.maximum(outcome_counts, row_width or 1)
    row_offsets = np.r_[0, np.cumsum(row_lengths), row_lengths.sum() + len(start_states)].astype(np.int64)
    probabilities = np.zeros(row_offsets[-1])
    outcomes = np.zeros(row_offsets[-1], OUTCOME_DTYPE)

    # A pair with no outcome, in a terminal state, stays there and terminates at no cost.
    own_states = np.arange(len(outcome_counts)) // mdp.allowed.shape[1]
    outcomes["code"] = np.r_[np.repeat(2 * own_states + 1, row_lengths), 2 * start_states]
    probabilities[row_offsets[:-2]] = 1
    probabilities[-len(start_states) :] = mdp.start[start_states]

    entries = np.repeat(row_offsets[:-2] - source_offsets[:-1], outcome_counts) + np.arange(len(next_state))
    probabilities[entries] = probability
    outcomes["cost"][entries] = cost
    outcomes["code"][entries] = 2 * next_state + terminated

    thresholds, aliases = np.empty((2, len(probabilities)), np.int64)
    build_alias_tables(row_offsets, probabilities, thresholds, aliases)
    outcomes["threshold"] = thresholds
    return row_offsets, row_width, np.c_[outcomes, outcomes[aliases]].ravel()


class FiniteSimulator[M: FiniteModel](CompiledSource):
    """What `FiniteMDP.simulator` returns."""

    def __init__(self, mdp: M, policy: PolicyLike, limit: int | None) -> None:
        self.mdp = mdp
        self.limit = None if limit is None else check_integer("limit", limit)
        follows_learner = isinstance(policy, ValueBasedPolicy) and policy.of is None
        state_count, action_count = mdp.allowed.shape
        self.spaces = Spaces(
            state=Space.of_indices(state_count),
            action=Space.of_indices(action_count),
            allowed=mdp.allowed,
            policy=policy if policy is None or follows_learner else mdp.chances(policy),
            is_interactive=True,
            terminal=mdp.terminal,
            default_policy=mdp.chances(None) if policy is None else None,
        )
        self._outcome_table = _build_outcome_table(mdp)

    def make_simulator(self, seed: np.random.SeedSequence, state: RunState) -> AliasSimulator:
        return AliasSimulator(
            *self._outcome_table,
            action_count=self.mdp.allowed.shape[1],
            max_episode_steps=self.limit or _NO_LIMIT,
            state=state.declare_array("state", 1, np.int64),
            episode_step_count=state.declare_array("episode_step_count", 1, np.int64),
            rng_state=state.declare_rng(seed),
        )

    def get_identity(self) -> object:
        outcomes = [np.asarray(column, float) for column in self.mdp.outcomes]
        return outcomes, self.mdp.start, self.mdp.allowed, self.mdp.terminal, self.spaces.policy, self.limit

    def sample(self, steps: int, *, rng: Seed = None) -> Transitions:
        """Simulate a log.

        Args:
            steps: The number of transitions.
            rng: A seed or a NumPy generator.

        Returns:
            The log.
        """
        step_count = check_integer("steps", steps)
        check_memory(f"a log of {step_count:,} steps", 5 * step_count, "pass the simulator itself to fit")
        policy_seed, simulator_seed = np.random.SeedSequence(
            make_generator(rng).integers(2**63, size=2)
        ).spawn(2)
        simulator = self.make_simulator(simulator_seed, RunState())
        probabilities = self.mdp.chances(self.spaces.policy)
        return sample_log(
            simulator, probabilities, RunState().declare_rng(policy_seed), np.zeros(1, bool), step_count
        )
