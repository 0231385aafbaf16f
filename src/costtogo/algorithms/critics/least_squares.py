"""The default critics: the mean recursion, run to its limit on sufficient statistics."""

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.algorithms.critics.learner import MAX_QUADRATIC_CONDITION, CriticLearner
from costtogo.algorithms.critics.recursion import (
    MAX_IMPROVEMENTS,
    Backup,
    Iterates,
    run_greedy_iteration,
    run_policy_iteration,
)
from costtogo.algorithms.critics.settings import CriticSettings
from costtogo.algorithms.critics.statistics import (
    Regression,
    compute_quadratic_features,
    project_to_psd,
    unpack_symmetric,
)
from costtogo.backends.feedback_loop import FixedGain, run_feedback_loop
from costtogo.core.protocols import Estimate
from costtogo.core.results import CONVERGED
from costtogo.core.simulators import FeedbackSimulator
from costtogo.core.state import RunState
from costtogo.errors import NoSolutionError
from costtogo.solvers.riccati import solve_riccati, warn_if_unstable

_MAX_EVALUATION_ERROR = 0.1  # relative; policy iteration improves a gain only on an evaluation this accurate


class LeastSquaresLearner(CriticLearner):
    def __init__(
        self, settings: CriticSettings, n: int, m: int, seed: np.random.SeedSequence, state: RunState
    ) -> None:
        super().__init__(settings, n, m, state, warmup_count=2 * (n + m))
        self._feature_count = (n + m) * (n + m + 1) // 2
        #: Without a model: the regression of the cost and of the features of the next x on those of z.
        self._moments = None
        if not settings.uses_model:
            self._moments = Regression(
                "the Q-function",
                regressor_count=self._feature_count + int(settings.intercept),
                output_count=1 + n * (n + 1) // 2,
                max_condition=MAX_QUADRATIC_CONDITION,
                state=state.make_scope("moment_regression"),
            )
        if settings.period:
            self.stage_end[0] = settings.period

    def process_block(self, simulator: FeedbackSimulator, rows: FloatArray) -> None:
        run_feedback_loop(simulator, FixedGain(self.K), rows)
        if self._moments:
            z_features = compute_quadratic_features(rows[:, : self.n + self.m])
            next_features = compute_quadratic_features(rows[:, self.n + self.m : -1])
            intercept = np.ones((len(rows), int(self.settings.intercept)))
            self._moments.add(z_features, intercept, rows[:, -1:], next_features)

    def update_gain(self) -> None:
        if self.settings.period:
            self.stage_end[0] = self.step_count[0] + self.settings.period
        if self.settings.iteration == "greedy" or self._is_evaluation_accurate():
            self.K[:] = self._solve_statistics(max_improvements=1).K

    def _is_evaluation_accurate(self) -> bool:
        regressions = [self._moments] if self._moments else self.get_regressions()
        return all(
            regression.estimate_relative_error() <= _MAX_EVALUATION_ERROR for regression in regressions
        )

    def _build_backup(self) -> Backup:
        if not self._moments:
            return Backup.from_model(*self.compute_models(), self.settings.discount)
        matrices = unpack_symmetric(self._moments.solve()[:, : self._feature_count])
        G = project_to_psd(matrices[0], self.compute_scales()[: self.n + self.m])
        return Backup(G, self.settings.discount * matrices[1:])

    def _solve_statistics(self, max_improvements: int, is_final: bool = False) -> Iterates:
        n = self.n
        discount = self.settings.discount
        if self.settings.iteration == "policy":
            backup = self._build_backup()
            iterates = run_policy_iteration(backup, self.K, max_improvements)
            if iterates is None:  # more samples can show that an earlier improvement was not stabilising
                iterates = run_policy_iteration(backup, self.initial_gain, max_improvements)
            if iterates is None:
                raise NoSolutionError(
                    "policy iteration needs a stabilising gain to start from: pass one as K"
                )
            return iterates
        if self._moments:
            backup = self._build_backup()
            scales = self.compute_scales()
            return run_greedy_iteration(backup, self.K, np.diag(scales[-1] / scales[:n] ** 2))
        F, G = self.compute_models()
        K, P, poles = solve_riccati(F[:, :n], F[:, n:], G[:n, :n], G[n:, n:], G[:n, n:], discount)
        if is_final:
            warn_if_unstable(poles, discount)
        return Iterates(K, P, G + discount * F.T @ P @ F)

    def compute_estimate(self, is_final: bool) -> Estimate:
        return self._solve_statistics(MAX_IMPROVEMENTS, is_final)._asdict() | {"status": CONVERGED}
