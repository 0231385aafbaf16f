"""The experiment to run after a refusal."""

import shlex
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import FloatArray, Seed
from costtogo.control.problem import DesignProblem
from costtogo.identification.excitation import excitation

_MIN_ROW_COUNT = 500
_MIN_SWITCH_COUNT = 100  # independent levels of the signal, for each input
_MAX_LENGTH_FACTOR = 10  # a slow signal may make the new log this many times as long as the old one
_WEAK_INPUT_FACTOR = 5.0  # on the amplitude of an input without a measurable effect
_WEAK_INPUT_RANGE_FRACTION = 0.1  # of the range between its limits: the least amplitude for such an input
_MAX_RANGE_FRACTION = 0.5


class _Factors(NamedTuple):
    amplitude: float  #: times the input's standard deviation in the log
    length: float  #: times the log's row count
    hold: float  #: times the loop's response time


class Goal(Enum):
    """What the new log must do better. A variance falls with the length and the square of the amplitude."""

    REPEAT = _Factors(amplitude=1.0, length=1.0, hold=0.5)
    EXCITE_INPUTS = _Factors(amplitude=1.0, length=3.0, hold=0.5)
    REDUCE_UNCERTAINTY = _Factors(amplitude=2.0, length=4.0, hold=0.5)
    RESOLVE_STEADY_GAIN = _Factors(amplitude=2.0, length=4.0, hold=2.0)
    REDUCE_RANGE = _Factors(amplitude=0.2, length=2.0, hold=0.5)


@dataclass(frozen=True)
class Experiment:
    """A random binary signal to add to the inputs, or to the output of the controller that runs the plant."""

    inputs: tuple[str, ...]
    amplitudes: tuple[float, ...]
    row_count: int
    hold: int  #: samples between possible switches

    def generate_signal(self, *, rng: Seed = 0) -> FloatArray:
        """The signal as [row, input]."""
        return excitation(self.row_count, self.amplitudes, self.hold, rng=rng)

    def __str__(self) -> str:
        moves = " and ".join(
            f"±{amplitude:g} to {name!r}"
            for name, amplitude in zip(self.inputs, self.amplitudes, strict=True)
        )
        names = ",".join(f'"{name}"' if "," in name else name for name in self.inputs)
        amplitudes = ",".join(f"{amplitude:g}" for amplitude in self.amplitudes)
        return (
            f"Next experiment: add a random signal of {moves} for {self.row_count} samples, if the plant can take "
            f"that (costtogo excite --inputs {shlex.quote(names)} --amplitude {amplitudes} --rows {self.row_count} "
            f"--hold {self.hold})."
        )


def _round_to_two_digits(value: float) -> float:
    return float(f"{value:.2g}")


def plan_experiment(problem: DesignProblem, goal: Goal) -> Experiment:
    """Scale the logged experiment by the factors of `goal`. Every input moves, so the new log suffices alone."""
    model = problem.model
    summary = model.summary
    factors = goal.value
    input_range = problem.limits.high - problem.limits.low
    amplitudes = factors.amplitude * summary.input_std
    least_amplitudes = np.where(np.isfinite(input_range), _WEAK_INPUT_RANGE_FRACTION * input_range, 0)
    weak = model.insignificant_inputs
    amplitudes[weak] = np.maximum(_WEAK_INPUT_FACTOR * amplitudes, least_amplitudes)[weak]
    amplitudes = np.minimum(amplitudes, _MAX_RANGE_FRACTION * input_range)
    # The response time comes from a model in doubt, so the new signal is no faster than the logged one.
    hold = max(factors.hold * problem.task.response_time, summary.input_hold / 2)
    if weak:  # the response time is unknown, and a slow plant filters out a fast signal
        hold = max(hold, _WEAK_INPUT_FACTOR * summary.input_hold / 2)
    switch_count = _MIN_SWITCH_COUNT * len(amplitudes)
    slow_row_count = min(switch_count * hold, _MAX_LENGTH_FACTOR * summary.row_count)
    if weak and summary.has_feedback:  # the hold then reflects the disturbances, not the plant
        slow_row_count = 0
    row_count = int(
        _round_to_two_digits(max(factors.length * summary.row_count, slow_row_count, _MIN_ROW_COUNT))
    )
    hold = max(round(min(hold, row_count / switch_count)), 1)
    return Experiment(model.names.inputs, tuple(map(_round_to_two_digits, amplitudes)), row_count, hold)
