"""Least-squares policy iteration."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import check_integer, check_range
from costtogo._utils.types import Array, FloatArray
from costtogo.algorithms.linear.lspi_solver import iterate_policies
from costtogo.algorithms.linear.method import Control
from costtogo.algorithms.linear.problem import BoundProblem, ProblemSettings
from costtogo.algorithms.linear.result import ValueResult
from costtogo.core.protocols import Estimate, Learner, Source, TransitionReader
from costtogo.core.readers import make_stepped_reader
from costtogo.core.schema import declare_record
from costtogo.core.simulators import CompiledSimulator
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions
from costtogo.errors import PoorDataError
from costtogo.models.sampling import AliasSimulator, sample_log
from costtogo.policies import ValueBasedPolicy

_FIRST_UPDATE_STEP = 100
_NEVER = np.iinfo(np.int64).max


@declare_record("LSPI", "ridge", "iterations")
@dataclass(frozen=True, eq=False, kw_only=True)
class LSPI(Control):
    """Least-squares policy iteration (Lagoudakis and Parr): `LSTDQ` and the greedy policy, in turn.

        θ ← (Σψ(ψ - γψ⁺)' + ridge·I)⁻¹ Σψc,    with ψ⁺ greedy for the previous θ

    It keeps all samples. With a table it converges to the optimal policy of their empirical model, among the
    actions that they contain. With features it may not converge: the status is then "cycling" or "capped", with
    a warning.

    Args:
        ridge: Added to the diagonal of the summed matrix.
        iterations: The maximum number of iterations.

    >>> import costtogo as ctg
    >>> mdp, discount, features, *_ = ctg.problems.chain_walk()
    >>> print(ctg.fit(ctg.LSPI(features, discount=discount), mdp.simulator(), 5000, rng=0).policy(range(4)))
    [1 1 0 0]
    """

    ridge: float = 0.0
    iterations: int = 50

    is_batch = True
    has_intervals = False
    unsupported_settings = ("lam", "step", "average", "intervals", "eligibility")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("ridge", self.ridge, 0, np.inf, "[)")
        check_integer("iterations", self.iterations)

    def get_problem_settings(self) -> ProblemSettings:
        return super().get_problem_settings()._replace(reads_only_latest_mask=False)

    def count_matrices(self, problem: BoundProblem) -> int:
        return 4

    def is_resumable(self, source: Source) -> bool:
        return bool(source.spaces.state.cardinality or not source.spaces.is_interactive)

    def make_learner(self, problem: BoundProblem, seed: np.random.SeedSequence, state: RunState) -> Learner:
        return LSPILearner(self, problem, seed, state)


class LSPILearner(Learner):
    """A behaviour that follows the estimate is updated each time that the samples have grown by half."""

    def __init__(
        self, method: LSPI, problem: BoundProblem, seed: np.random.SeedSequence, state: RunState
    ) -> None:
        self.method = method
        self.problem = problem
        self._initial_theta = method.make_initial_theta(problem)
        self._chunks: list[Transitions] = []
        self._rng = np.random.default_rng(seed)  # for simulators that Python steps
        self._stepped_reader: TransitionReader | None = None
        self._rng_state = state.declare_rng(seed)
        self._behaviour_theta = state.declare_array(
            "theta", problem.parameter_count, initial=self._initial_theta
        )
        self._is_in_episode = state.declare_array("is_in_episode", 1, np.bool_)
        self._step_count = state.declare_array("step_count", 1, np.int64)
        self._last_update_step = state.declare_array("last_update_step", 1, np.int64)
        first_update_step = _FIRST_UPDATE_STEP if problem.is_closed_loop else _NEVER
        self._next_update_step = state.declare_array("next_update_step", 1, np.int64, first_update_step)

    def learn(self, chunk: Transitions) -> None:
        self.problem.check_chunk(chunk)
        self._chunks.append(chunk.copy())
        self._step_count += len(chunk)
        if self._step_count[0] >= self._next_update_step[0]:
            self._last_update_step[:] = self._step_count
            self._next_update_step[:] = self._step_count * 3 // 2
            with contextlib.suppress(PoorDataError):
                self._behaviour_theta[:] = self._solve_samples(is_optimistic=True)["theta"]

    def _compute_probabilities(self, state: ArrayLike | None) -> FloatArray:
        """Return the behaviour in one state, or in all if `state` is None."""
        behaviour = self.problem.behaviour
        basis = self.problem.basis
        if not isinstance(behaviour, ValueBasedPolicy):
            assert behaviour is not None
            if state is None:
                return behaviour
            return behaviour[np.minimum(state, len(behaviour) - 1) if basis.state_count else 0]
        if state is not None and basis.state_count:
            state = basis.space.to_label(np.array(state))
        own_values = ValueResult(
            algorithm=self.method,
            steps=0,
            status="",
            theta=self._behaviour_theta,
            spaces=self.problem.spaces,
            basis=basis,
        )
        policy = behaviour.freeze_at(int(self._last_update_step[0]), self.problem.step_count)
        return policy.chances((policy.of or own_values).q_at(state))

    def run_simulator(self, simulator: CompiledSimulator, step_count: int) -> None:
        if not isinstance(simulator, AliasSimulator):
            if self._stepped_reader is None:
                self._stepped_reader = make_stepped_reader(simulator)
            self._stepped_reader.feed_learner(self, step_count)
            return
        while step_count:
            row_count = int(min(step_count, self._next_update_step[0] - self._step_count[0]))
            probabilities = self._compute_probabilities(None)
            self.learn(sample_log(simulator, probabilities, self._rng_state, self._is_in_episode, row_count))
            step_count -= row_count

    def act(self, state: ArrayLike) -> int:
        cumulative = np.cumsum(self._compute_probabilities(state))
        return int(np.searchsorted(cumulative, self._rng.random() * cumulative[-1], side="right"))

    def _merge_chunks(self) -> Transitions:
        self._chunks = [self._chunks[0].followed_by(*self._chunks[1:])]
        return self._chunks[0]

    def _solve_samples(self, *, is_optimistic: bool) -> Estimate:
        if not self._chunks:
            raise PoorDataError("there are no samples yet")
        return iterate_policies(
            self.problem,
            self._merge_chunks(),
            self._initial_theta,
            discount=float(self.method.discount),
            ridge=self.method.ridge,
            max_iterations=self.method.iterations,
            is_optimistic=is_optimistic,
        )

    def compute_estimate(self, is_final: bool) -> Estimate:
        return self._solve_samples(is_optimistic=False)

    def make_nan_estimate(self, is_final: bool) -> Estimate:
        return {"theta": np.full(self.problem.parameter_count, np.nan), "iterations": np.array(0)}

    def get_extra_state(self) -> dict[str, Array]:
        return self._merge_chunks().get_columns() if self._chunks else {}

    def set_extra_state(self, arrays: Mapping[str, Array]) -> None:
        self._chunks = [Transitions(**arrays)] if arrays else []
        for chunk in self._chunks:
            self.problem.check_chunk(chunk)
