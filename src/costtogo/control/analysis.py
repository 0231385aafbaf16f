"""What a control law does on the model: margins, poles, costs and step responses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import ComplexArray, FloatArray
from costtogo.control.frequency_response import DelaySystem
from costtogo.control.linear import MAX_TRANSFER_DECAY, Controller
from costtogo.control.loops import ClosedLoop, FrequencyGrid, compute_plant_responses
from costtogo.control.margins import Margins, compute_margins
from costtogo.control.problem import DesignProblem, draw_plants
from costtogo.control.realization import build_controller, compute_closed_loop_poles
from costtogo.control.simulation import SETTLING_BAND, LoopSimulator, Response, count_settling_samples

_HIDDEN_PEAK_FACTOR = 1.01  # more than a smooth peak gains on the finer grid
_GRID_REFINEMENT = 4  # for reported figures
_TRANSFER_TIME_FRACTION = 0.04  # of the response time; a longer transfer would hold back the first response
_BAND_QUANTILES = (0.05, 0.95)


class SetPointResponse(NamedTuple):
    """The response of an output to a step in its set point, on the model and without input limits."""

    output: str
    settling_time: (
        float  #: until it stays within 5% of its final value; in seconds if `dt` is known, else samples
    )
    overshoot: float  #: as a fraction of the final value
    steady_state_error: float  #: as a fraction of the step


class LoadResponse(NamedTuple):
    """The response to a step in the load on an input, at the output that it moves most."""

    input: str
    size: float  #: of the step, in the input's unit
    output: str
    peak_error: float  #: in the output's unit
    recovery_time: float  #: until the error stays within 5% of its peak of the final value
    steady_state_error: float  #: in the output's unit


@dataclass(frozen=True, eq=False)
class LoopAnalysis:
    problem: DesignProblem
    law: DelaySystem
    has_integral: bool
    state_names: Sequence[str] = ()

    @cached_property
    def controller(self) -> Controller:
        problem = self.problem
        decay = MAX_TRANSFER_DECAY
        if self.has_integral:  # the offset is then only the response to the set point
            decay = float(np.clip(1 - 1 / (_TRANSFER_TIME_FRACTION * problem.task.response_time), 0, decay))
        return build_controller(
            self.law, problem.model, problem.operating_point, problem.limits, decay, self.state_names
        )

    @cached_property
    def loop(self) -> ClosedLoop:
        plant = self.problem.plant
        grid = FrequencyGrid.from_plant(
            plant, self.problem.model.summary.row_count, _GRID_REFINEMENT * self.problem.grid_refinement
        )
        return ClosedLoop(self.law, compute_plant_responses([plant], grid, has_noise=True), grid)

    @property
    def is_stable(self) -> bool:
        return bool(self.loop.is_stable[0])

    @property
    def peak_sensitivity(self) -> float:
        return float(self.loop.peak_sensitivity[0])

    @property
    def has_hidden_peak(self) -> bool:
        """Whether Ms exceeds its limit at a resonance between the frequencies that the tuning saw."""
        seen_peak = self.problem.close_loop(self.law).peak_sensitivity[0]
        limit = max(self.problem.max_sensitivity, _HIDDEN_PEAK_FACTOR * seen_peak)
        return not self.is_stable or self.peak_sensitivity > limit

    @cached_property
    def margins(self) -> list[Margins]:
        return compute_margins(self.loop)

    @cached_property
    def poles(self) -> ComplexArray:
        return compute_closed_loop_poles(self.problem.plant, self.law)

    @property
    def noise_cost(self) -> float:
        return float(self.loop.compute_noise_costs(self.problem.weights)[0]) if self.is_stable else np.inf

    @property
    def task_cost(self) -> float:
        """Of the set-point steps, load steps and noise. A steady-state error costs infinitely much."""
        return self.problem.task.compute_cost(self.loop) if self.is_stable and self.has_integral else np.inf

    @property
    def sample_time(self) -> float:
        return self.problem.model.dt or 1.0

    @property
    def steps(self) -> tuple[FloatArray, FloatArray]:
        """Set points and loads as [run, signal]: first a step in each set point, then one in each load."""
        task = self.problem.task
        scaling = self.problem.model.scaling
        sizes = np.r_[task.set_point_sizes * scaling.output_scale, np.diag(task.loads) * scaling.input_scale]
        set_points, loads = np.hsplit(np.diag(sizes), [len(task.set_point_sizes)])
        return set_points, loads

    def simulate_steps(
        self,
        sample_count: int | None = None,
        has_limits: bool = False,
        precision: type[np.floating] = np.float64,
    ) -> Response:
        simulator = LoopSimulator(
            self.controller, [self.problem.plant], self.problem.model.scaling, has_limits, precision
        )
        return simulator.simulate(*self.steps, sample_count)

    @cached_property
    def response(self) -> Response:
        """To `steps`, without input limits, until it is steady."""
        return self.simulate_steps()

    def compute_response_band(self, run: int, sample_count: int, has_limits: bool = False) -> FloatArray:
        """[(5%, 95%), sample, output]: quantiles of a run of `steps` over plants drawn from the validation model."""
        model = self.problem.model
        plants = draw_plants(model.validation_plant, len(model.names.inputs), np.random.default_rng(0))
        simulator = LoopSimulator(self.controller, plants, model.scaling, has_limits)
        set_points, loads = (np.tile(step[run], (len(plants), 1)) for step in self.steps)
        return np.quantile(simulator.simulate(set_points, loads, sample_count).y, _BAND_QUANTILES, axis=1)

    @cached_property
    def set_point_responses(self) -> list[SetPointResponse]:
        """One for each output that follows its set point. Some do not if there are fewer inputs."""
        if not self.is_stable:
            return []
        responses = []
        for index, name in enumerate(self.problem.model.names.outputs):
            y = self.response.y[:, index, index] / self.steps[0][index, index]
            if y[-1] > SETTLING_BAND:
                settling_time = self.sample_time * count_settling_samples(y - y[-1], y[-1])
                responses.append(
                    SetPointResponse(name, settling_time, float(y.max() / y[-1] - 1), float(1 - y[-1]))
                )
        return responses

    @cached_property
    def load_responses(self) -> list[LoadResponse]:
        if not self.is_stable:
            return []
        model = self.problem.model
        p = len(model.names.outputs)
        importance = np.sqrt(np.diag(self.problem.weights)[:p]) / model.scaling.output_scale
        responses = []
        for index, name in enumerate(model.names.inputs):
            errors = self.response.y[:, p + index]
            output = int((abs(errors).max(axis=0) * importance).argmax())
            error = errors[:, output]
            peak = float(error[abs(error).argmax()])
            recovery_time = self.sample_time * count_settling_samples(error - error[-1], peak)
            size = float(self.steps[1][p + index, index])
            responses.append(
                LoadResponse(name, size, model.names.outputs[output], peak, recovery_time, float(error[-1]))
            )
        return responses
