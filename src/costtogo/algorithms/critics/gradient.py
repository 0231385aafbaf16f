"""The paper's stochastic-gradient critics, with checks for their divergence."""

import contextlib

import numpy as np

from costtogo._utils.arguments import as_matrix
from costtogo._utils.types import FloatArray
from costtogo.algorithms.critics.learner import CriticLearner
from costtogo.algorithms.critics.recursion import compute_value_matrix
from costtogo.algorithms.critics.settings import CriticSettings
from costtogo.backends.feedback_loop import FixedGain, run_feedback_loop
from costtogo.core.protocols import Estimate
from costtogo.core.simulators import FeedbackSimulator
from costtogo.core.state import RunState
from costtogo.errors import DivergenceError, PoorDataError
from costtogo.rules.critics import GradientCriticRule, improve_gain, update_input_rows
from costtogo.schedules import Schedule, as_schedule

_DIVERGENCE_FACTOR = 1e12  # times the cost of a typical step
_EVALUATION_STEPS_PER_ENTRY = 100  # of H; about what the rule needs to evaluate one gain
_MAX_NEGATIVE_EIGENVALUE = 0.1  # of the scaled P, relative to its largest
_INITIAL_COST_MULTIPLE = 3  # without a model the critic starts above the cost, which keeps H_uu positive


def make_default_schedule(variable_count: int) -> Schedule:
    """Return the gradient rule's schedule for `step=None`, for n + m variables."""
    return Schedule(0.25, 1.0, 2000.0 * variable_count**2)


class GradientLearner(CriticLearner):
    """The rule starts once it has the models that it needs and, for the default step size, the samples' scales."""

    def __init__(
        self, settings: CriticSettings, n: int, m: int, seed: np.random.SeedSequence, state: RunState
    ) -> None:
        warmup_count = 50 + 4 * (n + m) if settings.step is None else 2 * (n + m)
        super().__init__(settings, n, m, state, warmup_count)
        self._evaluation_steps = _EVALUATION_STEPS_PER_ENTRY * (n + m) ** 2
        default_period = 1 if settings.iteration == "greedy" else self._evaluation_steps
        self._has_started = state.declare_array("has_started", 1, np.bool_)
        self.rule = GradientCriticRule.declare_state(
            state.make_scope("rule"),
            self.K,
            is_action_dependent=settings.action_dependent,
            has_intercept=settings.intercept,
            schedule=make_default_schedule(n + m) if settings.step is None else as_schedule(settings.step),
            discount=float(settings.discount),
            improvement_period=settings.period or default_period,
            fits_gradient=settings.fits_gradient,
            is_normalized=bool(settings.normalise),
        )
        if settings.step is not None:
            with contextlib.suppress(PoorDataError):
                self.update_gain()

    def _start_rule(self) -> None:
        settings = self.settings
        rule = self.rule
        size = len(rule.W)
        if self.step_count[0]:
            scales = self.compute_scales()
        else:
            scales = np.r_[np.ones(self.n + self.m), abs(rule.G).max() or 1.0]
        typical_cost = scales[-1]
        rule.metric[:] = scales[:size] ** -2 / size if settings.step is None else 1.0
        if settings.initial is not None:
            W = as_matrix("initial", settings.initial, size, size)
        elif settings.uses_model:
            W = rule.G if settings.action_dependent else np.zeros((size, size))
        else:
            W = np.diag(
                rule.metric * (_INITIAL_COST_MULTIPLE * typical_cost if settings.step is None else 1.0)
            )
        rule.W[:] = (W + W.T) / 2
        rule.divergence_threshold[0] = _DIVERGENCE_FACTOR * max(
            typical_cost, (abs(np.diag(W)) / rule.metric).sum()
        )
        update_input_rows(rule)
        if settings.K is None and settings.iteration == "greedy":
            improve_gain(rule)
        self._has_started[0] = True

    def update_gain(self) -> None:
        if self.settings.uses_model:
            self.rule.F[:], self.rule.G[:] = self.compute_models()
        if self._has_started[0]:
            update_input_rows(self.rule)
        else:
            self._start_rule()
        self.freeze_exact_models()

    def process_block(self, simulator: FeedbackSimulator, rows: FloatArray) -> None:
        critic = self.rule if self._has_started[0] else FixedGain(self.K)
        if not run_feedback_loop(simulator, critic, rows):
            raise self._make_divergence_error(f"grew without bound by step {self.rule.update_count[0]:,}")

    def _make_divergence_error(self, symptom: str) -> DivergenceError:
        return DivergenceError(
            f"{type(self.settings).__name__} diverged: its critic {symptom}. The gradient rule need not converge at "
            "any step size, especially on unstable plants or on samples far from the optimal loop. "
            "Use update='least-squares', or try a stabilising K and a smaller step"
        )

    def _check_solution(self, P: FloatArray, H: FloatArray) -> None:
        """The rule can drift, or converge to a wrong root, while it stays bounded."""
        n = self.n
        rule = self.rule
        eigenvalues = np.linalg.eigvalsh(P / np.sqrt(np.outer(rule.metric[:n], rule.metric[:n])))
        if (
            eigenvalues[0] < -_MAX_NEGATIVE_EIGENVALUE * eigenvalues[-1]
            or np.linalg.eigvalsh(H[n:, n:])[0] <= 0
        ):
            raise self._make_divergence_error("predicts negative costs")
        spectral_radius = abs(np.linalg.eigvals(rule.F[:, :n] - rule.F[:, n:] @ self.K)).max()
        if rule.discount * spectral_radius**2 >= 1:
            raise self._make_divergence_error("gives a gain that does not stabilise the plant")

    def compute_estimate(self, is_final: bool) -> Estimate:
        if not self._has_started[0]:
            if self.settings.uses_model:
                self.compute_models()  # its error is more specific
            raise PoorDataError(
                f"the critic starts to learn after {self.stage_end[0]} samples, not {self.step_count[0]}"
            )
        rule = self.rule
        if self.settings.action_dependent:
            H = rule.W.copy()
            P = compute_value_matrix(H, self.K)
        else:
            P = rule.W.copy()
            H = rule.G + rule.discount * rule.F.T @ P @ rule.F
        if (
            rule.update_count[0] >= self._evaluation_steps
        ):  # before that, a poor critic is no sign of divergence
            self._check_solution(P, H)
        return {"K": self.K.copy(), "P": P, "H": H}
