"""Assemble the `Agent` of one run from a method's components."""

import numpy as np

from costtogo._compiler.random import RngState
from costtogo._utils.types import FloatArray
from costtogo.algorithms.linear.intervals import SNAPSHOT_CAPACITY
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.algorithms.linear.settings import LinearSettings
from costtogo.backends.agent import NEVER, Agent, DiscreteIndexer, EncodingIndexer, declare_cursor
from costtogo.backends.scale_guard import Guard, NoGuard, ScaleGuard
from costtogo.backends.snapshots import SnapshotBuffer
from costtogo.core.state import RunState
from costtogo.rules.preconditioners import ScaleFreePreconditioner
from costtogo.rules.protocols import LearnerState, Rule

MIN_SAMPLE_STRIDE = 4
_AVERAGING_SNAPSHOT_CAPACITY = 8

# A run has diverged once a TD error exceeds the largest cost by these factors.
_DIVERGENCE_FACTOR = 1e3  # times the horizon
_UNDISCOUNTED_DIVERGENCE_FACTOR = 1e8
_MATRIX_GAIN_DIVERGENCE_FACTOR = 1e9  # times the above: θ may overshoot while the matrix is nearly singular


def compute_sample_stride(method: LinearSettings, problem: BoundProblem) -> int:
    """A sample for averaging touches every parameter, so sparse features get a longer stride."""
    if not method.is_averaged(problem):
        return MIN_SAMPLE_STRIDE
    return (
        MIN_SAMPLE_STRIDE * problem.parameter_count // problem.second_basis.active_count or MIN_SAMPLE_STRIDE
    )


def _compute_divergence_threshold(method: LinearSettings, problem: BoundProblem) -> float:
    threshold = (
        _DIVERGENCE_FACTOR * method.horizon if method.discount < 1 else _UNDISCOUNTED_DIVERGENCE_FACTOR
    )
    return threshold * _MATRIX_GAIN_DIVERGENCE_FACTOR if method.count_matrices(problem) else threshold


def _bound_initial_values(problem: BoundProblem, theta: FloatArray) -> float:
    """TD errors of the size of the initial values are no sign of divergence."""
    if not theta.any():
        return 0.0
    basis = problem.basis
    matrix = basis.compute_matrix(basis.space.get_example_row()) if basis.matrix is None else basis.matrix
    return float(max(basis.compute_values(abs(theta), abs(matrix)).max(), abs(theta).max()))


def _make_guard(
    method: LinearSettings,
    problem: BoundProblem,
    learner: LearnerState,
    parameter_copies: FloatArray,
    theta_history: SnapshotBuffer,
) -> Guard:
    preconditioner = learner.preconditioner
    if (
        not isinstance(preconditioner, ScaleFreePreconditioner)
        or problem.basis.has_unit_scale
        or method.eligibility is not None
    ):
        return NoGuard()
    return ScaleGuard(
        preconditioner.rates, parameter_copies, theta_history, method.horizon, problem.basis.action_count or 1
    )


def assemble_agent(
    method: LinearSettings,
    problem: BoundProblem,
    state: RunState,
    rule: Rule,
    parameter_copies: FloatArray,
    rng_state: RngState,
    sums: FloatArray,
    sample_stride: int,
) -> Agent:
    """Declare a run's state around its rule. `sums` is empty unless the run keeps intervals."""
    theta = state.declare_array("theta", problem.parameter_count, initial=method.make_initial_theta(problem))
    learner = LearnerState(
        theta=theta,
        features=problem.basis.table,
        next_features=problem.basis.table,
        eligibility=problem.second_basis.table,
        trace=method.make_trace(problem, state.make_scope("trace")),
        target=method.make_target(problem, theta, state.make_scope("target")),
        preconditioner=method.make_preconditioner(problem, state.make_scope("step_size")),
        discount=float(method.discount),
        lam=float(method.lam),
        trajectory_value=state.declare_array("trajectory_value"),
    )
    averaged = theta if method.is_averaged(problem) else theta[:0]
    first_sample_step = sample_stride if len(averaged) or len(sums) else NEVER
    theta_history = SnapshotBuffer.declare_state(
        state.make_scope("theta_history"), averaged, _AVERAGING_SNAPSHOT_CAPACITY, is_summed=True
    )
    agent = Agent(
        learner=learner,
        rule=rule,
        guard=_make_guard(method, problem, learner, parameter_copies, theta_history),
        policy=problem.make_behaviour_policy(theta, state.make_scope("behaviour")),
        rng_state=rng_state,
        theta_history=theta_history,
        sums_history=SnapshotBuffer.declare_state(
            state.make_scope("sums_history"), sums, SNAPSHOT_CAPACITY, is_summed=False
        ),
        sample_stride=sample_stride,
        counters=state.declare_array("counters", 2, np.int64, (0, first_sample_step)),
        divergence_threshold=_compute_divergence_threshold(method, problem),
        max_cost=state.declare_array("max_cost", initial=_bound_initial_values(problem, theta)),
        indexer=DiscreteIndexer(),
        cursor=declare_cursor(state),
        previous_discount=state.declare_array("previous_discount"),
    )
    if problem.spaces.is_interactive and not problem.basis.state_count:
        return _attach_encoder(agent, problem, state)
    return agent


def _attach_encoder(agent: Agent, problem: BoundProblem, state: RunState) -> Agent:
    """Let the agent compute the features of real-valued states as it meets them."""
    if problem.second_basis is not problem.basis:
        raise problem.make_requirement_error(
            "a log, or finitely many states, to use eligibility or auxiliary features"
        )
    encoder, table = problem.basis.declare_encoder(state, state_count=2)
    learner = agent.learner._replace(features=table, next_features=table, eligibility=table)
    return agent._replace(learner=learner, indexer=EncodingIndexer(encoder))


def add_trajectory(agent: Agent, method: LinearSettings, problem: BoundProblem) -> Agent:
    """Return an agent that shares the run's parameters, and follows a trajectory of its own."""
    state = RunState()  # Python steps such trajectories, so no checkpoint holds them
    learner = agent.learner._replace(
        trace=method.make_trace(problem, state), trajectory_value=state.declare_array("trajectory_value")
    )
    agent = agent._replace(
        learner=learner,
        cursor=declare_cursor(state),
        previous_discount=state.declare_array("previous_discount"),
    )
    return agent if problem.basis.state_count else _attach_encoder(agent, problem, state)
