"""A cell of the grid as a method, a source, and a score of the method's results."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol, cast, runtime_checkable

import numpy as np

from costtogo._utils.extras import import_optional
from costtogo._utils.types import BoolArray, FloatArray, JSONObject
from costtogo.algorithms.catalogue import QUADRATIC_CRITICS
from costtogo.algorithms.linear.problem import ProblemSettings
from costtogo.algorithms.linear.result import ValueResult
from costtogo.algorithms.linear.settings import LinearSettings
from costtogo.core.protocols import Algorithm, Source
from costtogo.core.results import DIVERGED, FAILED, CriticResult, Result
from costtogo.errors import InputError
from costtogo.models.linear_quadratic import LinearQuadratic
from costtogo.problems.textbook import Example
from costtogo.runtime.presets import PolicyResult, returns
from costtogo.solvers.dynamic_programming import solve
from costtogo.solvers.riccati import dlqr
from costtogo.sources.conversion import as_source
from costtogo.sweeps.construction import PROBLEMS, construct_method, construct_problem
from costtogo.sweeps.spec import Cell

_ENVIRONMENT_DISCOUNT = 0.99
_SCORED_EPISODE_COUNT = 10


class Trial(NamedTuple):
    method: Algorithm[Result]
    source: Source
    measure: str  #: what the scores are, in words
    #: Takes a result whose arrays have the leading axes [run, recorded step], and returns scores of that shape.
    compute_scores: Callable[[Result], FloatArray]
    value_count: int = 0  #: how many numbers one score is computed from


@runtime_checkable
class _ValueMethod(Protocol):
    """A linear or a neural temporal-difference method."""

    discount: float

    def get_problem_settings(self) -> ProblemSettings: ...


def _compute_rms_error(estimate: FloatArray, exact: FloatArray, is_scored: BoolArray) -> FloatArray:
    return np.sqrt(((estimate[..., is_scored] - exact[is_scored]) ** 2).mean(axis=-1))


def _make_finite_trial(example: Example, entry: JSONObject) -> Trial:
    mdp = example.mdp
    method = construct_method(
        entry, discount=example.discount, features=example.features, policy=example.policy
    )
    if not isinstance(method, _ValueMethod) or (
        isinstance(method, LinearSettings) and method.is_average_cost
    ):
        raise InputError(f"a sweep cannot score {entry['name']} on a finite problem")
    settings = method.get_problem_settings()
    discount = method.discount
    behaviour = example.behaviour if settings.behaviour is None else None  # the method's own comes first
    policy = None
    if not settings.is_control:
        policies = (settings.policy, settings.behaviour, behaviour)
        policy = mdp.chances(next((each for each in policies if each is not None), None))

    @functools.cache
    def compute_exact_values() -> FloatArray:
        solution = solve(mdp, discount, policy)
        return solution.q if settings.learns_q_function else solution.value

    def compute_scores(curve: Result) -> FloatArray:
        assert isinstance(curve, ValueResult)
        exact = compute_exact_values()
        if settings.learns_q_function:
            return _compute_rms_error(curve.q, exact, np.isfinite(exact) & ~mdp.terminal[:, None])
        return _compute_rms_error(curve.value, exact, np.isfinite(exact) & ~mdp.terminal)

    measure = "error of q" if settings.learns_q_function else "error of value"
    return Trial(method, mdp.simulator(behaviour), measure, compute_scores, mdp.allowed.size)


def _make_linear_trial(plant: LinearQuadratic, entry: JSONObject) -> Trial:
    method = construct_method(entry)
    if not isinstance(method, QUADRATIC_CRITICS):
        raise InputError(
            f"a sweep cannot score {entry['name']} on a linear plant; use HDP, DHP, ADHDP or ADDHP"
        )
    K, _, _ = dlqr(plant.A, plant.B, plant.Q, plant.R, plant.N, method.discount)

    def compute_scores(curve: Result) -> FloatArray:
        assert isinstance(curve, CriticResult)
        return _compute_rms_error(curve.K, K, np.isfinite(K))

    return Trial(method, plant.simulator(), "error of K", compute_scores)


def _make_environment_trial(problem: JSONObject, entry: JSONObject, seed: int) -> Trial:
    name = str(problem["name"])
    # Only a registered id is made, since Gymnasium imports the module that any other id names.
    gymnasium = import_optional("gymnasium", "gym") if "-v" in name else None
    if not gymnasium or name not in gymnasium.registry or len(problem) > 1:
        raise InputError(
            f"a problem must be a Gymnasium id with no settings, or one of {', '.join(PROBLEMS)}, but is {problem}"
        )
    method = construct_method(entry, discount=_ENVIRONMENT_DISCOUNT)
    if isinstance(method, _ValueMethod) and not method.get_problem_settings().learns_q_function:
        raise InputError(f"a sweep cannot score {entry['name']} on an environment, since it learns no policy")
    try:
        env = gymnasium.make(name)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"Gymnasium cannot make {name}: {error}") from None

    def compute_scores(curve: Result) -> FloatArray:
        arrays = {key: value for key, value in vars(curve).items() if isinstance(value, np.ndarray)}
        costs = np.full(np.shape(curve.steps), np.nan)
        for index in map(tuple, np.argwhere(~np.isin(curve.status, [DIVERGED, FAILED]))):
            result = dataclasses.replace(curve, **{key: array[index] for key, array in arrays.items()})
            costs[index] = -returns(cast(PolicyResult, result), env, _SCORED_EPISODE_COUNT, rng=seed).mean()
        return costs

    return Trial(method, as_source(env), "cost of an episode", compute_scores)


def make_trial(cell: Cell, seed: int) -> Trial:
    """Construct a cell's problem and method, and check that the method's results can be scored there."""
    if str(cell.problem["name"]) not in PROBLEMS:
        return _make_environment_trial(cell.problem, cell.method, seed)
    problem = construct_problem(cell.problem, seed)
    if isinstance(problem, LinearQuadratic):
        return _make_linear_trial(problem, cell.method)
    return _make_finite_trial(problem, cell.method)
