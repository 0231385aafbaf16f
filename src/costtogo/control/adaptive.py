"""A controller that learns while the plant runs."""

from collections import deque

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array, check_range, make_generator
from costtogo._utils.matrices import build_cost_matrix
from costtogo._utils.types import FloatArray, Seed
from costtogo.control.learn import learn_controller
from costtogo.control.linear import InputLimits, as_vector, broadcast_vector
from costtogo.errors import CostToGoError, InputError

_MAX_ROW_COUNT = 20_000  # bounds the time of one design
_WARM_UP_ROWS_PER_SIGNAL = 20
_UPDATE_FRACTION = 0.25  # a new gain is designed once this fraction of the stored rows is new
_FALLBACK_THRESHOLD = 2.0  # times the peak deviation of an output under the fallback gain


class AdaptiveController:
    """u = u0 - K (y - y0) + exploration, with K learned from the latest samples.

    From time to time it runs `learn_controller`, and takes the new gain only if that is trusted; otherwise it
    returns to the initial gain. It also does so at once, and discards its samples, if an output deviates twice
    as far as it ever did under the initial gain.

    Args:
        K: The initial gain, which must stabilise the plant throughout.
        Q: The weights of the outputs.
        R: The weights of the inputs.
        exploration: The amplitude of the random binary signal on each input.
        forgetting: Below 1, only the last 2 / (1 - forgetting) samples are kept.
        low: The lower limit of each input.
        high: The upper limit of each input.
        y0: The outputs at the operating point.
        u0: The inputs at the operating point.
        rng: The seed of the exploration.

    >>> adaptive = AdaptiveController(K=0.1, Q=1, R=1, exploration=1)
    >>> y = np.zeros(1)
    >>> for _ in range(100):
    ...     y = 0.9 * y + adaptive.act(y)
    ...     adaptive.observe(y)
    >>> print(adaptive.K.round(4))
    [[0.5377]]
    """

    def __init__(
        self,
        K: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        *,
        exploration: ArrayLike,
        forgetting: float = 1.0,
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
        y0: ArrayLike = 0.0,
        u0: ArrayLike = 0.0,
        rng: Seed = 0,
    ) -> None:
        self.fallback = np.atleast_2d(as_finite_array("K", K)).copy()
        self.K = self.fallback
        m, p = self.K.shape
        weights = build_cost_matrix(Q, R, None, p, m)
        self.Q = weights[:p, :p]
        self.R = weights[p:, p:]
        self.low, self.high, _ = InputLimits.from_arguments(low, high, np.inf, m)
        self.y0 = as_finite_array("y0", broadcast_vector("y0", y0, p))
        self.u0 = as_finite_array("u0", broadcast_vector("u0", u0, m))
        self.exploration = as_finite_array("exploration", broadcast_vector("exploration", exploration, m))
        if not ((self.exploration > 0).all() and (np.diag(self.R) > 0).all()):
            raise InputError(
                f"exploration and the diagonal of R must be positive, but are {self.exploration} and {np.diag(self.R)}"
            )
        forgetting = check_range("forgetting", forgetting, 0, 1, "(]")
        row_count = round(2 / max(1 - forgetting, 2 / _MAX_ROW_COUNT))
        self._warm_up_count = _WARM_UP_ROWS_PER_SIGNAL * (p + m)
        if row_count < self._warm_up_count:
            least = 1 - 2 / self._warm_up_count
            raise InputError(
                f"forgetting must be at least {least:.4g} for {p + m} signals, but is {forgetting}"
            )
        self.reasons = [
            "No gain has been learned yet."
        ]  #: why the initial gain is in use; empty if it is not
        self._rows: deque[FloatArray] = deque(maxlen=row_count)
        self._rng = make_generator(rng)
        self._peak_deviation = np.zeros(p)
        self._steps_until_update = self._warm_up_count
        self._pending_row: FloatArray | None = None
        self._u = self.u0.clip(self.low, self.high)

    def act(self, y: ArrayLike) -> FloatArray:
        """Choose the input. If a value is NaN or infinite, the last input is held.

        Args:
            y: The measured outputs.

        Returns:
            The input to apply, exploration included.
        """
        y = as_vector("y", y, len(self.y0))
        if np.isfinite(y).all():
            self._monitor_deviation(abs(y - self.y0))
            dither = self.exploration * self._rng.choice([-1, 1], len(self.u0))
            self._u = (self.u0 - self.K @ (y - self.y0) + dither).clip(self.low, self.high)
        self._pending_row = np.r_[y, self._u]
        return self._u.copy()

    def observe(self, y: ArrayLike, applied: ArrayLike | None = None) -> None:
        """Record the result of the last `act`. Some calls design a gain, which takes far longer than the others.

        Args:
            y: The measurement that followed.
            applied: The input that was really applied, if it differed.
        """
        if self._pending_row is None:
            raise InputError("call act before each observe")
        p = len(self.y0)
        next_row = np.r_[as_vector("y", y, p), self._u]
        if applied is not None:
            self._pending_row[p:] = as_vector("applied", applied, len(self.u0))
        self._rows.append(self._pending_row)
        self._pending_row = None
        self._steps_until_update -= 1
        if self._steps_until_update == 0:
            self._steps_until_update = max(int(_UPDATE_FRACTION * len(self._rows)), self._warm_up_count // 2)
            self._update_gain(*np.hsplit(np.array([*self._rows, next_row]), [p]))

    def _monitor_deviation(self, deviation: FloatArray) -> None:
        if self.reasons:
            self._peak_deviation = np.maximum(self._peak_deviation, deviation)
        elif (deviation > _FALLBACK_THRESHOLD * self._peak_deviation).any():
            self._use_fallback(["An output deviated much further than under the initial gain."])
            self._rows.clear()
            self._steps_until_update = self._warm_up_count

    def _use_fallback(self, reasons: list[str]) -> None:
        self.K = self.fallback
        self.reasons = reasons

    def _update_gain(self, y: FloatArray, u: FloatArray) -> None:
        try:
            fit = learn_controller(
                y,
                u,
                self.Q,
                self.R,
                static=True,
                aligned=True,
                max_sensitivity=np.inf,
                dead_time=0,
                rng=self._rng,
            )
        except CostToGoError as error:
            self._use_fallback([str(error)])
            return
        self._use_fallback(fit.reasons)
        if fit.trusted:
            self.K = fit.controller.K
