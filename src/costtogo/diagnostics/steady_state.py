"""A linear method's features, rule and target, bound to the steady state of a source."""

import copy

import numpy as np

from costtogo._utils.memory import check_memory
from costtogo._utils.types import FloatArray
from costtogo.algorithms.linear.method import LinearMethod
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions, as_float_matrix
from costtogo.diagnostics.distribution import TransitionDistribution
from costtogo.errors import InputError
from costtogo.features.basis import Basis
from costtogo.models.finite import FiniteMDP
from costtogo.models.finite_simulator import FiniteSimulator
from costtogo.rules.least_squares import BatchUpdate
from costtogo.rules.mean_update import DiagnosableRule, MeanTarget, MeanUpdate
from costtogo.runtime.runs import check_algorithm
from costtogo.solvers.linear_systems import to_dense
from costtogo.sources.conversion import SourceLike, collect_log

# How many arrays of each shape a diagnosis holds at its peak.
_FEATURE_TENSOR_COPIES = 4
_SQUARE_MATRIX_COPIES = 20
_TRANSITION_FEATURE_COPIES = 6


def _request_mean_update(method: LinearMethod, problem: BoundProblem) -> MeanUpdate:
    if method.is_batch:
        return BatchUpdate()
    state = RunState()
    rule = method.make_rule(problem, state.make_scope("rule"), state.declare_rng(np.random.SeedSequence(0)))
    if not isinstance(rule, DiagnosableRule):
        raise InputError(
            f"{type(method).__name__} cannot be diagnosed, because its rule {type(rule).__name__} has no method "
            "get_mean_update; add one that returns a costtogo.parts.MeanUpdate"
        )
    update = rule.get_mean_update()
    if not isinstance(update, MeanUpdate):
        raise InputError(
            f"{type(rule).__name__}.get_mean_update returned {update!r}, expected a costtogo.parts.MeanUpdate"
        )
    return update


def _build_feature_tensor(basis: Basis, real_states: FloatArray) -> FloatArray:
    """Return the features [s, a, parameter], with one action for a function of the state alone."""
    state_count = basis.state_count or len(real_states)
    action_count = basis.action_count or 1
    size = basis.parameter_count
    check_memory(
        f"a diagnosis of {size:,} features",
        size * (_FEATURE_TENSOR_COPIES * state_count * action_count + _SQUARE_MATRIX_COPIES * size),
        "use fewer features",
    )
    matrix = basis.compute_matrix(real_states) if basis.matrix is None else basis.matrix
    return to_dense(basis.expand_actions(matrix)).reshape(state_count, action_count, size)


class SteadyState:
    """What the mean update of a method needs from a source, for every θ and λ.

    Attributes:
        mdp: The model, or None for a log.
        source: The model's simulator, or the log.
        update: What the method's rule says about its mean.
        feature_tensor: [s, a, parameter]. For real-valued states, s counts a log's states and then its next states.
        feature_action: [node], the index on the action axis of `feature_tensor`.
        features: [node, parameter], ψ.
        eligibility: [node, feature], ψ or the method's second features.
        importance_ratios: [transition], ρ.
        cost: [transition]. For an average-cost method the mean is subtracted.
    """

    def __init__(self, method: LinearMethod, source: FiniteMDP | SourceLike, merge: bool = True) -> None:
        check_algorithm(method)
        if isinstance(source, FiniteMDP):
            source = source.simulator()
        self.method = method
        self.source = source if isinstance(source, FiniteSimulator) else collect_log(source)
        self.problem = method.bind_problem(self.source.spaces, None)
        self.update = _request_mean_update(method, self.problem)
        self.mdp: FiniteMDP | None = None
        self.parameter_count = self.problem.parameter_count
        real_states = np.empty((0, 0))
        if isinstance(self.source, FiniteSimulator):
            self.mdp = self.source.mdp
            distribution = TransitionDistribution.from_model(self.source.mdp, self.get_behaviour())
        else:
            self.problem.check_chunk(self.source)
            distribution = self._list_rows(self.source)
            if not self.problem.basis.state_count:
                real_states = np.vstack(
                    [as_float_matrix(self.source.state), as_float_matrix(self.source.next_state)]
                )
            elif merge and self.update.transform is None:  # a nonlinear f needs each row's own cost
                distribution = distribution.merge_rows()
        #: Whether a trace with λ = 1 never decays.
        self.has_endless_horizon = method.discount == 1 and not distribution.ends_episode.any()
        if self.has_endless_horizon and method.lam == 1:
            raise InputError(
                "lam is 1, expected less: with discount=1 and no end of an episode, the trace has no mean"
            )
        self.feature_tensor = _build_feature_tensor(self.problem.basis, real_states)
        self._second_tensor = None
        if self.problem.second_basis is not self.problem.basis:
            self._second_tensor = _build_feature_tensor(self.problem.second_basis, real_states)
        self._bind_distribution(distribution)
        self._target_theta = np.zeros(self.parameter_count)  # a target's policy may follow this array
        self._target = method.make_target(self.problem, self._target_theta, RunState())

    def get_behaviour(self) -> FloatArray:
        """Return the probabilities [s, a] with which the method acts in a model."""
        behaviour = self.problem.behaviour
        if not isinstance(behaviour, np.ndarray):
            raise InputError(
                "the behaviour must be fixed for a diagnosis; give probabilities, or EpsilonGreedy(ε, of=result)"
            )
        return behaviour

    def make_endless_simulator(self, mdp: FiniteMDP) -> FiniteSimulator[FiniteMDP]:
        """Return a simulator of this steady state, which has no time limit."""
        return FiniteSimulator(mdp, self.get_behaviour(), limit=None)

    def _list_rows(self, log: Transitions) -> TransitionDistribution:
        action = np.zeros(len(log), int)
        if self.problem.uses_actions and log.action is not None:
            action = log.action
        if self.problem.basis.state_count:
            return TransitionDistribution.from_rows(log, log.state, action, log.next_state)
        rows = np.arange(len(log))
        return TransitionDistribution.from_rows(log, rows, action, len(log) + rows)

    def _bind_distribution(self, distribution: TransitionDistribution) -> None:
        check_memory(
            "the features of all transitions",
            _TRANSITION_FEATURE_COPIES * len(distribution.node) * self.parameter_count,
            "use fewer features, or a shorter log",
        )
        self.distribution = distribution
        self.feature_action = distribution.action
        if not self.method.learns_q_function:
            self.feature_action = np.zeros_like(distribution.action)
        self.features = self.feature_tensor[distribution.state, self.feature_action]
        self.eligibility = self.features
        if self._second_tensor is not None:
            self.eligibility = self._second_tensor[distribution.state, self.feature_action]
        self.gram = self.compute_second_moment(self.features)
        self.importance_ratios = np.ones(len(distribution.node))
        if self.problem.importance_ratios.size:
            node_ratios = self.problem.importance_ratios[distribution.state, distribution.action]
            self.importance_ratios = node_ratios[distribution.node]
        self.cost = distribution.cost
        if self.method.is_average_cost:
            self.cost = distribution.cost - distribution.probability @ distribution.cost

    def compute_second_moment(self, node_values: FloatArray) -> FloatArray:
        """Return E[xx'] for the vector x of each node."""
        return (node_values.T * self.distribution.node_probability) @ node_values

    def compute_value_metric(self) -> FloatArray:
        """Return C, such that θ'Cθ is the mean square of the values. Relative values have their mean removed."""
        if not self.method.is_average_cost:
            return self.gram
        mean_features = self.distribution.node_probability @ self.features
        return self.gram - np.outer(mean_features, mean_features)

    def compute_mean_target(self, theta: FloatArray) -> MeanTarget:
        """Ask the method's target what it does at θ."""
        self._target_theta[:] = theta
        return self._target.compute_mean_target(self.feature_tensor, self._target_theta)

    def sample_rows(self, row_count: int) -> SteadyState:
        """Return a steady state whose nodes are rows: those of the log, or `row_count` drawn from the model."""
        if isinstance(self.source, Transitions):
            log = self.source
        else:
            log = self.make_endless_simulator(self.source.mdp).sample(row_count, rng=0)
        sampled = copy.copy(self)
        sampled._bind_distribution(self._list_rows(log))
        return sampled
