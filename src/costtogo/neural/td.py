"""Temporal-difference methods for any differentiable function."""

import dataclasses
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np

from costtogo.algorithms.linear.problem import BoundProblem, ProblemSettings
from costtogo.algorithms.linear.residual import get_auxiliary_features
from costtogo.core.protocols import LearnerFactory, RunPlan, Source
from costtogo.core.schema import declare_record
from costtogo.core.spaces import Space, Spaces
from costtogo.core.state import RunState
from costtogo.core.transitions import as_float_matrix
from costtogo.features.maps import FeaturesLike
from costtogo.models.linear_quadratic import LinearSimulator
from costtogo.neural.td_functions import check_module, get_parameters
from costtogo.neural.td_learner import TDLearner
from costtogo.neural.td_results import FunctionResult
from costtogo.neural.td_rules import (
    CountedBellmanRule,
    DirectionRule,
    RegressedBellmanRule,
    ResidualGradientRule,
    compute_values,
)
from costtogo.neural.td_settings import NonlinearSettings
from costtogo.sources.logs import LogSource

_PROBE_DEVIATION = 0.1  # of the random change of θ at which a checkpoint evaluates the function


def _get_input_space(spaces: Spaces) -> Space | None:
    """Return the space of the actions if they are real vectors."""
    return spaces.action if spaces.action and not spaces.action.cardinality else None


@declare_record(
    "neural.NonlinearMethod",
    *("function", "initial", "discount", "lam", "step", "width", "control"),
    function_keys=("function",),
)
class NonlinearMethod(NonlinearSettings):
    """The settings of the nonlinear TD methods, which work in double precision.

    h is the function, θ its parameters, ζ the trace, α the step size, and D = c + γh(x⁺) - h(x) the TD error.
    With a linear function and the same step size, each method equals the linear one of the same name.

    Args:
        function: `function(theta, state)`, or an Equinox module of the state. By default, a small network.
        initial: The array θ at the start, unless the function is a module.
        discount: γ, from 0 to 1.
        lam: λ, the decay of the trace, from 0 to 1.
        step: A number or a schedule. By default Adam, with a decaying step size.
        width: The number of units in each of the default network's two hidden layers.
        control: For a simulator with real inputs, the function of the state that gives them. By default they
            are random.
    """

    def _bind_problem(self, spaces: Spaces, step_count: int | None) -> BoundProblem:
        if _get_input_space(spaces):  # the function does not depend on real inputs
            spaces = dataclasses.replace(spaces, action=None)
        return BoundProblem(self.get_problem_settings(), spaces, step_count)

    def prepare_learners(self, spaces: Spaces, step_count: int | None) -> LearnerFactory[FunctionResult]:
        input_space = _get_input_space(spaces)
        if self.control is not None and not (input_space and spaces.is_interactive):
            raise self.make_requirement_error("a simulator with real inputs to apply control")
        problem = self._bind_problem(spaces, step_count)
        module = self.make_template(problem.basis)
        if self.function is not None:
            check_module(module, problem.basis)
        make_result = partial(FunctionResult, spaces=problem.spaces, basis=problem.basis)
        return LearnerFactory(partial(TDLearner, self, problem, module, input_space), make_result)

    def plan_runs(self, source: Source, requested_steps: int | None) -> RunPlan[FunctionResult]:
        if isinstance(source, LinearSimulator):
            source = source.as_plant()
        return super().plan_runs(source, requested_steps)

    def is_resumable(self, source: Source) -> bool:
        return isinstance(source, LogSource)

    def evaluate_functions(self, source: Source) -> object:
        assert isinstance(source, LogSource)
        problem = self._bind_problem(source.spaces, None)
        basis = problem.basis
        states = np.arange(basis.state_count) if basis.state_count else as_float_matrix(source.sample_states)
        auxiliary = problem.second_basis
        outputs = [auxiliary.compute_matrix(states) if auxiliary.matrix is None else auxiliary.matrix]
        if self.function is not None:
            module = self.make_template(basis)
            theta = get_parameters(module)
            # At the initial θ, which is often zero, different functions can agree.
            probe = theta + np.random.default_rng(0).normal(0, _PROBE_DEVIATION, len(theta))
            with jax.enable_x64(True):
                outputs += [
                    theta,
                    *(np.asarray(compute_values(module, each, states)) for each in (theta, probe)),
                ]
        return outputs


@declare_record("neural.TD")
class TD(NonlinearMethod):
    """Nonlinear TD(λ) (9.43).

        ζ ← γλζ + ∇h(x),    θ ← θ + αDζ

    It needs states, costs and next states. Unlike the linear method it can diverge even with on-policy
    data; if it converges, then E[Dζ] = 0.

    >>> import costtogo as ctg
    >>> square = ctg.neural.TD(lambda theta, s: theta**2, 1.0, discount=0.5, step=0.1)
    >>> print(ctg.fit(square, ctg.Transitions([0], [1], [0])).theta)
    [1.1]
    """

    has_trace = True


@declare_record("neural.QLearning")
class QLearning(NonlinearMethod):
    """Q(0) (9.75), with the gradient as the eligibility vector. The function gives a value for each action.

        θ ← θ + α(c + γ min Q(x⁺, ·) - Q(x, u))∇Q(x, u)

    It needs finitely many actions, and samples that try them all. Nothing guarantees convergence.

    >>> import costtogo as ctg
    >>> table = ctg.neural.QLearning(lambda theta, s: theta[s], [[0, 0]], discount=0.5, step=0.1)
    >>> print(ctg.fit(table, ctg.Transitions([0], [1], [0], action=[1])).q)
    [[0.  0.1]]
    """

    is_control = True


@declare_record("neural.MSTD")
class MSTD(NonlinearMethod):
    """Descent on E[D²] (9.32).

        θ ← θ + αD(∇h(x) - γ∇h(x⁺))

    It needs what TD needs, and converges to a local minimum. Where transitions are random, that is not the
    value function.

    >>> import costtogo as ctg
    >>> square = ctg.neural.MSTD(lambda theta, s: theta**2, 1.0, discount=0.5, step=0.1)
    >>> print(ctg.fit(square, ctg.Transitions([0], [1], [0])).theta)
    [1.05]
    """

    def make_rule(self, problem: BoundProblem, parameter_count: int, state: RunState) -> DirectionRule:
        return ResidualGradientRule()


@declare_record("neural.MSBE", "auxiliary")
@dataclass(frozen=True, eq=False, kw_only=True)
class MSBE(NonlinearMethod):
    """Descent on the mean-square Bellman error (9.30).

        θ ← θ + αD Ê[∇h(x) - γ∇h(x⁺) | x]

    The conditional mean is estimated from earlier samples, whose gradients were taken at earlier θ. So the
    estimate is consistent only as θ converges, and the limit is a local minimum.

    Args:
        auxiliary: "counts" averages in each of finitely many states. Features give the mean by regression.

    >>> import costtogo as ctg
    >>> square = ctg.neural.MSBE(lambda theta, s: theta**2, 1.0, auxiliary="counts", discount=0.5, step=0.1)
    >>> print(ctg.fit(square, ctg.Transitions([0, 0], [1, 1], [0, 0])).theta)
    [1.05]
    """

    auxiliary: FeaturesLike

    def get_problem_settings(self) -> ProblemSettings:
        return super().get_problem_settings()._replace(auxiliary=get_auxiliary_features(self.auxiliary))

    def make_rule(self, problem: BoundProblem, parameter_count: int, state: RunState) -> DirectionRule:
        if problem.second_basis is not problem.basis:
            feature_count = problem.second_basis.parameter_count
            return RegressedBellmanRule.declare_state(state, feature_count, parameter_count)
        if not problem.basis.state_count:
            raise self.make_requirement_error("auxiliary features for real-valued states, which never repeat")
        return CountedBellmanRule.declare_state(state, problem.basis.state_count, parameter_count)
