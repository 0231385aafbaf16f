"""Step sizes, and the rates at which individual parameters change."""

import math
from typing import NamedTuple

from costtogo._compiler.dispatch import inline
from costtogo._compiler.vectors import Vector, as_unsigned_index, get_entry
from costtogo._utils.types import FloatArray
from costtogo.core.state import RunState
from costtogo.rules.operations import add_scaled
from costtogo.schedules import Schedule

_MIN_SQUARE = 1e-200  # a smaller feature counts as zero, since its rate would overflow in a product
_MIN_SQUARED_NORM = 1e-300  # prevents a division by zero while all features have been zero


class CompiledSchedule(NamedTuple):
    """The step size initial / (1 + n·rate)^exponent."""

    initial: float
    rate: float
    exponent: float

    @classmethod
    def from_schedule(cls, schedule: Schedule) -> CompiledSchedule:
        return cls(float(schedule.initial), 1 / schedule.horizon, float(schedule.exponent))


@inline
def compute_step_size(schedule: CompiledSchedule, update_count: float) -> float:
    """The common exponents are special cases, since a general power costs more than a whole tabular step."""
    if schedule.exponent == 0:
        return schedule.initial
    base = 1 + update_count * schedule.rate
    if schedule.exponent == 1:
        return schedule.initial / base
    if schedule.exponent == 0.5:
        return schedule.initial / math.sqrt(base)
    if schedule.exponent == 0.75:
        return schedule.initial / math.sqrt(base * math.sqrt(base))
    return schedule.initial * base**-schedule.exponent


@inline
def _add_elementwise(rates: FloatArray, vector: Vector, scale: float, array: FloatArray) -> None:
    for number in range(vector.size):
        index, value = get_entry(vector, number)
        array[as_unsigned_index(index)] += scale * rates[as_unsigned_index(index)] * value


class ScalarPreconditioner(NamedTuple):
    """One step size for all parameters."""

    schedule: CompiledSchedule

    def advance_schedule(self, vector: Vector, step_index: int) -> float:
        return compute_step_size(self.schedule, step_index)

    def add_with_rates(self, vector: Vector, scale: float, array: FloatArray) -> None:
        add_scaled(vector, scale, array)


IDENTITY_PRECONDITIONER = ScalarPreconditioner(CompiledSchedule(1.0, 0.0, 0.0))


class PerVisitPreconditioner(NamedTuple):
    """Each parameter follows the schedule by the sum of its feature's squares."""

    schedule: CompiledSchedule
    visits: FloatArray
    rates: FloatArray

    @classmethod
    def declare_state(
        cls, state: RunState, schedule: Schedule, parameter_count: int
    ) -> PerVisitPreconditioner:
        return cls(
            CompiledSchedule.from_schedule(schedule),
            visits=state.declare_array("visits", parameter_count),
            rates=state.declare_array("rates", parameter_count, initial=schedule.initial),
        )

    def advance_schedule(self, vector: Vector, step_index: int) -> float:
        for number in range(vector.size):
            position, value = get_entry(vector, number)
            index = as_unsigned_index(position)
            self.rates[index] = compute_step_size(self.schedule, self.visits[index])
            self.visits[index] += value * value
        return 1.0

    def add_with_rates(self, vector: Vector, scale: float, array: FloatArray) -> None:
        _add_elementwise(self.rates, vector, scale, array)


class ScaleFreePreconditioner(NamedTuple):
    """Scales each feature by its largest magnitude so far, and the step by the mean squared norm of a vector."""

    schedule: CompiledSchedule
    rates: FloatArray  # one over each feature's largest square; zero until the feature occurs
    mean_squared_norm: FloatArray

    @classmethod
    def declare_state(
        cls, state: RunState, schedule: Schedule, parameter_count: int, has_unit_scale: bool
    ) -> ScaleFreePreconditioner:
        return cls(
            CompiledSchedule.from_schedule(schedule),
            rates=state.declare_array("rates", parameter_count, initial=1.0 if has_unit_scale else 0.0),
            mean_squared_norm=state.declare_array("mean_squared_norm"),
        )

    def advance_schedule(self, vector: Vector, step_index: int) -> float:
        squared_norm = 0.0
        for number in range(vector.size):
            index, value = get_entry(vector, number)
            rate = self.rates[as_unsigned_index(index)]
            square = value * value * rate
            if square > 1 or (rate == 0 and value * value > _MIN_SQUARE):
                self.rates[as_unsigned_index(index)] = 1 / (value * value)
                square = 1.0
            squared_norm += square
        self.mean_squared_norm[0] += (squared_norm - self.mean_squared_norm[0]) / (step_index + 1)
        step_size = compute_step_size(self.schedule, step_index)
        # This bound prevents overshoot on a long vector. It reweights samples, but only until the step has decayed.
        overshoot_bound = squared_norm * step_size / self.schedule.initial / 2
        return step_size / max(self.mean_squared_norm[0], overshoot_bound, _MIN_SQUARED_NORM)

    def add_with_rates(self, vector: Vector, scale: float, array: FloatArray) -> None:
        _add_elementwise(self.rates, vector, scale, array)
