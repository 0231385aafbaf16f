"""The four stochastic-gradient critics: one rule with two choices, V or Q, and the function or its gradient.

n and m are the numbers of states and inputs, z = (x, u), F = [A B], z'Gz is the cost and u = -Kx the policy. The
critic W is P for V(x) = x'Px, or H for Q(z) = z'Hz. A sample is the row (x, u, next x, cost).
"""

from typing import NamedTuple

import numpy as np

from costtogo._compiler.dispatch import inline
from costtogo._utils.types import FloatArray, IntArray
from costtogo.core.state import RunState
from costtogo.rules.preconditioners import CompiledSchedule, compute_step_size
from costtogo.schedules import Schedule

_MIN_RELATIVE_PIVOT = 1e-9  # a smaller pivot of H_uu is not trusted to be positive


class GradientCriticRule(NamedTuple):
    K: FloatArray
    W: FloatArray
    F: FloatArray
    G: FloatArray
    input_rows: FloatArray  # [H_ux H_uu]
    metric: FloatArray  # one over each variable's squared scale
    intercept: FloatArray  # absorbs the cost of process noise; empty if it is disabled
    divergence_threshold: FloatArray
    update_count: IntArray
    work: FloatArray  # m rows for elimination, and three vectors
    schedule: CompiledSchedule
    discount: float
    improvement_period: int
    fits_gradient: bool
    is_normalized: bool

    @classmethod
    def declare_state(
        cls,
        state: RunState,
        K: FloatArray,
        *,
        is_action_dependent: bool,
        has_intercept: bool,
        schedule: Schedule,
        discount: float,
        improvement_period: int,
        fits_gradient: bool,
        is_normalized: bool,
    ) -> GradientCriticRule:
        m, n = K.shape
        size = n + m if is_action_dependent else n
        return cls(
            K=K,
            W=state.declare_array("critic", (size, size)),
            F=state.declare_array("plant", (n, n + m)),
            G=state.declare_array("cost", (n + m, n + m)),
            input_rows=state.declare_array("input_rows", (m, n + m)),
            metric=state.declare_array("metric", size),
            intercept=state.declare_array("intercept", int(has_intercept)),
            divergence_threshold=state.declare_array("divergence_threshold"),
            update_count=state.declare_array("update_count", 1, np.int64),
            work=state.declare_array("work", (m + 3, n + m), is_scratch=True),
            schedule=CompiledSchedule.from_schedule(schedule),
            discount=discount,
            improvement_period=improvement_period,
            fits_gradient=fits_gradient,
            is_normalized=is_normalized,
        )

    def update_critic(self, row: FloatArray) -> bool:
        m = len(self.K)
        size = len(self.W)
        error = self.work[m]
        scaled = self.work[m + 1]
        squared_norm = 0.0
        for i in range(size):
            scaled[i] = row[i] * self.metric[i]
            squared_norm += row[i] * scaled[i]
        step_size = compute_step_size(self.schedule, self.update_count[0])
        if self.fits_gradient:
            _compute_gradient_error(self, row, error)
            step_size *= 0.5 / (1 + squared_norm) if self.is_normalized else 0.5
        else:
            step_size *= _compute_value_error(self, row, error)
            if self.is_normalized:
                step_size /= 1 + squared_norm * squared_norm
            for i in range(len(self.intercept)):
                self.intercept[i] += step_size
            step_size *= 0.5
            error = scaled

        # W += step_size·(error·scaled' + scaled·error')
        scaled_trace = 0.0
        for i in range(size):
            error_term = step_size * error[i]
            scaled_term = step_size * scaled[i]
            for j in range(i + 1):
                entry = self.W[i, j] + error_term * scaled[j] + scaled_term * error[j]
                self.W[i, j] = entry
                self.W[j, i] = entry
            scaled_trace += abs(self.W[i, i]) / self.metric[i]

        self.update_count[0] += 1
        update_input_rows(self)
        if self.improvement_period == 1 or self.update_count[0] % self.improvement_period == 0:
            improve_gain(self)
        return scaled_trace < self.divergence_threshold[0]


@inline
def _write_next_point(critic: GradientCriticRule, row: FloatArray, point: FloatArray) -> None:
    """Write the next state and, for a Q-function, the input that the gain gives there."""
    m, n = critic.K.shape
    for i in range(n):
        point[i] = row[n + m + i]
    for i in range(len(critic.W) - n):
        u = 0.0
        for j in range(n):
            u -= critic.K[i, j] * point[j]
        point[n + i] = u


@inline
def _compute_value_error(critic: GradientCriticRule, row: FloatArray, point: FloatArray) -> float:
    """Return the TD error of HDP (29) and ADHDP (51). `point` is scratch."""
    m, n = critic.K.shape
    W = critic.W
    _write_next_point(critic, row, point)
    td_error = row[2 * n + m]
    for i in range(len(critic.intercept)):
        td_error -= critic.intercept[i]
    for i in range(len(W)):
        next_product = 0.0
        product = 0.0
        for j in range(len(W)):
            next_product += W[i, j] * point[j]
            product += W[i, j] * row[j]
        td_error += critic.discount * next_product * point[i] - product * row[i]
    if len(W) == n:  # V is the value of the gain's own input, so the cost of exploration is subtracted
        own_input = point
        for i in range(m):
            u = 0.0
            for j in range(n):
                u -= critic.K[i, j] * row[j]
            own_input[i] = u
        for i in range(m):
            gradient = 0.0
            for j in range(n):
                gradient += 2 * critic.input_rows[i, j] * row[j]
            for j in range(m):
                gradient += critic.input_rows[i, n + j] * (row[n + j] + own_input[j])
            td_error -= (row[n + i] - own_input[i]) * gradient
    return td_error


@inline
def _compute_gradient_error(critic: GradientCriticRule, row: FloatArray, error: FloatArray) -> None:
    """Write the error in half the gradient, for DHP (40) and ADDHP (64)."""
    m, n = critic.K.shape
    W = critic.W
    K = critic.K
    point = error
    next_gradient = critic.work[m + 2]
    _write_next_point(critic, row, point)
    for i in range(len(W)):
        total = 0.0
        for j in range(len(W)):
            total += W[i, j] * point[j]
        next_gradient[i] = critic.discount * total
    for i in range(len(W) - n):
        for j in range(n):
            next_gradient[j] -= K[i, j] * next_gradient[n + i]
    for i in range(n + m):
        total = 0.0
        for j in range(n + m):
            total += critic.G[i, j] * row[j]
        for j in range(n):
            total += critic.F[j, i] * next_gradient[j]
        error[i] = total
    if len(W) == n:  # evaluate at the gain's own input, then apply the chain rule through u = -Kx
        for i in range(m):
            exploration = row[n + i]
            for j in range(n):
                exploration += K[i, j] * row[j]
            for j in range(n + m):
                error[j] -= critic.input_rows[i, j] * exploration
        for i in range(m):
            for j in range(n):
                error[j] -= K[i, j] * error[n + i]
    for i in range(len(W)):
        total = error[i]
        for j in range(len(W)):
            total -= W[i, j] * row[j]
        error[i] = total


@inline
def update_input_rows(critic: GradientCriticRule) -> None:
    """Copy the inputs' rows of H or, for a V-function, compute them from H = G + γF'PF."""
    m, n = critic.K.shape
    W = critic.W
    F = critic.F
    for i in range(m):
        if len(W) > n:
            for j in range(n + m):
                critic.input_rows[i, j] = W[n + i, j]
            continue
        for j in range(n):
            total = 0.0
            for k in range(n):
                total += W[j, k] * F[k, n + i]
            critic.work[i, j] = critic.discount * total
        for j in range(n + m):
            total = critic.G[n + i, j]
            for k in range(n):
                total += critic.work[i, k] * F[k, j]
            critic.input_rows[i, j] = total


@inline
def improve_gain(critic: GradientCriticRule) -> None:
    """Set K = H_uu⁻¹ H_ux by Gauss-Jordan elimination. K is unchanged unless H_uu is positive definite."""
    m, n = critic.K.shape
    work = critic.work
    for i in range(m):
        for j in range(n + m):
            work[i, j] = critic.input_rows[i, j]
    for i in range(m):
        if not work[i, n + i] > _MIN_RELATIVE_PIVOT * abs(critic.input_rows[i, n + i]):
            return
        inverse_pivot = 1 / work[i, n + i]
        for other in range(m):
            if other != i:
                factor = work[other, n + i] * inverse_pivot
                for j in range(n + m):
                    work[other, j] -= factor * work[i, j]
    for i in range(m):
        inverse_pivot = 1 / work[i, n + i]
        for j in range(n):
            critic.K[i, j] = work[i, j] * inverse_pivot
