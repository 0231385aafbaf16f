"""Measure the mean-square error of the values in short runs of the method itself.

The mean dynamics assume small steps and many visits to every state. Short runs, in which neither holds, are cheap.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.algorithms.linear.method import LinearMethod
from costtogo.core.protocols import Learner, Source, TransitionReader
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions
from costtogo.diagnostics.steady_state import SteadyState
from costtogo.errors import CostToGoError
from costtogo.sources.logs import LogSource

# The mean square of these many runs has a standard error of at most 25% and 50%.
_MAX_RUN_COUNT = 32
_MIN_RUN_COUNT = 8
_GROWTH = math.sqrt(2)  # of the number of samples between measurements
# Work is counted in units of about a nanosecond. A clock would make the result depend on the machine.
_WORK_BUDGET = 1e9
_STEP_WORK = 30  # of a step with a table, sampling included
_WORK_PER_MATRIX_ENTRY = 0.5  # in a step
_SOLVE_WORK_PER_CUBE = 2.0  # of all the solves in a batch method's run, per cube of the parameter count


def _estimate_step_work(steady_state: SteadyState) -> float:
    method = steady_state.method
    basis = steady_state.problem.basis
    size = steady_state.parameter_count
    active_count = basis.active_count * (basis.action_count or 1)
    if method.lam:
        active_count = size
    if not method.count_matrices(steady_state.problem):
        return _STEP_WORK + active_count
    row_count = active_count if method.is_batch else size
    return _STEP_WORK + active_count + _WORK_PER_MATRIX_ENTRY * row_count * size


class _PilotRun:
    def __init__(self, learner: Learner, reader: TransitionReader) -> None:
        self._learner = learner
        self._reader = reader
        self._step_count = 0
        self._has_failed = False

    def compute_theta(self, step_count: int) -> FloatArray | None:
        """Continue to `step_count` steps. Return θ, or None if the run has diverged or has too few samples so far."""
        try:
            while self._step_count < step_count and not self._has_failed:
                self._step_count += self._reader.feed_learner(self._learner, step_count - self._step_count)
        except CostToGoError:
            self._has_failed = True
        if self._has_failed:
            return None
        try:
            return np.asarray(self._learner.compute_estimate(is_final=False)["theta"])
        except CostToGoError:
            return None


class PilotRuns:
    """Seeded runs in a model, or on stretches of a log.

    Attributes:
        max_sample_count: The length of the longest runs that the budget, or the log, allows.
    """

    def __init__(self, steady_state: SteadyState, root: FloatArray) -> None:
        self._steady_state = steady_state
        self._root = root
        self._metric = steady_state.compute_value_metric()
        self._step_work = _estimate_step_work(steady_state)
        self._solve_work = 0.0
        if steady_state.method.is_batch:
            self._solve_work = _SOLVE_WORK_PER_CUBE * steady_state.parameter_count**3
        self.max_sample_count = int((_WORK_BUDGET / _MIN_RUN_COUNT - self._solve_work) / self._step_work)
        if isinstance(steady_state.source, Transitions):  # longer stretches would overlap too much
            self.max_sample_count = min(self.max_sample_count, len(steady_state.source) // _MIN_RUN_COUNT)

    def _count_runs(self, sample_count: int) -> int:
        affordable_count = int(_WORK_BUDGET / (sample_count * self._step_work + self._solve_work))
        return min(affordable_count, _MAX_RUN_COUNT)

    def _iterate_sources(self) -> Iterator[Source]:
        source = self._steady_state.source
        if not isinstance(source, Transitions):
            yield from itertools.repeat(self._steady_state.make_endless_simulator(source.mdp))
            return
        rng = np.random.default_rng(0)
        while True:
            start = rng.integers(len(source) - self.max_sample_count)
            yield LogSource([source[start : start + self.max_sample_count]])

    def _make_method(self) -> LinearMethod:
        method = self._steady_state.method
        problem = self._steady_state.problem
        if method.count_matrices(problem) and method.keeps_intervals(problem):
            return dataclasses.replace(
                method, intervals=False
            )  # their snapshots would take most of the memory
        return method

    def _start_runs(self) -> Iterator[_PilotRun]:
        method = self._make_method()
        for run_index, source in enumerate(self._iterate_sources()):
            learner_seed, source_seed = np.random.SeedSequence(run_index).spawn(2)
            learner = method.make_learner(self._steady_state.problem, learner_seed, RunState())
            yield _PilotRun(learner, source.open_reader(source_seed, RunState()))

    def _compute_squared_error(self, theta: FloatArray | None) -> float:
        if theta is None:
            return math.inf
        errors = np.where(np.diag(self._metric) > 0, theta - self._root, 0)
        if not np.isfinite(errors).all():  # LSPI gives an action that it has not seen an infinite value
            return math.inf
        return max(float(errors @ self._metric @ errors), 0.0)

    def _measure_error(self, runs: list[_PilotRun], sample_count: int) -> float:
        total = 0.0
        for run in runs:
            total += self._compute_squared_error(run.compute_theta(sample_count))
            if math.isinf(total):  # the other runs catch up at a later measurement
                break
        return total / len(runs)

    def iterate_errors(self) -> Iterator[tuple[int, float]]:
        """Yield growing numbers of samples, each with its mean-square error, which is infinite if a run has failed."""
        runs = list(itertools.islice(self._start_runs(), self._count_runs(1)))
        sample_count = 1
        while sample_count <= self.max_sample_count:
            del runs[self._count_runs(sample_count) :]
            yield sample_count, self._measure_error(runs, sample_count)
            sample_count = math.ceil(sample_count * _GROWTH)
