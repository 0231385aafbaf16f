"""What a temporal-difference rule receives, and the protocols of the components that it is composed with.

Notation in this package: θ are the parameters, ψ and ψ⁺ the features of a transition's start and end, ζ the
trace, γ the discount, α the step size, ρ the importance ratio, and D = c + γθ'ψ⁺ - θ'ψ the TD error.
"""

from typing import Any, NamedTuple, Protocol

from costtogo._compiler.dispatch import make_generic
from costtogo._compiler.random import RngState
from costtogo._compiler.vectors import DenseVector, Vector
from costtogo._utils.types import FloatArray
from costtogo.features.lookup import FeatureTable
from costtogo.rules.mean_update import MeanTarget


class Transition(NamedTuple):
    """One transition. States are indices into the learner's feature tables."""

    state: int
    action: int
    cost: float
    next_state: int
    next_action: int
    terminated: bool
    truncated: bool
    discount: float  #: γ, or zero if `terminated`
    previous_discount: float  #: γρ of the previous transition, or zero at the start of a trajectory
    step_index: int  #: the number of earlier transitions in this run


class LearnerState(NamedTuple):
    """The parameters and the components of one run."""

    theta: FloatArray
    features: FeatureTable
    next_features: FeatureTable
    eligibility: FeatureTable  #: what enters the trace: `features`, unless the method has second features
    trace: Trace
    target: Target
    preconditioner: Preconditioner
    discount: float
    lam: float
    trajectory_value: FloatArray  #: one number that a rule may carry along a trajectory


class Rule(Protocol):
    """An update rule: a NamedTuple of constants and declared arrays."""

    def update(self, learner: LearnerState, transition: Transition, /) -> float:
        """Change `learner.theta`, and return the TD error, by which the loop detects divergence."""


class Trace(Protocol):
    """An eligibility trace."""

    def accumulate_trace(self, vector: Any, decay: float, weight: float, /) -> Vector:
        """Set the trace to decay·trace + weight·vector, and return it. A dense trace takes dense vectors."""


class Preconditioner(Protocol):
    """A step size, with a diagonal gain that gives each parameter its own rate."""

    def advance_schedule(self, vector: Vector, step_index: int, /) -> float:
        """Account for one more step with these features, and return its step size."""

    def add_with_rates(self, vector: Vector, scale: float, array: FloatArray, /) -> None:
        """Add scale·vector to `array`, each entry multiplied by its rate."""


class Target(Protocol):
    """The choice of the next actions over which ψ⁺ is taken."""

    def evaluate_target(self, learner: LearnerState, transition: Transition, /) -> float:
        """Return θ'ψ⁺."""

    def add_target_features(
        self,
        learner: LearnerState,
        transition: Transition,
        preconditioner: Preconditioner,
        scale: float,
        array: FloatArray,
        /,
    ) -> None:
        """Add scale·ψ⁺ to `array`, at the preconditioner's rates."""

    def get_trace_coefficient(self, learner: LearnerState, transition: Transition, /) -> float:
        """Return the fraction of the trace that the transition's action keeps."""

    def get_target_ratio(self, transition: Transition, /) -> float:
        """Return ρ, which weights the whole transition when state values are learned off-policy."""

    def compute_mean_target(self, feature_tensor: FloatArray, theta: FloatArray, /) -> MeanTarget:
        """Describe the target in Python, for the features [s, a, parameter] of all states."""


class BehaviourPolicy(Protocol):
    """A policy that acts."""

    def sample_action(
        self, features: FeatureTable, state: int, step_index: int, rng_state: RngState, /
    ) -> int:
        """Draw an action."""


class TargetPolicy(BehaviourPolicy, Protocol):
    """A policy over whose actions an expectation can be taken."""

    def compute_probabilities(self, features: FeatureTable, state: int, step_index: int, /) -> DenseVector:
        """Return the probability of each action. A kernel that does not allocate cannot return a bare array."""

    def tabulate_probabilities(self, feature_tensor: FloatArray, /) -> FloatArray:
        """Return the probabilities [s, a] in Python, for the features [s, a, parameter] of all states."""


apply_rule = make_generic(Rule.update)
accumulate_trace = make_generic(Trace.accumulate_trace)
advance_schedule = make_generic(Preconditioner.advance_schedule)
add_with_rates = make_generic(Preconditioner.add_with_rates)
evaluate_target = make_generic(Target.evaluate_target)
add_target_features = make_generic(Target.add_target_features)
get_trace_coefficient = make_generic(Target.get_trace_coefficient)
get_target_ratio = make_generic(Target.get_target_ratio)
sample_action = make_generic(BehaviourPolicy.sample_action)
compute_probabilities = make_generic(TargetPolicy.compute_probabilities)
