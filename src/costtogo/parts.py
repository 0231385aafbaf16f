"""The interface for your own temporal-difference rule. The researcher's tutorial shows its use."""

from costtogo._compiler.random import draw_uniform
from costtogo.algorithms.linear.method import Control, Prediction
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.core.state import RunState
from costtogo.rules.mean_update import MeanUpdate
from costtogo.rules.operations import add_scaled, dot
from costtogo.rules.protocols import LearnerState, Rule, Transition
from costtogo.rules.terms import (
    add_next_features,
    add_preconditioned,
    advance_step_size,
    compute_next_value,
    compute_td_error,
    get_features,
    get_importance_ratio,
    update_trace,
)

__all__ = [
    "BoundProblem",
    "Control",
    "LearnerState",
    "MeanUpdate",
    "Prediction",
    "Rule",
    "RunState",
    "Transition",
    "add_next_features",
    "add_preconditioned",
    "add_scaled",
    "advance_step_size",
    "compute_next_value",
    "compute_td_error",
    "dot",
    "draw_uniform",
    "get_features",
    "get_importance_ratio",
    "update_trace",
]
