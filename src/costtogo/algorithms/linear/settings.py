"""The settings that linear methods share, and the components that they choose by default."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from costtogo._compiler.random import RngState
from costtogo._utils.arguments import as_finite_array, check_range
from costtogo._utils.types import FloatArray
from costtogo.algorithms.linear.problem import BoundProblem, ProblemSettings
from costtogo.algorithms.linear.result import ValueAlgorithm
from costtogo.core.protocols import Estimate
from costtogo.core.state import RunState
from costtogo.errors import InputError
from costtogo.features.maps import FeaturesLike
from costtogo.rules.least_squares import RuleWithSums
from costtogo.rules.preconditioners import (
    CompiledSchedule,
    PerVisitPreconditioner,
    ScalarPreconditioner,
    ScaleFreePreconditioner,
)
from costtogo.rules.protocols import Preconditioner, Rule, Target, Trace
from costtogo.rules.semi_gradient import SemiGradientRule
from costtogo.rules.targets import SampledTarget
from costtogo.rules.traces import DenseTrace, NoTrace, SparseTrace
from costtogo.schedules import Schedule, Step, as_schedule

_UNDISCOUNTED_HORIZON = 100.0  # steps; a guess, since the length of an episode is not known in advance
_MAX_TRACE_DECAY = 0.99
# Up to these numbers of parameters, the sums for intervals cost about as much as the rest of a step.
_MAX_INTERVAL_PARAMETERS = 16
_MAX_ONE_HOT_INTERVAL_PARAMETERS = 128


@dataclass(frozen=True, eq=False)
class LinearSettings(ValueAlgorithm):
    """The fields and the overridable methods of `LinearMethod`, which documents them."""

    features: FeaturesLike = None
    _: KW_ONLY
    discount: float
    lam: float = 0.0
    step: Step = None
    average: bool | None = None
    intervals: bool | None = None
    initial: ArrayLike = 0.0
    eligibility: FeaturesLike = None

    learns_q_function: ClassVar[bool] = False
    is_control: ClassVar[bool] = False
    is_average_cost: ClassVar[bool] = False  #: whether the mean cost is subtracted from each cost
    is_batch: ClassVar[bool] = False  #: whether θ is solved for from sums, and no rule changes it
    has_intervals: ClassVar[bool] = True  #: whether the limit solves E[ζD] = 0, on which `interval` relies
    unsupported_settings: ClassVar[tuple[str, ...]] = ()
    divergence_hint: ClassVar[str] = (
        "Try a smaller step or the default one. Off-policy TD can diverge at any step; LSTD and TDC do not"
    )

    def __post_init__(self) -> None:
        check_range("discount", self.discount, 0, 1)
        check_range("lam", self.lam, 0, 1)
        as_finite_array("initial", self.initial)
        if self.step is not None:
            as_schedule(self.step)
        for name in self.unsupported_settings:
            if not np.array_equal(getattr(self, name), getattr(type(self), name)):
                raise InputError(f"{type(self).__name__} has no use for the setting {name!r}")
        if self.intervals and not self.has_intervals:
            raise InputError(f"{type(self).__name__} has no intervals, so intervals=True cannot be used")

    @property
    def horizon(self) -> float:
        """The effective horizon 1 / (1 - discount), in steps."""
        return 1 / (1 - self.discount) if self.discount < 1 else _UNDISCOUNTED_HORIZON

    def get_problem_settings(self) -> ProblemSettings:
        """Return the settings that have to be bound to a source."""
        return ProblemSettings(
            method_name=type(self).__name__,
            learns_q_function=self.learns_q_function,
            is_control=self.is_control,
            features=self.features,
            eligibility=self.eligibility,
            reads_only_latest_mask=not self.lam
            or self.needs_next_action(),  # a trace coefficient reads the previous
        )

    def make_initial_theta(self, problem: BoundProblem) -> FloatArray:
        """Expand the setting `initial` to one number per parameter."""
        initial = np.asarray(self.initial, float)
        if initial.size not in (1, problem.parameter_count):
            raise InputError(
                f"initial must be one number or {problem.parameter_count}, but has shape {initial.shape}"
            )
        return np.full(problem.parameter_count, initial.ravel())

    def count_matrices(self, problem: BoundProblem) -> int:
        """Return the number of d × d matrices that a run needs, apart from those for intervals."""
        return 0

    def make_default_schedule(self, problem: BoundProblem) -> Schedule:
        """Return the schedule for `step=None`.

        Correlated samples bias an estimate in proportion to the step size, which averaging cannot undo, so it
        decays. `python -m benchmarks.default_step` compares it with the best constant step size.
        """
        trace_factor = (
            1 - min(self.discount * self.lam, _MAX_TRACE_DECAY)
        ) ** 0.5  # one over √(trace length)
        if problem.basis.is_one_hot:
            return Schedule(trace_factor, 0.75, self.horizon / 2, per_visit=True)
        return Schedule(0.4 * trace_factor, 1.0, 1500 * self.horizon * trace_factor)

    def has_default_step(self) -> bool:
        """Return whether the step size follows `make_default_schedule`, with a rate for each feature."""
        return self.step is None

    def get_schedule(self, problem: BoundProblem) -> Schedule:
        """Return the schedule that the preconditioner follows."""
        return self.make_default_schedule(problem) if self.step is None else as_schedule(self.step)

    def is_averaged(self, problem: BoundProblem) -> bool:
        """Return whether the result is the Polyak average of θ."""
        return self.step is None if self.average is None else self.average

    def keeps_intervals(self, problem: BoundProblem) -> bool:
        """Return whether a run keeps the sums that `interval` needs."""
        if self.intervals is not None:
            return self.intervals
        is_diagonal = problem.basis.is_one_hot and not self.lam
        max_parameter_count = _MAX_ONE_HOT_INTERVAL_PARAMETERS if is_diagonal else _MAX_INTERVAL_PARAMETERS
        return (
            self.has_intervals
            and problem.parameter_count <= max_parameter_count
            and self.is_averaged(problem)
        )

    def make_rule(self, problem: BoundProblem, state: RunState, rng_state: RngState) -> Rule:
        """Make the update rule of one run. Override this to add a method.

        Args:
            problem: The sizes of the features and of the source.
            state: Declares the arrays that the rule changes.
            rng_state: The run's random generator, for `draw_uniform`.

        Returns:
            A NamedTuple with the method `update(self, learner, transition)`.
        """
        return SemiGradientRule()

    def get_result_fields(self, rule: Rule) -> Estimate:
        """Read more fields for the result from a run's rule.

        Args:
            rule: What `make_rule` returned.

        Returns:
            Numbers or arrays by name. They appear in `result.extras`.
        """
        return {}

    def get_parameter_copies(self, rule: Rule) -> FloatArray:
        """Return, as rows, the rule's other arrays that have an entry for each parameter and change at its rate."""
        return np.zeros((0, 0))

    def attach_sums(self, rule: Rule, sums: FloatArray, state: RunState) -> Rule:
        """Wrap the rule so that it also keeps the sums for intervals."""
        return RuleWithSums(rule, sums)

    def make_target(self, problem: BoundProblem, theta: FloatArray, state: RunState) -> Target:
        """Make the component that evaluates the next state."""
        return SampledTarget(problem.importance_ratios)

    def make_preconditioner(self, problem: BoundProblem, state: RunState) -> Preconditioner:
        """Make the component that supplies the step size."""
        schedule = self.get_schedule(problem)
        if schedule.per_visit:
            return PerVisitPreconditioner.declare_state(state, schedule, problem.parameter_count)
        if self.has_default_step():
            return ScaleFreePreconditioner.declare_state(
                state, schedule, problem.parameter_count, problem.second_basis.has_unit_scale
            )
        return ScalarPreconditioner(CompiledSchedule.from_schedule(schedule))

    def needs_trace(self) -> bool:
        """Return whether an update depends on the earlier transitions of its trajectory."""
        return bool(self.lam)

    def needs_next_action(self) -> bool:
        """Return whether the target is the value of the next action that was taken."""
        return False

    def make_trace(self, problem: BoundProblem, state: RunState) -> Trace:
        """Make the eligibility trace of one trajectory."""
        if not self.needs_trace():
            return NoTrace()
        trace_class = SparseTrace if problem.second_basis.is_sparse else DenseTrace
        return trace_class.declare_state(state, problem.parameter_count)
