"""The base classes of the linear methods."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from costtogo._utils.memory import check_memory
from costtogo._utils.types import FloatArray
from costtogo.algorithms.linear.intervals import SNAPSHOT_CAPACITY
from costtogo.algorithms.linear.learner import LinearLearner
from costtogo.algorithms.linear.problem import BoundProblem, ProblemSettings
from costtogo.algorithms.linear.result import ValueResult
from costtogo.algorithms.linear.settings import LinearSettings
from costtogo.core.protocols import Learner, LearnerFactory, Source
from costtogo.core.schema import declare_record
from costtogo.core.spaces import Spaces
from costtogo.core.state import RunState
from costtogo.core.transitions import as_float_matrix
from costtogo.core.value_function import PolicyLike
from costtogo.features.maps import Features, Function
from costtogo.rules.protocols import Target
from costtogo.rules.targets import GreedyTarget
from costtogo.schedules import Schedule
from costtogo.sources.logs import LogSource

_ASSUMED_STEP_COUNT = 10**6  # for the default schedule of a run of unknown length


@declare_record(
    "LinearMethod", "features", "discount", "lam", "step", "average", "intervals", "initial", "eligibility"
)
class LinearMethod(LinearSettings):
    """The settings of all methods with linear features.

    θ are the parameters, ψ and ψ⁺ the features of a state and of the next, ζ the trace, γ the discount, α the
    step size, and D = c + γθ'ψ⁺ - θ'ψ the TD error.

    Args:
        features: An array, a feature map or a function. By default a table or, for real-valued states, the
            states themselves.
        discount: γ, from 0 to 1.
        lam: λ, the decay of the trace, from 0 to 1.
        step: A number or a schedule. By default a decaying step size that suits the features' units.
        average: Whether to report the mean of the last three quarters of the iterates (Polyak averaging). By
            default, with the default step.
        intervals: Whether to keep the sums that `interval` needs. By default, with averaging if they are cheap.
        initial: θ at the start: one number, or one for each parameter.
        eligibility: Features that enter the trace in place of ψ, which gives a Galerkin relaxation.
    """

    def bind_problem(self, spaces: Spaces, step_count: int | None) -> BoundProblem:
        """Check the settings against a source's spaces."""
        problem = BoundProblem(self.get_problem_settings(), spaces, step_count)
        matrix_count = self.count_matrices(problem)
        if self.keeps_intervals(problem):
            matrix_count += 3 * SNAPSHOT_CAPACITY  # the snapshots, a copy of them, and their differences
        check_memory(
            f"{type(self).__name__} with {problem.parameter_count:,} features",
            matrix_count * problem.parameter_count**2,
            "use fewer features, or TD or QLearning without intervals",
        )
        return problem

    def make_learner(self, problem: BoundProblem, seed: np.random.SeedSequence, state: RunState) -> Learner:
        """Start one run."""
        return LinearLearner(self, problem, seed, state)

    def prepare_learners(self, spaces: Spaces, step_count: int | None) -> LearnerFactory[ValueResult]:
        problem = self.bind_problem(spaces, step_count)
        make_result = partial(ValueResult._from_estimates, spaces=problem.spaces, basis=problem.basis)
        return LearnerFactory(partial(self.make_learner, problem), make_result)

    def is_resumable(self, source: Source) -> bool:
        is_stepped_by_python = source.spaces.is_interactive and not source.spaces.state.cardinality
        return not (
            is_stepped_by_python and callable(self.features) and not isinstance(self.features, Features)
        )

    def evaluate_functions(self, source: Source) -> object:
        problem = self.bind_problem(source.spaces, None)
        settings = problem.settings
        policies = [settings.policy, settings.behaviour]
        outputs = [problem.as_probabilities(policy) for policy in policies if callable(policy)]
        for basis in (problem.basis, problem.second_basis):
            if not isinstance(basis.features, Function):
                continue
            if basis.matrix is not None:
                outputs.append(basis.matrix)
            elif isinstance(source, LogSource):
                outputs.append(basis.compute_matrix(as_float_matrix(source.sample_states)))
        return outputs


@declare_record("Prediction", "policy", "behaviour")
@dataclass(frozen=True, eq=False, kw_only=True)
class Prediction(LinearMethod):
    """The settings of the methods that learn the value of each state.

    Args:
        policy: The probabilities [s, a] to evaluate, by importance sampling. By default, the behaviour.
        behaviour: The probabilities [s, a] behind a log, or with which to act in a simulator that has no policy.
    """

    policy: PolicyLike = None
    behaviour: PolicyLike = None

    def get_problem_settings(self) -> ProblemSettings:
        return super().get_problem_settings()._replace(policy=self.policy, behaviour=self.behaviour)


@declare_record("Control")
class Control(LinearMethod):
    """The settings of the methods that learn the Q-function of the optimal policy."""

    learns_q_function = True
    is_control = True
    divergence_hint = (
        "Try a smaller step or the default one. With features Q-learning can diverge at any step; "
        "try GQ or LSPI"
    )

    def make_target(self, problem: BoundProblem, theta: FloatArray, state: RunState) -> Target:
        return GreedyTarget(problem.action_mask)

    def is_averaged(self, problem: BoundProblem) -> bool:
        if self.average is not None:
            return self.average
        return self.step is None and not (problem.basis.is_one_hot or problem.is_closed_loop)

    def make_default_schedule(self, problem: BoundProblem) -> Schedule:
        schedule = super().make_default_schedule(problem)
        if problem.basis.is_one_hot and not self.is_averaged(problem):
            return Schedule(schedule.initial, 1.0, 2 * self.horizon, per_visit=True)
        if problem.is_closed_loop:  # the behaviour keeps changing, so the step size stays large for longer
            # A step on dense features changes the policy in every state, so it has to be smaller.
            factor = 1.5 if problem.basis.is_sparse else 0.375
            return Schedule(factor * schedule.initial, 1.0, (problem.step_count or _ASSUMED_STEP_COUNT) / 4)
        return schedule
