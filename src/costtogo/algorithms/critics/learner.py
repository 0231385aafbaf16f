"""What the least-squares and gradient critics share: the closed loop, and the models of the plant and the cost.

n and m are the numbers of states and inputs. A sample is the row (x, u, next x, cost).
"""

import contextlib
from abc import abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array, as_matrix
from costtogo._utils.matrices import build_cost_matrix
from costtogo._utils.types import FloatArray
from costtogo.algorithms.critics.settings import CriticSettings
from costtogo.algorithms.critics.statistics import (
    Regression,
    compute_quadratic_features,
    project_to_psd,
    unpack_symmetric,
)
from costtogo.backends.feedback_loop import LoggedSamples
from costtogo.core.protocols import Estimate, Learner
from costtogo.core.simulators import CompiledSimulator, FeedbackSimulator
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions, as_float_matrix
from costtogo.errors import InputError, NoSolutionError, PoorDataError
from costtogo.models.linear_quadratic import LinearFeedbackSimulator

_BLOCK_ROWS = 2048  # fits into the processor's cache
# Quadratic features have about the squared condition number of the samples.
_MAX_LINEAR_CONDITION = 1e8
MAX_QUADRATIC_CONDITION = 1e12


class CriticLearner(Learner):
    """Samples arrive in stages that double in length. After each, `update_gain` may change the gain."""

    def __init__(self, settings: CriticSettings, n: int, m: int, state: RunState, warmup_count: int) -> None:
        self.settings = settings
        self.n = n
        self.m = m
        self.initial_gain = np.zeros((m, n)) if settings.K is None else as_matrix("K", settings.K, m, n)
        self.K = state.declare_array("gain", (m, n), initial=self.initial_gain)
        self.step_count = state.declare_array("step_count", 1, np.int64)
        self.stage_end = state.declare_array("stage_end", 1, np.int64, warmup_count)
        self._warmup_rows = state.declare_array("warmup_rows", (warmup_count, 2 * n + m + 1))

        self._plant: FloatArray | Regression | None = None
        if settings.A is not None:
            self._plant = np.hstack([as_matrix("A", settings.A, n, n), as_matrix("B", settings.B, n, m)])
        elif settings.uses_model:
            self._plant = Regression(
                "the plant", n + m, n, _MAX_LINEAR_CONDITION, state.make_scope("plant_regression")
            )
        self._cost: FloatArray | Regression | None = None
        if settings.Q is not None and settings.R is not None:
            self._cost = build_cost_matrix(settings.Q, settings.R, settings.N, n, m)
        elif settings.uses_model:
            feature_count = (n + m) * (n + m + 1) // 2
            self._cost = Regression(
                "the cost", feature_count, 1, MAX_QUADRATIC_CONDITION, state.make_scope("cost_regression")
            )

    @abstractmethod
    def process_block(self, simulator: FeedbackSimulator, rows: FloatArray) -> None:
        """Have the simulator fill these rows, and learn from them."""

    @abstractmethod
    def update_gain(self) -> None:
        """Act on the samples of the stage that has ended."""

    def learn(self, chunk: Transitions) -> None:
        if chunk.action is None or chunk.terminated.any():
            raise self.settings.make_requirement_error(
                "the inputs as `action`, and no termination: mark a restart as truncated"
            )
        x = as_float_matrix(chunk.state)
        u = as_float_matrix(chunk.action)
        if (x.shape[1], u.shape[1]) != (self.n, self.m):
            raise InputError(
                f"expected {self.n} states and {self.m} inputs, got {x.shape[1]} and {u.shape[1]}"
            )
        self._process_rows(
            LoggedSamples(), np.ascontiguousarray(np.column_stack([x, u, chunk.next_state, chunk.cost]))
        )

    def run_simulator(self, simulator: CompiledSimulator, step_count: int) -> None:
        if not isinstance(simulator, LinearFeedbackSimulator):
            raise self.settings.make_requirement_error("a LinearQuadratic simulator or a log")
        rows = np.empty((min(step_count, _BLOCK_ROWS), 2 * self.n + self.m + 1))
        for start in range(0, step_count, _BLOCK_ROWS):
            self._process_rows(simulator, rows[: step_count - start])

    def _process_rows(self, simulator: FeedbackSimulator, rows: FloatArray) -> None:
        while len(rows):
            step_count = int(self.step_count[0])
            block = rows[: min(self.stage_end[0] - step_count, _BLOCK_ROWS)]
            rows = rows[len(block) :]
            self.process_block(simulator, block)
            if isinstance(self._plant, Regression) and not self._plant.is_frozen:
                self._plant.add(block[:, :-1])
            if isinstance(self._cost, Regression) and not self._cost.is_frozen:
                self._cost.add(compute_quadratic_features(block[:, : self.n + self.m]), block[:, -1:])
            unfilled = self._warmup_rows[step_count : step_count + len(block)]
            unfilled[:] = block[: len(unfilled)]
            self.step_count += len(block)
            if self.step_count[0] == self.stage_end[0]:
                self.stage_end *= 2
                with contextlib.suppress(PoorDataError, NoSolutionError):  # later samples may resolve it
                    self.update_gain()

    def compute_scales(self) -> FloatArray:
        """Return the root mean square of each entry of a row, over the first samples."""
        scales = np.sqrt(np.mean(self._warmup_rows[: self.step_count[0]] ** 2, axis=0))
        return np.where(scales, scales, 1.0)

    def compute_models(self) -> tuple[FloatArray, FloatArray]:
        """Return F = [A B] and the cost matrix G, as given or as fitted."""
        F = self._plant.solve() if isinstance(self._plant, Regression) else self._plant
        G = self._cost
        if isinstance(G, Regression):
            G = project_to_psd(unpack_symmetric(G.solve()[0]), self.compute_scales()[: self.n + self.m])
        assert F is not None
        assert G is not None
        return F, G

    def get_regressions(self) -> list[Regression]:
        """Return the models that are fitted."""
        return [model for model in (self._plant, self._cost) if isinstance(model, Regression)]

    def freeze_exact_models(self) -> None:
        """Stop the regressions that have no noise, since they cost more than a gradient step."""
        for regression in self.get_regressions():
            regression.freeze_if_exact()

    def act(self, state: ArrayLike) -> FloatArray:
        x = as_finite_array("state", state)
        if x.size != self.n:
            raise InputError(f"a state must have {self.n} entries, but has shape {x.shape}")
        return -self.K @ x.reshape(self.n)

    def make_nan_estimate(self, is_final: bool) -> Estimate:
        shapes = {"K": (self.m, self.n), "P": (self.n, self.n), "H": (self.n + self.m, self.n + self.m)}
        return {name: np.full(shape, np.nan) for name, shape in shapes.items()}
