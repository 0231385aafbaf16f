"""Minimise the cost of a family of control laws subject to a limit on the peak sensitivity Ms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import scipy.optimize

from costtogo._utils.types import FloatArray, IntArray
from costtogo.control.frequency_response import DelaySystem
from costtogo.control.loops import ClosedLoop, FrequencyGrid, PlantResponses
from costtogo.errors import InputError

#: A loop whose Ms exceeds this may have a phase margin below 15 degrees.
MAX_TRUSTED_SENSITIVITY = 4.0
#: On plants drawn from the model's uncertainty, Ms may be this many times its limit on the model.
DRAWN_PEAK_FACTOR = 1.2
#: The fraction of those plants that may exceed that.
DRAWN_EXCESS_FRACTION = 0.1

_GRID_ALLOWANCE = 0.985  # the true peak may lie between two frequencies of the grid
_FEASIBILITY_TOLERANCE = 2e-3  # in log Ms
_RELAXATION = 1.1  # of the least possible Ms, which takes a vanishing integral action to reach
_MAX_ROBUSTNESS_COST = 1.5  # if robustness multiplies the cost by more, a better log is the remedy
_SCENARIO_COUNT = 3  # drawn plants that are added to the constraints in a round
_SCENARIO_ROUND_COUNT = 3
_VIOLATION_WEIGHT = 2.0  # ranks starts: to lower Ms by 1% costs about 2%
_BAND_SIZE = 8  # frequencies that share one constraint
_FAILURE_PENALTY = 50.0  # the log cost and log Ms of an unstable loop
_MAX_LIMIT = 1e9  # a loop whose Ms exceeds this is as good as unstable
_OBJECTIVE_SCALE = 20.0  # gives the log cost a curvature of about 1, as SLSQP assumes at first
_COST_TOLERANCE = 1e-4  # relative
_MAX_ITERATIONS = 30
_MAX_EVALUATIONS = 500  # in one local search; bounds the time if there are many parameters
_DIFFERENCE_STEP = 1e-3
_SIMPLEX_EVALUATIONS = 30  # for each parameter


class LawFamily(Protocol):
    """Control laws that depend smoothly on parameters, in each of which a change of 1 is moderate."""

    @property
    def starts(self) -> FloatArray:
        """[start, parameter]: a coarse grid."""

    @property
    def bounds(self) -> FloatArray:
        """[parameter, (low, high)]"""

    def build_law(self, parameters: FloatArray) -> DelaySystem: ...


@dataclass(frozen=True)
class TuningProblem:
    grid: FrequencyGrid
    nominal: PlantResponses  #: of the model
    variants: PlantResponses  #: of plants that must all stay within the limit for drawn plants
    drawn: PlantResponses  #: of plants drawn from its uncertainty
    compute_cost: Callable[[ClosedLoop], float]  #: on the loop's first plant
    max_sensitivity: float

    @property
    def required(self) -> PlantResponses:
        return self.nominal.concatenate(self.variants)

    def without_variants(self) -> TuningProblem:
        return replace(self, variants=self.variants.select_plants(np.empty(0, int)))


class TunedLaw(NamedTuple):
    law: DelaySystem
    parameters: FloatArray
    cost: float
    unconstrained_cost: float  #: the least that the search met, whatever its Ms
    limit: float  #: on Ms; above the requested one if the family cannot meet that
    is_robust: bool  #: whether the drawn plants are within their limit


class _Evaluation(NamedTuple):
    parameters: FloatArray
    log_cost: float
    log_peaks: FloatArray  #: [plant, band and input]


class _Search:
    """The search on a fixed set of plants, of which the first is the model. It keeps each evaluation."""

    def __init__(self, family: LawFamily, problem: TuningProblem, plants: PlantResponses) -> None:
        self._family = family
        self._problem = problem
        self._plants = plants
        self._band_starts = np.arange(0, len(problem.grid.frequencies), _BAND_SIZE)
        self._evaluations: dict[bytes, _Evaluation] = {}

    def evaluate(self, parameters: FloatArray) -> _Evaluation:
        key = parameters.tobytes()
        if key not in self._evaluations:
            self._evaluations[key] = self._evaluate_law(parameters.copy())
        return self._evaluations[key]

    def _evaluate_law(self, parameters: FloatArray) -> _Evaluation:
        plant_count, _, _, input_count = self._plants.to_input.shape
        log_peaks = np.full((plant_count, len(self._band_starts), input_count), _FAILURE_PENALTY)
        log_cost = _FAILURE_PENALTY
        try:
            loop = ClosedLoop(self._family.build_law(parameters), self._plants, self._problem.grid)
        except InputError, np.linalg.LinAlgError:  # no Riccati solution, or a pole on the unit circle
            return _Evaluation(parameters, log_cost, log_peaks.reshape(plant_count, -1))
        peaks = np.maximum.reduceat(abs(loop.loop_sensitivity), self._band_starts, axis=1)
        log_peaks[loop.is_stable] = np.log(peaks[loop.is_stable].clip(1))
        if loop.is_stable[0]:
            log_cost = np.log(self._problem.compute_cost(loop))
        return _Evaluation(parameters, log_cost, log_peaks.reshape(plant_count, -1))

    def _get_log_peaks(self, parameters: FloatArray) -> FloatArray:
        """On the scale of the model's limit."""
        log_peaks = self.evaluate(parameters).log_peaks
        return np.r_[log_peaks[0], log_peaks[1:].ravel() - np.log(DRAWN_PEAK_FACTOR)]

    def _get_violation(self, parameters: FloatArray, limit: float) -> float:
        return max(float(self._get_log_peaks(parameters).max() - np.log(limit)), 0.0)

    def get_best(self, limit: float) -> _Evaluation | None:
        """The cheapest evaluation so far that meets the limit."""
        for evaluation in sorted(self._evaluations.values(), key=lambda evaluation: evaluation.log_cost):
            if self._get_violation(evaluation.parameters, limit) < _FEASIBILITY_TOLERANCE:
                return evaluation
        return None

    def get_least_cost(self) -> float:
        return float(np.exp(min(evaluation.log_cost for evaluation in self._evaluations.values())))

    def _refine_parameters(self, start: FloatArray, limit: float) -> None:
        def compute_objective(parameters: FloatArray) -> float:
            return _OBJECTIVE_SCALE * self.evaluate(parameters).log_cost

        def compute_slack(parameters: FloatArray) -> FloatArray:
            return _OBJECTIVE_SCALE * (np.log(limit) - self._get_log_peaks(parameters))

        scipy.optimize.minimize(
            compute_objective,
            start,
            method="SLSQP",
            bounds=self._family.bounds,
            constraints={"type": "ineq", "fun": compute_slack},
            options={
                "maxiter": min(_MAX_ITERATIONS, _MAX_EVALUATIONS // len(start)),
                "ftol": _OBJECTIVE_SCALE * _COST_TOLERANCE,
                "eps": _DIFFERENCE_STEP,
            },
        )

    def minimize_cost(self, starts: FloatArray, limit: float) -> _Evaluation | None:
        """Refine the most promising start. Returns the best evaluation that meets the limit, if there is one."""

        def compute_merit(parameters: FloatArray) -> float:
            violation = self._get_violation(parameters, limit)
            return self.evaluate(parameters).log_cost + _VIOLATION_WEIGHT * violation

        start = min(starts, key=compute_merit)
        if compute_merit(start) >= _FAILURE_PENALTY:
            return None
        best_start = self.get_best(limit)
        self._refine_parameters(start, limit)
        if best_start is not None and self.get_best(limit) is best_start:  # the refinement stayed infeasible
            self._refine_parameters(best_start.parameters, limit)
        return self.get_best(limit)

    def minimize_peak(self, limit: float) -> tuple[FloatArray, float]:
        """Lower Ms until it meets `limit` or is least. Returns the parameters and their Ms."""
        evaluated = (evaluation.parameters for evaluation in self._evaluations.values())
        start = min(evaluated, key=lambda parameters: self._get_violation(parameters, limit))
        options = {
            "maxfev": min(_SIMPLEX_EVALUATIONS * len(start), _MAX_EVALUATIONS),
            "initial_simplex": start + np.eye(len(start) + 1, len(start), -1),
            "fatol": _FEASIBILITY_TOLERANCE,
            "xatol": np.inf,
        }
        result = scipy.optimize.minimize(
            self._get_violation, start, (limit,), "Nelder-Mead", bounds=self._family.bounds, options=options
        )
        return result.x, limit * np.exp(result.fun)


def _find_violating_plants(law: DelaySystem, problem: TuningProblem, limit: float) -> IntArray:
    """The worst drawn plants that exceed their limit, apart from the fraction that may."""
    peaks = ClosedLoop(law, problem.drawn, problem.grid).peak_sensitivity
    ranking = np.argsort(-peaks, kind="stable")[int(DRAWN_EXCESS_FRACTION * len(peaks)) :][:_SCENARIO_COUNT]
    return ranking[peaks[ranking] > DRAWN_PEAK_FACTOR * limit / _GRID_ALLOWANCE]


def is_within_limits(law: DelaySystem, problem: TuningProblem) -> bool:
    """Whether a law meets every constraint of the tuning as it is."""
    limit = _GRID_ALLOWANCE * problem.max_sensitivity * (1 + _FEASIBILITY_TOLERANCE)
    peaks = ClosedLoop(law, problem.required, problem.grid).peak_sensitivity
    is_feasible = peaks[0] < limit and peaks.max() < DRAWN_PEAK_FACTOR * limit
    return bool(is_feasible) and not len(_find_violating_plants(law, problem, limit))


def _add_robustness(
    family: LawFamily, problem: TuningProblem, nominal: _Evaluation, limit: float
) -> tuple[_Evaluation, bool]:
    """Make the violating drawn plants constraints, a few at a time (the scenario approach).

    Returns:
        The result, and whether the drawn plants are within their limit.
    """
    best = nominal
    plants = problem.required
    violating = _find_violating_plants(family.build_law(best.parameters), problem, limit)
    for _ in range(_SCENARIO_ROUND_COUNT):
        if not len(violating):
            break
        plants = plants.concatenate(problem.drawn.select_plants(violating))
        search = _Search(family, problem, plants)
        candidate = search.minimize_cost(best.parameters[None], limit)
        candidate = candidate or search.minimize_cost(family.starts, limit)
        if candidate is None or candidate.log_cost > nominal.log_cost + np.log(_MAX_ROBUSTNESS_COST):
            break
        best = candidate
        violating = _find_violating_plants(family.build_law(best.parameters), problem, limit)
    return best, not len(violating)


def tune_law(family: LawFamily, problem: TuningProblem) -> TunedLaw | None:
    """Find the law of least cost with Ms within its limit, on the model and on most drawn plants.

    A coarse grid gives the start, and sequential quadratic programming refines it to a local optimum. If no law
    meets the limit, the limit becomes a little more than the least Ms that was found.

    Returns:
        The law, or None if none of the family stabilises the model.
    """
    search = _Search(family, problem, problem.required)
    limit = min(_GRID_ALLOWANCE * problem.max_sensitivity, _MAX_LIMIT)
    best = search.minimize_cost(family.starts, limit)
    if best is None:
        start, least_peak = search.minimize_peak(limit)
        if least_peak > _MAX_LIMIT:
            return tune_law(family, problem.without_variants()) if len(problem.variants.to_input) else None
        if search.get_best(limit) is None:
            limit = _RELAXATION * least_peak
            if least_peak < _GRID_ALLOWANCE * MAX_TRUSTED_SENSITIVITY:
                limit = min(limit, _GRID_ALLOWANCE * MAX_TRUSTED_SENSITIVITY)
        best = search.minimize_cost(np.vstack([start, family.starts]), limit) or search.evaluate(start)
    best, is_robust = _add_robustness(family, problem, best, limit)
    law = family.build_law(best.parameters)
    return TunedLaw(law, best.parameters, np.exp(best.log_cost), search.get_least_cost(), limit, is_robust)
