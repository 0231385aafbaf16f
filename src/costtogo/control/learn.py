"""From a plant log or a plant model to a controller and a verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import check_choice, check_range, make_generator
from costtogo._utils.threads import limit_blas_threads
from costtogo._utils.types import Seed
from costtogo.control.analysis import LoopAnalysis
from costtogo.control.design import design_lqg_law, design_pid_loops
from costtogo.control.linear import InputLimits
from costtogo.control.notes import list_notes
from costtogo.control.pid_settings import PIDSettings, analyze_pid, check_pid_shape, get_pid_settings
from costtogo.control.plant import LinearPlant
from costtogo.control.problem import DesignProblem
from costtogo.control.result import ControllerFit
from costtogo.control.verdict import check_law
from costtogo.control.weights import find_operating_point, learn_weights, scale_weights
from costtogo.errors import InputError, NoSolutionError
from costtogo.identification.identify import identify_plant
from costtogo.identification.model import PlantModel
from costtogo.identification.preprocessing import Signals

_CRITICS = ("hdp", "dhp", "adhdp", "addhp")
_STRUCTURES = ("lqg", "pid")
_RETRY_GRID_REFINEMENT = 4


def _check_options(
    critic: str, static: bool, integral: bool, structure: str, max_sensitivity: float, has_two_costs: bool
) -> None:
    check_choice("critic", str(critic).lower(), _CRITICS)
    check_choice("structure", structure, _STRUCTURES)
    check_range("max_sensitivity", max_sensitivity, 1, np.inf, "(]")
    if has_two_costs:
        raise InputError("give the weights Q and R, or a cost column to learn them from, but not both")
    if static and (integral or structure == "pid"):
        raise InputError(
            "integral action needs memory, so static=True excludes integral=True and structure='pid'"
        )
    if structure == "pid" and str(critic).lower() == "adhdp":
        raise InputError("structure='pid' is tuned on the model, so it excludes critic='adhdp'")


class _Design(NamedTuple):
    analysis: LoopAnalysis
    pid: list[PIDSettings]
    alternatives: dict[str, LoopAnalysis]


def _design_structure(
    problem: DesignProblem, critic: str, static: bool, integral: bool, structure: str
) -> _Design:
    has_integral = integral or structure == "pid"
    full = LoopAnalysis(
        problem, design_lqg_law(problem, critic == "adhdp", static, has_integral), has_integral
    )
    if structure == "lqg":
        return _Design(full, [], {})
    loops = design_pid_loops(problem)
    return _Design(analyze_pid(problem, loops), get_pid_settings(problem, loops), {"full controller": full})


@limit_blas_threads()
def design_controller(
    model: PlantModel,
    Q: ArrayLike | None = None,
    R: ArrayLike | None = None,
    critic: str = "hdp",
    static: bool = False,
    *,
    y0: ArrayLike | None = None,
    u0: ArrayLike | None = None,
    integral: bool = False,
    low: ArrayLike = -np.inf,
    high: ArrayLike = np.inf,
    rate: ArrayLike = np.inf,
    aligned: bool = False,
    max_sensitivity: float = 2.0,
    structure: str = "lqg",
    rng: Seed = 0,
) -> ControllerFit:
    """Design the controller that minimises y'Qy + u'Ru about an operating point, and check it.

    The gain is the limit of the greedy recursion P ← Q + A'PA - A'PB (R + B'PB)⁻¹ B'PA on the model, which
    exists if the inputs reach and the cost sees every mode that does not decay. It acts on a Kalman filter's
    prediction over the dead time. The controller is always stable on the model.

    Args:
        model: From `identify_plant` or `load`.
        Q: The weights of the outputs. By default one over each variance, or learned from the log's `cost`.
        R: The weights of the inputs, with the same default.
        critic: "hdp", "dhp" and "addhp" are one recursion on the model. "adhdp" finds the gain without a model,
            and needs far more data.
        static: Give a gain without memory, even if the outputs are not a state.
        y0: The outputs at the operating point.
        u0: The inputs at the operating point. Given one of the two, the other is found.
        integral: Remove steady-state errors, and tune for set-point steps, load steps and noise. Without it the
            controller is the optimum under the log's noise.
        low: The lower limit of each input.
        high: The upper limit of each input.
        rate: The limit on each input's change in one step.
        aligned: The timing of the rows has been checked, so a delay of one row is real.
        max_sensitivity: The limit on the peak sensitivity Ms at each input. If the plant does not allow it, the
            design comes as near as it can, and is refused above 4. With `inf`, margins neither constrain the
            design nor enter the verdict.
        structure: "lqg" for state feedback with an observer, or "pid" for one PID for each input, which implies
            `integral`.
        rng: The seed for drawing plants from the model's uncertainty.

    Returns:
        The controller, its analysis and the verdict.

    >>> import numpy as np, scipy.signal
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> model = identify_plant(scipy.signal.lfilter([0, 1], [1, -0.9], u), u)
    >>> print(design_controller(model, Q=1, R=1).controller.K.round(4))
    [[0.5377]]
    """
    if not isinstance(model, PlantModel):
        raise InputError(f"model must be a PlantModel from identify_plant, but is a {type(model).__name__}")
    cost = model.series.cost if model.series else None
    has_weights = Q is not None or R is not None
    _check_options(critic, static, integral, structure, max_sensitivity, cost is not None and has_weights)
    critic = str(critic).lower()
    plant = LinearPlant.from_state_space(model.state_space, len(model.names.inputs))
    limits = InputLimits.from_arguments(low, high, rate, plant.input_count)
    if model.series and cost is not None:
        weights, cost_minimum = learn_weights(model.series, cost)
    else:
        weights = scale_weights(model, Q, R)
        cost_minimum = None
    operating_point = find_operating_point(model, plant, weights, y0, u0, cost_minimum)
    problem = DesignProblem(
        model, plant, weights, operating_point, limits, float(max_sensitivity), make_generator(rng)
    )

    if structure == "pid":
        check_pid_shape(plant.output_count, plant.input_count)
    design = _design_structure(problem, critic, static, integral, structure)
    if design.analysis.has_hidden_peak:
        finer_problem = replace(problem, grid_refinement=_RETRY_GRID_REFINEMENT)
        design = _design_structure(finer_problem, critic, static, integral, structure)
    analysis, settings, alternatives = design
    if not analysis.is_stable:
        raise NoSolutionError(
            f"found no controller of structure={structure!r} that stabilises the identified plant"
        )
    return ControllerFit(
        check_law(analysis, aligned), list_notes(analysis, y0), critic, settings, alternatives
    )


def learn_controller(
    y: Signals,
    u: Signals,
    Q: ArrayLike | None = None,
    R: ArrayLike | None = None,
    critic: str = "hdp",
    static: bool = False,
    *,
    cost: Signals | None = None,
    time: Signals | None = None,
    dt: float | None = None,
    disturbances: Signals | None = None,
    y0: ArrayLike | None = None,
    u0: ArrayLike | None = None,
    integral: bool = False,
    low: ArrayLike = -np.inf,
    high: ArrayLike = np.inf,
    rate: ArrayLike = np.inf,
    aligned: bool = False,
    names: Sequence[Sequence[str]] | None = None,
    max_sensitivity: float = 2.0,
    structure: str = "lqg",
    order: int | None = None,
    dead_time: ArrayLike | None = None,
    input_shift: int = 0,
    rng: Seed = 0,
) -> ControllerFit:
    """Learn a controller from a log: `identify_plant`, and then `design_controller`.

    In row t, y[t] is measured and then u[t] is applied. Pass lists for several recordings. NaN marks a missing
    value.

    Args:
        y: The outputs, one row for each sample.
        u: The inputs.
        Q: The weights of the outputs in the cost y'Qy + u'Ru. By default one over each variance.
        R: The weights of the inputs, with the same default.
        critic: "hdp", "dhp", "addhp", or the model-free "adhdp".
        static: Give a gain without memory.
        cost: A logged cost for each row, to learn the weights from in place of `Q` and `R`.
        time: Each row's time, in seconds or as datetime64.
        dt: The sample time, if there is no `time`.
        disturbances: Measured signals that act on the plant; they are fed forward.
        y0: The outputs at the operating point.
        u0: The inputs at the operating point. Given one of the two, the other is found.
        integral: Remove steady-state errors.
        low: The lower limit of each input. Logged values beyond a limit are taken to have saturated.
        high: The upper limit of each input.
        rate: The limit on each input's change in one step.
        aligned: The timing of the rows has been checked, so a delay of one row is real.
        names: The names of the outputs, of the inputs and, if any, of the disturbances.
        max_sensitivity: The limit on the peak sensitivity; `inf` gives the plain optimum.
        structure: "lqg" or "pid".
        order: The model's order, if it is known.
        dead_time: The dead times in samples, if they are known.
        input_shift: The input that is logged in row t acted in row t + `input_shift`.
        rng: The seed for drawing plants from the model's uncertainty.

    Returns:
        The controller, its model, its analysis and the verdict.

    >>> import numpy as np, scipy.signal
    >>> u = np.random.default_rng(0).normal(size=200)
    >>> y = scipy.signal.lfilter([0, 1], [1, -0.9], u)
    >>> fit = learn_controller(y, u, Q=1, R=1)
    >>> print(fit.trusted, fit.controller.K.round(4))
    True [[0.5377]]
    """
    has_weights = Q is not None or R is not None
    _check_options(critic, static, integral, structure, max_sensitivity, cost is not None and has_weights)
    generator = make_generator(rng)
    model = identify_plant(
        y,
        u,
        dt,
        time,
        disturbances,
        order,
        dead_time,
        input_shift=input_shift,
        low=low,
        high=high,
        names=names,
        cost=cost,
        rng=generator,
    )
    return design_controller(
        model,
        Q,
        R,
        critic,
        static,
        y0=y0,
        u0=u0,
        integral=integral,
        low=low,
        high=high,
        rate=rate,
        aligned=aligned,
        max_sensitivity=max_sensitivity,
        structure=structure,
        rng=generator,
    )
