"""From a design problem to a control law, for each structure of controller."""

import math
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import ComplexArray, FloatArray
from costtogo.control.frequency_response import DelaySystem
from costtogo.control.lqg import (
    GainPath,
    InputWeightFamily,
    LoopRecoveryFamily,
    LoopShapingFamily,
    OffsetFreeFamily,
    build_plain_observer,
)
from costtogo.control.model_free import choose_lag_counts, design_model_free_gains
from costtogo.control.pid import PIDFamily, PIDLoops, choose_pairing
from costtogo.control.plant import LinearPlant
from costtogo.control.problem import DesignProblem
from costtogo.control.regularization import design_regularized_gains
from costtogo.control.tuning import TunedLaw, is_within_limits, tune_law
from costtogo.errors import InputError, NoSolutionError
from costtogo.identification.arx import fit_first_order_plant
from costtogo.identification.time_series import TimeSeries

_SHAPING_THRESHOLD = 1.2  # loop shaping is tried if the limit on Ms multiplies the cost by this
_MAX_SHAPED_INPUT_COUNT = 3  # each input adds parameters, and the search is quadratic in their number
_MIN_DERIVATIVE_GAIN = 0.01  # a loop whose derivative lowers the cost by less is a PI loop
_MIN_IMPROVEMENT = 0.05  # in cost or Ms, that justifies the states of the shaping filter


class _GainDesign(NamedTuple):
    plant: LinearPlant  #: whose state the gains act on; not always the model
    gains: GainPath


def _get_series(problem: DesignProblem, option: str) -> TimeSeries:
    if problem.model.series is None:
        raise InputError(f"{option} needs the log, which a loaded model does not hold; use learn_controller")
    return problem.model.series


def _design_gains(
    problem: DesignProblem, is_model_free: bool, is_static: bool, has_integral: bool
) -> _GainDesign:
    if is_model_free:
        series = _get_series(problem, "critic='adhdp'")
        lag_counts = (1, 1) if is_static else choose_lag_counts(series, problem.model.arx_lag_counts)
        plant, gains = design_model_free_gains(problem, series, lag_counts)
        gains.interpolate_feedback(0)  # a failure here is reported; during the tuning it only rules out a law
        return _GainDesign(plant, gains)
    if has_integral:
        return _GainDesign(problem.plant, problem.gains)
    if is_static:
        uncertain_plant = fit_first_order_plant(
            _get_series(problem, "static=True"), problem.model.plant.has_offset
        )
        plant = LinearPlant.from_state_space(uncertain_plant.nominal, problem.plant.input_count)
        drawn = problem.draw_responses(uncertain_plant, has_noise=True)
    else:
        uncertain_plant = problem.model.plant
        plant = problem.plant
        drawn = problem.drawn
    observer = build_plain_observer(plant, problem.weights)
    return _GainDesign(plant, design_regularized_gains(problem, uncertain_plant, observer, drawn))


def _require_law(problem: DesignProblem, tuned: TunedLaw | None, description: str, remedy: str) -> TunedLaw:
    if tuned is None:
        cause = problem.model.problems[0] if problem.model.problems else remedy
        raise NoSolutionError(f"found no {description} that stabilises the identified plant. {cause}")
    return tuned


def _design_plain_law(problem: DesignProblem, design: _GainDesign, is_static: bool) -> DelaySystem:
    """The optimum under the log's noise, detuned only if it exceeds the limit on Ms."""
    observer = build_plain_observer(design.plant, problem.weights)
    law = observer.build_law(design.gains.interpolate_feedback(0), design.plant.E)
    peak = problem.close_loop(law).peak_sensitivity[0]
    if math.isfinite(peak) and math.isinf(problem.max_sensitivity):
        return law
    tuning = problem.build_tuning_problem(lambda loop: float(loop.compute_noise_costs(problem.weights)[0]))
    if is_within_limits(law, tuning):
        return law
    family = (
        InputWeightFamily(observer, design.gains) if is_static else LoopRecoveryFamily(observer, design.gains)
    )
    remedy = "Use the default critic, without static=True."
    tuned = _require_law(problem, tune_law(family, tuning), "gain of this form", remedy)
    return law if peak <= tuned.limit and not tuned.is_robust else tuned.law


def _is_improvement(candidate: TunedLaw, incumbent: TunedLaw) -> bool:
    if candidate.is_robust != incumbent.is_robust:
        return candidate.is_robust and candidate.limit <= incumbent.limit
    if candidate.limit < (1 - _MIN_IMPROVEMENT) * incumbent.limit:
        return True
    return candidate.limit <= incumbent.limit and candidate.cost < (1 - _MIN_IMPROVEMENT) * incumbent.cost


def _design_offset_free_law(problem: DesignProblem, design: _GainDesign) -> DelaySystem:
    tuning = problem.build_tuning_problem(problem.task.compute_cost)
    family = OffsetFreeFamily(design.plant, problem.task, design.gains)
    remedy = (
        "Check that the inputs can hold the outputs away from their operating point, or use integral=False."
    )
    tuned = _require_law(problem, tune_law(family, tuning), "controller with integral action", remedy)
    is_limit_costly = tuned.cost > _SHAPING_THRESHOLD * tuned.unconstrained_cost
    can_shape = 0 < family.observer.loads.shape[1] <= _MAX_SHAPED_INPUT_COUNT and not problem.model.problems
    if not (can_shape and (is_limit_costly or tuned.limit > problem.max_sensitivity)):
        return tuned.law
    magnitudes = abs(problem.close_loop(tuned.law).loop_sensitivity[0]).max(axis=1)
    peak_frequency = problem.grid.frequencies[magnitudes.argmax()]
    shaped = tune_law(LoopShapingFamily(family, tuned.parameters, peak_frequency), tuning)
    return shaped.law if shaped and _is_improvement(shaped, tuned) else tuned.law


def design_lqg_law(
    problem: DesignProblem, is_model_free: bool, is_static: bool, has_integral: bool
) -> DelaySystem:
    """Design state feedback and its observer. The law is stable on the model."""
    design = _design_gains(problem, is_model_free, is_static, has_integral)
    if has_integral:
        return _design_offset_free_law(problem, design)
    return _design_plain_law(problem, design, is_static)


def _get_sign(response: ComplexArray) -> FloatArray:
    """The sign of the gain of a response that lags by up to 135 degrees."""
    return np.where(response.real >= response.imag, 1.0, -1.0)


def design_pid_loops(problem: DesignProblem) -> PIDLoops:
    """Tune one PID for each input on the task of the full controller. The loops are stable on the model."""
    plant = problem.plant
    response_time = problem.task.response_time
    crossover_index = int(np.searchsorted(problem.grid.frequencies, 1 / response_time))
    response = problem.nominal.to_input[0, [1, crossover_index]]
    outputs = choose_pairing(plant, problem.weights, response)
    steady_signs = _get_sign(response[0, outputs, np.arange(plant.input_count)])
    tuning = problem.build_tuning_problem(problem.task.compute_cost)
    # A real unstable pole reverses the sign of a steady gain, and so does a pole that is nearly an integrator.
    for signs in [steady_signs, *(steady_signs * (1 - 2 * np.eye(plant.input_count))), -steady_signs]:
        family = PIDFamily(plant, outputs, signs, problem.nominal, problem.grid, response_time)
        tuned = tune_law(family, tuning)
        if tuned:
            break
    tuned = _require_law(problem, tuned, "PID", "Use the full controller, structure='lqg'.")
    loops = family.build_loops(tuned.parameters)
    for index in range(plant.input_count):
        simpler_loops = loops.without_derivative(index)
        law = family.realize_loops(simpler_loops)
        cost = tuning.compute_cost(problem.close_loop(law))
        if cost < (1 + _MIN_DERIVATIVE_GAIN) * tuned.cost and is_within_limits(law, tuning):
            loops = simpler_loops
    return loops
