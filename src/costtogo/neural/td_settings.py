"""The settings that the nonlinear TD methods share."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

import equinox as eqx
import jax
import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array, check_integer, check_range
from costtogo._utils.types import FloatArray, IntArray
from costtogo.algorithms.linear.problem import BoundProblem, ProblemSettings
from costtogo.core.state import RunState
from costtogo.features.basis import Basis
from costtogo.neural.networks import Tensor
from costtogo.neural.td_functions import make_default_network
from costtogo.neural.td_results import FunctionAlgorithm
from costtogo.neural.td_rules import DirectionRule, TraceRule, ValueModule
from costtogo.schedules import Step, as_schedule

_DEFAULT_WIDTH = 32
# By default Adam's step size decays like 1/√n, and also linearly to zero over a run of known length.
_ADAM_STEP_SIZE = 0.003
_ADAM_DECAY_STEPS = 10_000


@dataclass(frozen=True, eq=False)
class NonlinearSettings(FunctionAlgorithm):
    """The fields and the overridable methods of `NonlinearMethod`, which documents them."""

    function: Callable[..., Tensor] | None = None
    initial: ArrayLike | None = None
    _: KW_ONLY
    discount: float = 0.99
    lam: float = 0.0
    step: Step = None
    width: int = _DEFAULT_WIDTH
    control: Callable[[FloatArray], ArrayLike] | None = None

    is_control: ClassVar[bool] = False  #: whether it learns the Q-function of the optimal policy
    has_trace: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_range("discount", self.discount, 0, 1)
        object.__setattr__(self, "width", check_integer("width", self.width))
        if check_range("lam", self.lam, 0, 1) and not self.has_trace:
            raise self.make_requirement_error(f"lam=0, since it keeps no trace, but lam is {self.lam}")
        if self.step is not None and as_schedule(self.step).per_visit:
            raise self.make_requirement_error("a step that is not per visit")
        if self.control is not None and not callable(self.control):
            raise self.make_requirement_error(f"a function of the state as control, not {self.control!r}")
        self._check_function()
        if self.initial is not None:
            object.__setattr__(self, "initial", as_finite_array("initial", self.initial).copy())

    def _check_function(self) -> None:
        needs_initial = not isinstance(self.function, eqx.Module | None)
        is_function_valid = self.function is None or callable(self.function)
        if not is_function_valid or needs_initial != (self.initial is not None):
            raise self.make_requirement_error(
                "either function(theta, state) with the initial theta, or an Equinox module alone"
            )
        if self.function is not None and self.width != _DEFAULT_WIDTH:
            raise self.make_requirement_error(
                f"either function or width={self.width}, since width applies only to the default network"
            )

    def get_problem_settings(self) -> ProblemSettings:
        """Return the settings that have to be bound to a source."""
        return ProblemSettings(
            type(self).__name__, self.is_control, self.is_control, reads_only_latest_mask=True
        )

    def make_template(self, basis: Basis) -> ValueModule:
        if self.function is None:
            return make_default_network(basis, self.width, np.random.default_rng(0))
        return self.function if self.initial is None else jax.tree_util.Partial(self.function, self.initial)

    def make_rule(self, problem: BoundProblem, parameter_count: int, state: RunState) -> DirectionRule:
        """Declare the state of one run's rule."""
        return TraceRule.declare_state(state, parameter_count, self.discount * self.lam)

    def compute_step_sizes(self, step_indices: IntArray, step_count: int | None) -> FloatArray:
        """Return the step size at each index, in a run of `step_count` steps."""
        if self.step is not None:
            schedule = as_schedule(self.step)
            return schedule.initial / (1 + step_indices / schedule.horizon) ** schedule.exponent
        remaining_fraction = 1 - step_indices / (step_count or np.inf)
        return _ADAM_STEP_SIZE / np.sqrt(1 + step_indices / _ADAM_DECAY_STEPS) * remaining_fraction
