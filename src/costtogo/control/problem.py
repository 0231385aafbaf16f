"""What a design starts from: the model, the cost, the limits, and plants drawn from the model's uncertainty."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.control.frequency_response import DelaySystem
from costtogo.control.linear import InputLimits
from costtogo.control.loops import ClosedLoop, FrequencyGrid, PlantResponses, compute_plant_responses
from costtogo.control.lqg import MIN_SENSOR_NOISE, GainPath, build_plain_observer
from costtogo.control.plant import LinearPlant
from costtogo.control.regulator import RegulatorProblem
from costtogo.control.task import StepTask
from costtogo.control.tuning import TuningProblem
from costtogo.identification.model import PlantModel
from costtogo.identification.uncertainty import UncertainPlant

_MAX_DRAW_COUNT = 60  # estimates a fraction of 10% within 4%
_MIN_DRAW_COUNT = 10
_FULL_DRAW_STATE_COUNT = 40  # beyond this the count falls as fast as the work of a draw grows
_DEAD_TIME_TOLERANCE = 0.03  # relative; a loop that cannot survive this relies on exact cancellation
_HOLD_DELAY = 0.5  # samples by which a held input lags one that moved between the samples of the log
_MIN_VARIED_DEAD_TIME = 5  # samples; the model's uncertainty covers the error of a shorter one


def draw_plants(
    uncertain_plant: UncertainPlant, input_count: int, rng: np.random.Generator
) -> list[LinearPlant]:
    """Plants that fit the log; fewer of them if they are large."""
    pair_count = (
        _MAX_DRAW_COUNT / 2 * min(_FULL_DRAW_STATE_COUNT / uncertain_plant.nominal.state_count, 1) ** 2
    )
    samples = uncertain_plant.sample(max(2 * round(pair_count), _MIN_DRAW_COUNT), rng)
    return [LinearPlant.from_state_space(sample, input_count) for sample in samples]


@dataclass(frozen=True, eq=False)
class DesignProblem:
    """Everything but `limits` is in the model's scaled units."""

    model: PlantModel
    plant: LinearPlant
    weights: FloatArray  #: of (y, u)
    operating_point: FloatArray  #: (y, u)
    limits: InputLimits
    max_sensitivity: float
    rng: np.random.Generator
    grid_refinement: int = 1

    @cached_property
    def grid(self) -> FrequencyGrid:
        return FrequencyGrid.from_plant(self.plant, self.model.summary.row_count, self.grid_refinement)

    @cached_property
    def nominal(self) -> PlantResponses:
        return compute_plant_responses([self.plant], self.grid, has_noise=True)

    def draw_responses(self, uncertain_plant: UncertainPlant, has_noise: bool = False) -> PlantResponses:
        return compute_plant_responses(
            draw_plants(uncertain_plant, self.plant.input_count, self.rng), self.grid, has_noise
        )

    @cached_property
    def drawn(self) -> PlantResponses:
        """Plants drawn from the model's uncertainty."""
        return self.draw_responses(self.model.plant, has_noise=True)

    def close_loop(self, law: DelaySystem) -> ClosedLoop:
        """The loop on the model."""
        return ClosedLoop(law, self.nominal, self.grid)

    @cached_property
    def gains(self) -> GainPath:
        """The certainty-equivalent gains."""
        regulator = RegulatorProblem(self.plant, self.weights)
        return GainPath(
            lambda factor: regulator.build_feedback(regulator.solve(regulator.build_cost(factor))[0])
        )

    @cached_property
    def task(self) -> StepTask:
        """Its steps have the sizes that the log shows."""
        summary = self.model.summary
        output_std = summary.output_std / self.model.scaling.output_scale
        input_std = summary.input_std / self.model.scaling.input_scale
        sensor_noise = np.hypot(summary.sensor_noise / self.model.scaling.output_scale, MIN_SENSOR_NOISE)
        task = StepTask.from_log(self.plant, self.weights, output_std, input_std, sensor_noise)
        observer = build_plain_observer(self.plant, self.weights)
        optimal_law = observer.build_law(self.gains.interpolate_feedback(0), self.plant.E)
        return task.with_response_time(self.close_loop(optimal_law))

    def _list_delay_errors(self) -> list[float]:
        """Changes of the dead time, in samples, that the log cannot rule out and the loop must tolerate."""
        errors: list[float] = []
        if math.isinf(self.max_sensitivity):
            return errors
        if self.plant.common_dead_time >= _MIN_VARIED_DEAD_TIME:
            change = math.ceil(_DEAD_TIME_TOLERANCE * self.plant.common_dead_time)
            errors += [-change, change]
        elif self.model.summary.has_smooth_input:
            errors.append(_HOLD_DELAY)
        return errors

    def _vary_dead_time(self) -> PlantResponses:
        """A copy of the model for each error of its dead time."""
        shifts = np.exp(-1j * np.outer(self._list_delay_errors(), self.grid.frequencies))
        copies = self.nominal.select_plants(np.zeros(len(shifts), int))
        return copies._replace(to_input=copies.to_input * shifts[..., None, None])

    @cached_property
    def _tuning_plants(self) -> PlantResponses:
        return self.drawn.concatenate(self.draw_responses(self.model.validation_plant))

    def build_tuning_problem(self, compute_cost: Callable[[ClosedLoop], float]) -> TuningProblem:
        return TuningProblem(
            self.grid,
            self.nominal,
            self._vary_dead_time(),
            self._tuning_plants,
            compute_cost,
            self.max_sensitivity,
        )
