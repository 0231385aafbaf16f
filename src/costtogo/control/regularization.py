"""A gain that allows for the model's uncertainty, by a penalty on states where the log has little data."""

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.control.loops import ClosedLoop, PlantResponses
from costtogo.control.lqg import GainPath
from costtogo.control.observer import ObserverModel
from costtogo.control.problem import DesignProblem
from costtogo.control.regulator import RegulatorProblem, StateFeedback
from costtogo.identification.uncertainty import UncertainPlant

_PENALTY_WEIGHTS = np.r_[0, 3.0 ** np.arange(10)]  # 1 is about optimal on average over the drawn plants
_SAFE_STABLE_FRACTION = 0.97  # the search for a larger weight goes on below this
_INSIGNIFICANT_INPUT_WEIGHT = 1e6  # relative to the largest weight


def _build_penalty(uncertain_plant: UncertainPlant, regulator: RegulatorProblem) -> FloatArray:
    """The prediction variance as a quadratic form in the regulator's variables."""
    system = uncertain_plant.nominal
    selection = regulator.select_channels(system.channel_delays, system.channel_sources)
    penalty = selection.T @ uncertain_plant.compute_prediction_variance() @ selection
    return np.asarray(penalty + penalty.T) / 2


def _compute_merits(costs: FloatArray) -> FloatArray:
    """For each row of costs[weight, plant], the mean of (the plant's least cost / cost); -1 if unstable."""
    is_stable = np.isfinite(costs)
    efficiency = np.divide(costs.min(axis=0), costs, out=np.full(costs.shape, -1.0), where=is_stable)
    return np.asarray(efficiency.mean(axis=1))


def design_regularized_gains(
    problem: DesignProblem, uncertain_plant: UncertainPlant, observer: ObserverModel, drawn: PlantResponses
) -> GainPath:
    """Add the prediction variance to the cost, with the weight that does best on the drawn plants.

    Args:
        problem: The design problem.
        uncertain_plant: The plant to design on.
        observer: Its observer, without disturbance estimates.
        drawn: Plants drawn from `uncertain_plant`.

    Returns:
        The gains under that penalty.
    """
    regulator = RegulatorProblem(observer.plant, problem.weights)
    fixed_penalty = np.zeros_like(regulator.build_cost())
    if (
        abs(observer.plant.poles).max() < 1
    ):  # even the sign of such an input's effect is unknown, so it stays put
        indices = regulator.state_count + np.array(problem.model.insignificant_inputs, int)
        fixed_penalty[indices, indices] = _INSIGNIFICANT_INPUT_WEIGHT * problem.weights.max()
    optimal_cost = regulator.solve(regulator.build_cost() + fixed_penalty)[1]
    variance_penalty = optimal_cost * _build_penalty(uncertain_plant, regulator)

    def design_feedback(factor: float, weight: float) -> StateFeedback:
        cost = regulator.build_cost(factor) + fixed_penalty + weight * variance_penalty
        return regulator.build_feedback(regulator.solve(cost)[0])

    costs = []
    for weight in _PENALTY_WEIGHTS:
        loop = ClosedLoop(
            observer.build_law(design_feedback(1, weight), observer.plant.E), drawn, problem.grid
        )
        costs.append(np.where(loop.is_stable, loop.compute_noise_costs(problem.weights), np.inf))
        merits = _compute_merits(np.array(costs))
        best = int(merits.argmax())
        if best < len(costs) - 1 and np.isfinite(costs[best]).mean() > _SAFE_STABLE_FRACTION:
            break
    return GainPath(lambda factor: design_feedback(factor, _PENALTY_WEIGHTS[best]))
