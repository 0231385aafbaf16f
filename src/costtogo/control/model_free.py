"""Gains by ADHDP on a history of outputs and inputs. A model serves only the observer and the set points."""

import numpy as np

from costtogo._utils.types import FloatArray, IntArray
from costtogo.algorithms.critics.methods import ADHDP
from costtogo.control.lqg import GainPath
from costtogo.control.plant import LinearPlant
from costtogo.control.problem import DesignProblem
from costtogo.control.regulator import RegulatorProblem, StateFeedback
from costtogo.core.transitions import Transitions
from costtogo.errors import NoSolutionError, PoorDataError
from costtogo.identification.time_series import TimeSeries
from costtogo.runtime.fit import fit

_ROWS_PER_PARAMETER = 10
_NOISE_FLOOR = 1e-12  # keeps the covariance of a noise-free log positive definite


def choose_lag_counts(series: TimeSeries, arx_lag_counts: tuple[int, int]) -> tuple[int, int]:
    """A Q-function has a parameter for each pair of variables, so it affords less history than a model."""
    variable_count = np.sqrt(2 * len(series.y) / _ROWS_PER_PARAMETER)
    max_lag_count = max(1, int(variable_count / (series.y.shape[1] + series.u.shape[1])))
    return min(arx_lag_counts[0], max_lag_count), min(arx_lag_counts[1], max_lag_count)


def _fit_arx_plant(
    history: FloatArray, d: FloatArray, next_y: FloatArray, state_count: int, m: int
) -> LinearPlant:
    """Least squares on rows (past outputs, u[t-1], u[t-2], ..., u[t]). The state is the past outputs."""
    p = next_y.shape[1]
    regressors = np.hstack([history, d, np.ones((len(d), 1))])
    coefficients = np.linalg.lstsq(regressors, next_y)[0].T
    residuals = next_y - regressors @ coefficients.T
    from_y, from_u, from_d, _ = np.hsplit(coefficients, [state_count, history.shape[1], -1])
    E = np.eye(state_count, p)
    B = E @ np.roll(from_u.reshape(p, -1, m).swapaxes(0, 1), 1, axis=0)
    Bd = np.pad([E @ from_d], [(0, len(B) - 1), (0, 0), (0, 0)])
    covariance = residuals.T @ residuals / len(residuals) + _NOISE_FLOOR * np.eye(p)
    return LinearPlant(E @ from_y + np.eye(state_count, k=-p), B, Bd, E.T, E, covariance)


def design_model_free_gains(
    problem: DesignProblem, series: TimeSeries, lag_counts: tuple[int, int]
) -> tuple[LinearPlant, GainPath]:
    """Run ADHDP about the operating point.

    Args:
        problem: The design problem.
        series: The log.
        lag_counts: How many outputs and inputs, up to the present ones, the Q-function sees.

    Returns:
        An ARX plant whose state is those outputs, and the gains on that state.
    """
    output_lag_count, input_lag_count = lag_counts
    p = problem.plant.output_count
    y = series.y - problem.operating_point[:p]
    u = series.u - problem.operating_point[p:]
    rows = np.flatnonzero(series.get_usable_rows(max(lag_counts), output_lag_count)) - 1

    def gather_history(times: IntArray) -> FloatArray:
        outputs = [y[times - lag] for lag in range(output_lag_count)]
        return np.hstack(outputs + [u[times - lag] for lag in [*range(1, input_lag_count), 0]])

    history = gather_history(rows)
    plant = _fit_arx_plant(history, series.d[rows], y[rows + 1], p * output_lag_count, u.shape[1])
    regulator = RegulatorProblem(plant, problem.weights)
    states, actions = np.hsplit(history, [regulator.state_count])
    next_states = gather_history(rows + 1)[:, : regulator.state_count]

    def design_feedback(factor: float) -> StateFeedback:
        costs = ((history @ regulator.build_cost(factor)) * history).sum(axis=1)
        try:
            return regulator.build_feedback(fit(ADHDP(), Transitions(states, costs, next_states, actions)).K)
        except (NoSolutionError, PoorDataError) as error:
            raise PoorDataError(
                f"this log is too short or too noisy for critic='adhdp', which uses no model; use 'hdp' ({error})"
            ) from None

    return plant, GainPath(design_feedback)
