"""A finished design: the data that the summary, the report and the export read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costtogo._utils.types import ComplexArray, FloatArray
from costtogo.control.analysis import LoadResponse, LoopAnalysis, SetPointResponse
from costtogo.control.experiment import Experiment
from costtogo.control.linear import Controller
from costtogo.control.margins import Margins
from costtogo.control.pid_settings import PIDSettings
from costtogo.control.verdict import Verdict
from costtogo.control.weights import get_measured_signals, get_signal_scale
from costtogo.identification.free_run import FreeRun
from costtogo.identification.model import PlantModel


@dataclass(frozen=True, repr=False, eq=False)
class DesignOutcome:
    """A controller with its analysis and its verdict."""

    verdict: Verdict
    notes: list[str]  #: what was dropped, resampled or assumed
    critic: str
    pid: list[PIDSettings]  #: one for each input with `structure="pid"`; else empty
    alternatives: Mapping[str, LoopAnalysis]  #: the controllers that this one is compared with, by title

    @property
    def analysis(self) -> LoopAnalysis:
        return self.verdict.analysis

    @property
    def controller(self) -> Controller:
        """The controller, ready to run."""
        return self.analysis.controller

    @property
    def model(self) -> PlantModel:
        """The identified plant."""
        return self.analysis.problem.model

    @property
    def trusted(self) -> bool:
        """Whether every check passed."""
        return self.verdict.refusal is None

    @property
    def reasons(self) -> list[str]:
        """Empty if trusted; else the one most fundamental cause, with its remedy."""
        return [] if self.trusted else [str(self.verdict.refusal)]

    @property
    def experiment(self) -> Experiment | None:
        """The experiment that `reasons` asks for, if it asks for one."""
        return self.verdict.refusal.experiment if self.verdict.refusal else None

    @property
    def free_run(self) -> FreeRun:
        """The model's simulation of held-out rows."""
        return self.model.free_run

    @property
    def peak_sensitivity(self) -> float:
        """Ms on the model, with the loop broken at the worst input."""
        return self.analysis.peak_sensitivity

    @property
    def margins(self) -> list[Margins]:
        """One for each input, on the model."""
        return self.analysis.margins

    @property
    def poles(self) -> ComplexArray:
        """Of the closed loop on the model, slowest first."""
        return self.analysis.poles

    @property
    def set_point_responses(self) -> list[SetPointResponse]:
        """Settling time, overshoot and steady-state error of each output that follows its set point."""
        return self.analysis.set_point_responses

    @property
    def load_responses(self) -> list[LoadResponse]:
        """Peak error, recovery time and steady-state error after a load step on each input."""
        return self.analysis.load_responses

    @property
    def cost_ratios(self) -> dict[str, float]:
        """The cost of set-point steps, load steps and noise for each alternative, over that of this controller."""
        return {
            title: other.task_cost / self.analysis.task_cost for title, other in self.alternatives.items()
        }

    @property
    def weights(self) -> FloatArray:
        """[[Q, N], [N', R]] in the units of the log."""
        scale = get_signal_scale(self.model)
        return np.asarray(self.analysis.problem.weights / np.outer(scale, scale))

    @property
    def predicted_cost(self) -> float:
        """The average cost of a step while the loop holds the operating point against the log's noise."""
        return self.analysis.noise_cost

    @cached_property
    def logged_cost(self) -> float:
        """The average cost of a step in the log, its test signals included; NaN for a loaded model."""
        if self.model.series is None:
            return np.nan
        problem = self.analysis.problem
        deviations = get_measured_signals(self.model.series) - problem.operating_point
        return float(np.tensordot(deviations.T @ deviations, problem.weights) / len(deviations))
