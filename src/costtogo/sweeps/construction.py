"""Construct the problems and the methods that a spec names. Only the names listed here can be called."""

import functools
import inspect
import json
from annotationlib import Format
from collections.abc import Callable, Iterable

from costtogo import features, policies, schedules
from costtogo._utils.arguments import check_choice
from costtogo._utils.types import JSONObject, JSONValue
from costtogo.algorithms.catalogue import LINEAR_METHODS, QUADRATIC_CRITICS
from costtogo.algorithms.linear.settings import LinearSettings
from costtogo.core.protocols import Algorithm
from costtogo.core.results import Result
from costtogo.errors import InputError
from costtogo.models.finite import FiniteMDP
from costtogo.models.linear_quadratic import LinearQuadratic
from costtogo.problems import textbook

type Problem = textbook.Example | LinearQuadratic

_DEFAULT_DISCOUNT = 0.9  # for a finite problem that has none of its own
_CACHED_PROBLEM_COUNT = 8  # consecutive tasks mostly share a problem
_NEURAL_PREFIX = "neural."


def _index_by_name(constructors: Iterable[Callable[..., object]]) -> dict[str, Callable[..., object]]:
    return {constructor.__name__: constructor for constructor in constructors}


PROBLEMS = _index_by_name(
    [
        *(textbook.baird, textbook.boyan_chain, textbook.chain_walk, textbook.garnet),
        *(textbook.msbe_versus_mstd, textbook.queue, textbook.random_walk, textbook.six_state_graph),
        LinearQuadratic,
    ]
)
#: What a table in place of a setting's value can name.
_COMPONENTS = _index_by_name(
    [
        *(schedules.constant, schedules.power, schedules.rescaled_linear, schedules.per_visit),
        *(policies.EpsilonGreedy, policies.Greedy, policies.Gibbs),
        *(features.Tabular, features.Aggregation, features.Polynomial, features.Quadratic),
        *(features.Fourier, features.Radial, features.Tiles),
    ]
)
_METHODS = _index_by_name(LINEAR_METHODS + QUADRATIC_CRITICS)
_UNAVAILABLE_PARAMETERS = ("of",)  # of a policy; it takes a result, which a spec cannot hold


def _construct_setting(key: str, value: JSONValue) -> object:
    if not isinstance(value, dict):
        return value
    check_choice(f"the name in {key}", value.get("name"), list(_COMPONENTS))
    return _construct_entry(_COMPONENTS[value["name"]], value)


def _construct_entry(constructor: Callable[..., object], entry: JSONObject, **defaults: object) -> object:
    """Call `constructor` with the entry's settings, and with those of `defaults` that it takes."""
    name = entry["name"]
    signature = inspect.signature(constructor, annotation_format=Format.FORWARDREF)
    parameters = [key for key in signature.parameters if key not in _UNAVAILABLE_PARAMETERS]
    settings = {key: value for key, value in defaults.items() if key in parameters and value is not None}
    for key, value in entry.items():
        if key == "name":
            continue
        if not parameters:
            raise InputError(f"{name} has no settings, but is given {key!r}")
        check_choice(f"each setting of {name}", key, parameters)
        settings[key] = _construct_setting(key, value)
    try:
        return constructor(**settings)
    except TypeError as error:
        raise InputError(f"{name}: {error}") from None


@functools.lru_cache(maxsize=_CACHED_PROBLEM_COUNT)
def _construct_cached_problem(entry_json: str, seed: int) -> Problem:
    entry = json.loads(entry_json)
    problem = _construct_entry(PROBLEMS[entry["name"]], entry, rng=seed)
    if isinstance(problem, FiniteMDP):
        return textbook.Example(problem, _DEFAULT_DISCOUNT)
    assert isinstance(problem, textbook.Example | LinearQuadratic)
    return problem


def construct_problem(entry: JSONObject, seed: int) -> Problem:
    """Construct one of `PROBLEMS`. A random one is drawn with `seed`, unless the entry has its own `rng`."""
    return _construct_cached_problem(json.dumps(entry), seed)


def _find_method_class(name: str) -> Callable[..., object]:
    method_class = _METHODS.get(name)
    if name.startswith(_NEURAL_PREFIX):
        from costtogo.neural import METHODS

        method_class = _index_by_name(METHODS).get(name.removeprefix(_NEURAL_PREFIX))
    if method_class is None:
        raise InputError(f"there is no method {name!r}; use a name such as 'TD' or 'neural.ADHDP'")
    return method_class


def construct_method(entry: JSONObject, **defaults: object) -> Algorithm[Result]:
    """Construct a method. `defaults` supply the settings that it supports and that the entry leaves out."""
    method_class = _find_method_class(str(entry["name"]))
    if isinstance(method_class, type) and issubclass(method_class, LinearSettings):
        defaults = {
            key: value for key, value in defaults.items() if key not in method_class.unsupported_settings
        }
    method = _construct_entry(method_class, entry, **defaults)
    assert isinstance(method, Algorithm)
    return method
