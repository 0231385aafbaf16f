"""Step responses of a controller on identified plants."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from costtogo._utils.types import FloatArray
from costtogo.control.linear import Controller
from costtogo.control.plant import LinearPlant
from costtogo.identification.time_series import Scaling

#: A response has settled once it stays within this fraction of its step or its peak.
SETTLING_BAND = 0.05

_MAX_SAMPLE_COUNT = 2**16
_MIN_SAMPLE_COUNT = 32
_STEADY_TOLERANCE = 2e-3  # the change over the second half of a run that counts as none, relative to the peak
_DIVERGED = 1e9  # in scaled units; keeps an unstable loop finite


class Response(NamedTuple):
    """Deviations from the operating point in the units of the log, as [sample, run, signal]."""

    y: FloatArray
    u: FloatArray


class LoopSimulator:
    """Runs that advance together. Each has a constant set point and load, from sample 0 on."""

    def __init__(
        self,
        controller: Controller,
        plants: Sequence[LinearPlant],
        scaling: Scaling,
        has_limits: bool = False,
        precision: type[np.floating] = np.float64,
    ) -> None:
        """Set up the loop.

        Args:
            controller: Its state is not used or changed.
            plants: One plant for all runs, or one of the same shape for each.
            scaling: Of the plants' signals.
            has_limits: Whether the controller's input limits apply.
            precision: Of the controller's arithmetic.
        """
        c = controller
        self._scaling = scaling
        self._precision = precision
        self._to_input = np.hstack([c.D, c.Dr, c.C]).astype(precision)
        self._to_state = scipy.sparse.csr_array(np.hstack([c.B, c.Br, c.A, c.Bu]).astype(precision))
        self._low = c.low - c.u0 if has_limits else -np.inf
        self._high = c.high - c.u0 if has_limits else np.inf
        self._rate = c.rate if has_limits else np.inf
        taps = np.array([plant.B for plant in plants])
        self._lags = np.flatnonzero(taps.any(axis=(0, 2, 3)))
        self._taps = taps[:, self._lags].swapaxes(1, 2).reshape(len(plants), plants[0].state_count, -1)
        self._A = np.array([plant.A for plant in plants])
        self._C = scaling.output_scale[:, None] * plants[0].C

    @np.errstate(over="ignore", invalid="ignore")
    def simulate(
        self, set_points: FloatArray, loads: FloatArray, sample_count: int | None = None
    ) -> Response:
        """Simulate steps given as [run, signal], for `sample_count` samples or else until every run is steady."""
        run_count = len(loads)
        max_lag = int(self._lags.max(initial=0))
        z = np.zeros((run_count, self._A.shape[1]))
        s = np.zeros((run_count, self._to_state.shape[0]), self._precision)
        u = np.zeros(loads.shape)
        past_inputs = np.zeros((run_count, max_lag + 1, loads.shape[1]))  # a ring buffer
        outputs: list[FloatArray] = []
        inputs: list[FloatArray] = []
        next_check = _MIN_SAMPLE_COUNT + 4 * max_lag
        for t in range(sample_count or _MAX_SAMPLE_COUNT):
            y = z @ self._C.T
            signals = np.concatenate([y, set_points, s], axis=1, dtype=self._precision)
            requested = signals @ self._to_input.T
            u = requested.clip(u - self._rate, u + self._rate).clip(self._low, self._high)
            s = (self._to_state @ np.concatenate([signals, u - requested], axis=1, dtype=self._precision).T).T
            past_inputs[:, t % (max_lag + 1)] = (u + loads) / self._scaling.input_scale
            delayed = past_inputs[:, (t - self._lags) % (max_lag + 1)].reshape(run_count, -1)
            z = np.matvec(self._A, z) + np.matvec(self._taps, delayed)
            has_diverged = ~(abs(z).max(axis=1) < _DIVERGED)
            z[has_diverged] = _DIVERGED
            s[has_diverged] = 0
            outputs.append(y)
            inputs.append(u)
            if sample_count is None and t == next_check:
                if _is_steady(np.array(outputs) / self._scaling.output_scale):
                    break
                next_check += next_check // 2
        return Response(np.array(outputs), np.array(inputs))


def _is_steady(outputs: FloatArray) -> bool:
    change = np.ptp(outputs[len(outputs) // 2 :], axis=0).max(axis=1)
    return bool((change <= _STEADY_TOLERANCE * abs(outputs).max(axis=(0, 2))).all())


def count_settling_samples(error: FloatArray, size: float) -> int:
    """The number of samples until `error` stays within the settling band of `size`."""
    return int(np.flatnonzero(abs(error) > SETTLING_BAND * abs(size)).max(initial=-1)) + 1
