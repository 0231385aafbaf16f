"""How rules and targets describe their mean behaviour, which `diagnose` and `MeanField` analyse.

The mean is over the steady state of a source. A *node* is a state with its action, and arrays have a row for each
node or for each transition between nodes. A is the derivative in θ of the *residual* E[ρ·f(D)·v].
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np

from costtogo._utils.types import FloatArray, IntArray
from costtogo.schedules import Schedule


class MeanTarget(NamedTuple):
    """What a target does at one θ. Both arrays are [s, a], or can be broadcast to that."""

    probabilities: FloatArray | None  #: of the next action; None for the action that is taken next
    trace_coefficients: FloatArray
    is_greedy: bool = False


class MeanTerms(Protocol):
    """The terms of an update in the steady state, for one `MeanTarget`."""

    lam: float
    node: IntArray  #: [transition], where it starts
    slopes: FloatArray  #: [transition, parameter], γψ⁺ - ψ
    eligibility: FloatArray  #: [node, feature], ψ or the method's second features
    gram: FloatArray  #: E[ψψ']

    def compute_second_moment(self, node_values: FloatArray, /) -> FloatArray:
        """Return E[xx'] for the vector x of each node."""

    def compute_follow_on_traces(self) -> FloatArray:
        """Return the mean of F ← 1 + γρ⁻F at each node."""

    def average_by_state(self, transition_values: FloatArray, /) -> FloatArray:
        """Return, for each node, the conditional mean of the values given its state."""

    def regress_on_eligibility(self, transition_values: FloatArray, /) -> FloatArray:
        """Return, for each node, the least-squares prediction of the values from `eligibility`."""


class JointDynamics(NamedTuple):
    """The mean update of θ and a rule's auxiliary vector ω, stacked: residual_gain·residual + auxiliary_gain·ω."""

    residual_gain: FloatArray
    auxiliary_gain: FloatArray


@dataclass(frozen=True, kw_only=True)
class MeanUpdate:
    """Describes a rule of the form θ ← θ + αρ·f(D)·v. A rule's method `get_mean_update` returns one.

    With no arguments it is TD(λ). The built-in rules that have another form subclass it.

    Args:
        transform: f, which maps an array of TD errors to an array of the same shape, entry by entry. By
            default f(D) = D.
        direction: Maps the arrays ψ and γψ⁺, which have a row for each transition, to the array v. By default
            v is the trace ζ.
    """

    transform: Callable[[FloatArray], FloatArray] | None = None
    direction: Callable[[FloatArray, FloatArray], FloatArray] | None = None

    is_least_squares: ClassVar[bool] = False  #: whether θ follows the root of the sample mean of the residual
    has_markov_trace: ClassVar[bool] = True  #: whether what enters the trace is a function of the node
    step_fraction: ClassVar[float] = 1.0  #: of each update, which reaches θ
    instability_hint: ClassVar[str] = ""  #: the remedy, if a setting of the rule can make it stable

    def compute_trace_inputs(self, terms: MeanTerms) -> FloatArray:
        """Return the mean of what enters the trace at each node."""
        return terms.eligibility

    def compute_gain(self, terms: MeanTerms, A: FloatArray) -> FloatArray:
        """Return G, such that θ moves along G·residual once the rule's other estimates have converged."""
        return np.eye(len(A))

    def build_dynamics(self, terms: MeanTerms, A: FloatArray) -> JointDynamics:
        """Return the mean update of θ together with the estimates that change at a comparable rate."""
        return JointDynamics(self.compute_gain(terms, A), np.zeros((len(A), 0)))

    def compute_estimation_noise(
        self, terms: MeanTerms, directions: FloatArray, td_errors: FloatArray
    ) -> FloatArray | None:
        """Return what each transition adds to later updates through a running mean inside the rule, if any."""
        return None

    def get_schedule(self) -> Schedule | None:
        """Return the schedule, if the rule has its own in place of the preconditioner's."""
        return None

    def compute_step_divisor(self, terms: MeanTerms) -> float:
        """Return the number by which the rule normalises its step size in the long run."""
        return 1.0

    def get_step_size_ratio(self) -> float:
        """Return the step size of the auxiliary vector divided by that of θ, or 1 if there is none."""
        return 1.0


@runtime_checkable
class DiagnosableRule(Protocol):
    """A rule that can be diagnosed."""

    def get_mean_update(self) -> MeanUpdate:
        """Describe what `update` does. This runs in Python, and is not compiled."""
