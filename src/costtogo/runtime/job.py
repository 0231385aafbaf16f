"""Execute the runs of one fit, each in short calls, and gather their result."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from costtogo._utils.progress import ProgressBar
from costtogo._utils.threads import limit_blas_threads
from costtogo.backends.allocation import allocate_runs
from costtogo.core.protocols import Algorithm, Estimate, RunPlan
from costtogo.core.results import DIVERGED, FAILED
from costtogo.core.state import RunState
from costtogo.errors import CostToGoError, DivergenceError, InputError, NoSolutionError, PoorDataError
from costtogo.runtime.checkpoints import CheckpointWriter
from costtogo.runtime.runs import Run, RunResult, take_snapshot

_RUN_ERRORS = (DivergenceError, NoSolutionError, PoorDataError)  # these can end one run and not another
_CALL_SECONDS = 0.08  # Ctrl-C has to wait for a compiled call to return
_MIN_CALL_GROWTH = 0.5
_MAX_CALL_GROWTH = 16
# The second entry of a run's spawn key. A source's random numbers thus do not depend on the method.
_LEARNER_STREAM = 0
_SOURCE_STREAM = 1


def _take_failed_snapshot(run: Run, is_final: bool, error: CostToGoError) -> Estimate:
    status = DIVERGED if isinstance(error, DivergenceError) else FAILED
    return {"steps": run.step_count, "status": status, **run.learner.make_nan_estimate(is_final)}


def _stack_estimates(estimates: list[Estimate]) -> Estimate:
    return {name: np.array([estimate[name] for estimate in estimates]) for name in estimates[0]}


@dataclass
class Job[R]:
    """Everything that a worker needs to execute any run of a fit."""

    algorithm: Algorithm[R]
    plan: RunPlan[R]
    recorded_steps: list[int]
    entropy: int
    checkpoint_directory: Path | None = None
    steps_per_call: int = 64  # adapts to the speed of the runs; no result depends on it

    def _start_run(self, run_index: int, state: RunState) -> Run:
        learner_seed = np.random.SeedSequence(self.entropy, spawn_key=(run_index, _LEARNER_STREAM))
        source_seed = np.random.SeedSequence(self.entropy, spawn_key=(run_index, _SOURCE_STREAM))
        learner = self.plan.factory.make_learner(learner_seed, state.make_scope("learner"))
        return Run(state, learner, self.plan.source.open_reader(source_seed, state.make_scope("source")))

    def _feed_once(self, run: Run, target_step: int | None, bar: ProgressBar) -> int:
        """Make one short call to the learner, and return its number of steps."""
        if bar.is_cancelled:
            raise KeyboardInterrupt
        start_time = time.perf_counter()
        steps_per_call = self.steps_per_call
        max_step_count = (
            steps_per_call if target_step is None else min(steps_per_call, target_step - run.step_count)
        )
        step_count = run.reader.feed_learner(run.learner, max_step_count)
        if step_count == steps_per_call:
            growth = _CALL_SECONDS / (time.perf_counter() - start_time + 1e-9)
            self.steps_per_call = max(
                1, int(steps_per_call * min(max(growth, _MIN_CALL_GROWTH), _MAX_CALL_GROWTH))
            )
        run.step_count += step_count
        bar.add_steps(step_count)
        return step_count

    def _feed_until(
        self, run: Run, target_step: int | None, bar: ProgressBar, writer: CheckpointWriter | None
    ) -> CostToGoError | None:
        """Feed a run up to `target_step`, or to the end of its source. Return the error that ended the run, if any."""
        try:
            while run.step_count != target_step and self._feed_once(run, target_step, bar):
                if writer:
                    writer.save_if_due()
        except _RUN_ERRORS as error:
            return error
        if target_step is not None and run.step_count < target_step:
            raise InputError(f"the log ended after {run.step_count:,} rows, before step {target_step:,}")
        return None

    def _execute_run(self, run_index: int, state: RunState, bar: ProgressBar) -> RunResult:
        run = self._start_run(run_index, state)
        writer = (
            CheckpointWriter(self.checkpoint_directory, run_index, run) if self.checkpoint_directory else None
        )
        bar.add_steps(run.step_count)
        error = None
        for target_step in self.recorded_steps[len(run.curve) :]:
            error = error or self._feed_until(run, target_step, bar, writer)
            # If only the estimate fails here, the samples may just be too few so far, and the run continues.
            snapshot, _ = self._try_snapshot(run, error, is_final=False)
            run.curve.append(snapshot)
        error = error or self._feed_until(run, self.plan.step_count, bar, writer)
        if writer and not error:
            writer.save()
        final, error = self._try_snapshot(run, error, is_final=True)
        return RunResult(final, run.curve, error)

    @staticmethod
    def _try_snapshot(
        run: Run, error: CostToGoError | None, *, is_final: bool
    ) -> tuple[Estimate, CostToGoError | None]:
        if error is None:
            try:
                return take_snapshot(run.learner, run.step_count, is_final), None
            except _RUN_ERRORS as estimate_error:
                error = estimate_error
        return _take_failed_snapshot(run, is_final, error), error

    def execute_runs(self, run_indices: range, bar: ProgressBar | None = None) -> list[RunResult]:
        """Execute these runs one after another, on the calling thread."""
        bar = bar or ProgressBar()
        states = allocate_runs(len(run_indices))
        with limit_blas_threads():
            return [
                self._execute_run(index, state, bar) for index, state in zip(run_indices, states, strict=True)
            ]

    def make_result(self, run_results: list[RunResult], *, has_run_axis: bool = True) -> R:
        """Stack the runs' estimates into the algorithm's result. Without a run axis, there must be one run."""

        def gather_runs(estimates: list[Estimate]) -> Estimate:
            return _stack_estimates(estimates) if has_run_axis else estimates[0]

        curve = None
        if self.recorded_steps:
            curve_fields = gather_runs([_stack_estimates(result.curve) for result in run_results])
            curve = self.plan.factory.make_result(algorithm=self.algorithm, **curve_fields)
        final_fields = gather_runs([result.final for result in run_results])
        return self.plan.factory.make_result(algorithm=self.algorithm, curve=curve, **final_fields)
