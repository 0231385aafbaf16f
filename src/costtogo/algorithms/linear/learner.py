"""One run of a linear method."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from costtogo._compiler.dispatch import compile_for
from costtogo._compiler.random import RngState
from costtogo._utils.types import Array, FloatArray, IntArray
from costtogo.algorithms.linear.assembly import add_trajectory, assemble_agent, compute_sample_stride
from costtogo.algorithms.linear.intervals import BATCH_COUNT, SumsHistory, compute_interval_fields
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.algorithms.linear.settings import LinearSettings
from costtogo.algorithms.linear.stepper import OnlineStepper
from costtogo.algorithms.linear.trajectories import TrajectoryTracker
from costtogo.backends import loops
from costtogo.backends.agent import STEP_COUNT, Agent, DiscreteIndexer
from costtogo.backends.snapshots import SAMPLES_PER_SNAPSHOT
from costtogo.core.protocols import Estimate, Learner, StepCallback, TransitionReader
from costtogo.core.readers import make_stepped_reader
from costtogo.core.simulators import CompiledSimulator
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions, as_float_matrix
from costtogo.errors import DivergenceError, InputError
from costtogo.features.maps import Function
from costtogo.rules.least_squares import LeastSquaresSums
from costtogo.rules.policies import UniformPolicy
from costtogo.rules.protocols import Rule

# The features of a log's real-valued states are computed in blocks that fit into the processor's cache.
_BLOCK_ENTRIES = 2**19
_MIN_BLOCK_ROWS = 64


class LinearLearner(Learner):
    def __init__(
        self, method: LinearSettings, problem: BoundProblem, seed: np.random.SeedSequence, state: RunState
    ) -> None:
        self.method = method
        self.problem = problem
        self.keeps_intervals = method.keeps_intervals(problem)
        self.agent = self._make_agent(state, state.declare_rng(seed))
        self._tracker = None
        if method.needs_trace() or method.needs_next_action():
            self._tracker = TrajectoryTracker(
                problem, method.needs_next_action(), state.make_scope("trajectory")
            )
        self._stepped_reader: TransitionReader | None = None

    def _declare_sums(self, state: RunState) -> FloatArray:
        return state.declare_array("sums", LeastSquaresSums.compute_length(self.problem.parameter_count))

    def _make_agent(self, state: RunState, rng_state: RngState) -> Agent:
        self.rule: Rule = self.method.make_rule(self.problem, state.make_scope("rule"), rng_state)
        self.sums = self._declare_sums(state) if self.keeps_intervals else np.zeros(0)
        rule = self.method.attach_sums(self.rule, self.sums, state) if self.keeps_intervals else self.rule
        stride = compute_sample_stride(self.method, self.problem)
        copies = self.method.get_parameter_copies(self.rule)
        return assemble_agent(self.method, self.problem, state, rule, copies, rng_state, self.sums, stride)

    @property
    def step_count(self) -> int:
        return int(self.agent.counters[STEP_COUNT])

    def _check_status(self, status: int) -> None:
        if status == loops.STATUS_DIVERGED:
            name = type(self.method).__name__
            raise DivergenceError(
                f"{name} diverged after {self.step_count:,} steps. {self.method.divergence_hint}"
            )
        if status == loops.STATUS_NOT_FINITE:
            raise InputError("a state or a cost is NaN or infinite")

    def learn(self, chunk: Transitions) -> None:
        self.problem.check_chunk(chunk)
        next_action = None
        if self._tracker:
            linked = self._tracker.link_rows(chunk)
            if linked is None:
                return
            chunk, next_action, is_continued = linked
            if not is_continued:
                self.agent.previous_discount[0] = 0.0
        basis = self.problem.basis
        action = (
            chunk.action
            if self.problem.uses_actions and chunk.action is not None
            else np.zeros(len(chunk), np.int64)
        )
        if next_action is None:
            next_action = action  # the target does not read it
        block_rows = len(chunk)
        if not basis.state_count:
            block_rows = max(_BLOCK_ENTRIES // (basis.active_count * basis.rows_per_state), _MIN_BLOCK_ROWS)
        for start in range(0, len(chunk), block_rows):
            block = slice(start, start + block_rows)
            agent, state, next_state = self._index_states(chunk.state[block], chunk.next_state[block])
            rows = loops.LogRows(
                state=state,
                action=action[block],
                cost=chunk.cost[block],
                next_state=next_state,
                next_action=next_action[block],
                terminated=chunk.terminated[block],
                truncated=chunk.truncated[block],
            )
            self._check_status(compile_for(loops.run_on_log, agent)(agent, rows))

    def _index_states(self, states: Array, next_states: Array) -> tuple[Agent, IntArray, IntArray]:
        """Return an agent whose feature tables hold these states, and their indices in the tables."""
        # A log needs no policy and no indexer. With fixed ones, fewer variants are compiled.
        agent = self.agent._replace(policy=UniformPolicy(1), indexer=DiscreteIndexer())
        basis = self.problem.basis
        second_basis = self.problem.second_basis
        if basis.state_count:
            return agent, states, next_states
        features = basis.make_table(basis.compute_matrix(as_float_matrix(states)))
        next_features = basis.make_table(basis.compute_matrix(as_float_matrix(next_states)))
        eligibility = features
        if second_basis is not basis:
            eligibility = second_basis.make_table(second_basis.compute_matrix(as_float_matrix(states)))
        learner = agent.learner._replace(
            features=features, next_features=next_features, eligibility=eligibility
        )
        indices = np.arange(len(states))
        return agent._replace(learner=learner), indices, indices

    def run_simulator(self, simulator: CompiledSimulator, step_count: int) -> None:
        basis = self.problem.basis
        if basis.state_count or not isinstance(basis.features, Function):
            run_closed_loop = compile_for(loops.run_closed_loop, self.agent, simulator)
            self._check_status(run_closed_loop(self.agent, simulator, step_count))  # type: ignore[arg-type]
            return
        if self._stepped_reader is None:
            self._stepped_reader = make_stepped_reader(simulator)
        self._stepped_reader.feed_learner(self, step_count)

    @cached_property
    def _stepper(self) -> OnlineStepper:
        return OnlineStepper(self.problem, self.agent, self._tracker, self._check_status)

    def make_step_callback(self) -> StepCallback:
        agent = add_trajectory(self.agent, self.method, self.problem)
        return OnlineStepper(self.problem, agent, None, self._check_status).make_step_callback()

    def act(self, state: ArrayLike) -> int:
        return self._stepper.act(state)

    def observe(
        self,
        state: ArrayLike,
        action: ArrayLike | None,
        cost: float,
        next_state: ArrayLike,
        terminated: bool,
        truncated: bool,
    ) -> None:
        self._stepper.observe(state, action, cost, next_state, terminated, truncated)

    def get_sums_history(self) -> SumsHistory:
        """Return the least-squares sums so far."""
        history = self.agent.sums_history
        steps_per_snapshot = int(history.counters[SAMPLES_PER_SNAPSHOT]) * self.agent.sample_stride
        return SumsHistory(self.sums, self.step_count, history.get_snapshots(), steps_per_snapshot)

    def _check_row_order(self) -> None:
        if self._tracker:
            self._tracker.check_row_order(self.step_count)

    def _copy_result_fields(self) -> Estimate:
        return {name: np.array(value)[()] for name, value in self.method.get_result_fields(self.rule).items()}

    def compute_estimate(self, is_final: bool) -> Estimate:
        self._check_row_order()
        theta = self.agent.learner.theta
        if not np.isfinite(theta).all():
            self._check_status(loops.STATUS_DIVERGED)
        average = self.agent.theta_history.compute_tail_mean()
        estimate = self._copy_result_fields() | {"theta": theta.copy() if average is None else average}
        if is_final and self.keeps_intervals:
            estimate |= compute_interval_fields(
                self.get_sums_history(),
                skips_transient=self.method.is_control,
                is_average_cost=self.method.is_average_cost,
            )
        return estimate

    def make_nan_estimate(self, is_final: bool) -> Estimate:
        parameter_count = self.problem.parameter_count
        shapes = {name: np.shape(value) for name, value in self._copy_result_fields().items()}
        shapes["theta"] = (parameter_count,)
        if self.method.is_average_cost:
            shapes["average_cost"] = ()
        if is_final and self.keeps_intervals:
            shapes |= {"centre": (parameter_count,), "deviations": (BATCH_COUNT, parameter_count)}
        return {name: np.full(shape, np.nan) for name, shape in shapes.items()}

    def get_extra_state(self) -> dict[str, Array]:
        return self._tracker.get_extra_state() if self._tracker else {}

    def set_extra_state(self, arrays: Mapping[str, Array]) -> None:
        if self._tracker:
            self._tracker.set_extra_state(arrays)
