"""The general, nonlinear forms of the methods, on JAX.

`critics` holds the methods that learn a controller, and `td` those that fit a differentiable function by
temporal differences. Importing this package declares their records.
"""

# ruff: noqa: E402
from costtogo._utils.extras import import_optional

for _package in ("jax", "equinox", "optax"):
    import_optional(_package, "neural")

from costtogo.neural.critics import ADDHP, ADHDP, DHP, HDP, BackpropagatedUtility
from costtogo.neural.results import ActorResult
from costtogo.neural.td import MSBE, MSTD, TD, QLearning
from costtogo.neural.td_results import FunctionResult

__all__ = [
    "ADDHP",
    "ADHDP",
    "DHP",
    "HDP",
    "METHODS",
    "MSBE",
    "MSTD",
    "TD",
    "ActorResult",
    "BackpropagatedUtility",
    "FunctionResult",
    "QLearning",
]

METHODS = (HDP, DHP, ADHDP, ADDHP, BackpropagatedUtility, TD, MSTD, MSBE, QLearning)
