"""Runs of the batch least-squares methods: in one pass, or with a long log in partitions on all cores."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from costtogo._compiler.random import RngState
from costtogo._utils.linear_algebra import solve_least_norm
from costtogo._utils.threads import map_ordered
from costtogo._utils.types import Array, FloatArray
from costtogo.algorithms.linear.assembly import MIN_SAMPLE_STRIDE, assemble_agent
from costtogo.algorithms.linear.intervals import SNAPSHOT_CAPACITY, SumsHistory, compute_interval_fields
from costtogo.algorithms.linear.learner import LinearLearner
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.algorithms.linear.settings import LinearSettings
from costtogo.backends.agent import NEVER, Agent
from costtogo.core.protocols import Estimate, Learner
from costtogo.core.results import CONVERGED
from costtogo.core.state import RunState, add_prefix, select_prefix
from costtogo.core.transitions import Transitions
from costtogo.errors import PoorDataError
from costtogo.rules.least_squares import BLOCK_ROWS, BlockSumsRule, LeastSquaresSums, SumsRule

PARTITION_ROWS = 2**16  # fixed, so that the result depends on neither the chunks nor the cores
_MAX_ROW_WISE_PARAMETERS = 4  # a matrix product per block pays only beyond this


def solve_equations(
    A: FloatArray, b: FloatArray, ridge: float, *, must_be_consistent: bool = True
) -> FloatArray:
    """Solve (A + ridge·I)θ = b, or raise an error that names the cause."""
    if not np.isfinite(A).all() or not np.isfinite(b).all():
        raise PoorDataError("the sums overflowed; scale the features or the costs down")
    theta, is_consistent = solve_least_norm(A + ridge * np.eye(len(A)), b)
    if must_be_consistent and not is_consistent:
        raise PoorDataError(
            "the least-squares equations have no solution: the samples are too few, or without a discount some "
            "states never reach the end of an episode. Give more samples, a discount below 1, or a ridge"
        )
    return theta


class BatchLearner(LinearLearner):
    """Only sums the equations, and solves them for each estimate."""

    def __init__(
        self,
        method: LinearSettings,
        problem: BoundProblem,
        ridge: float,
        seed: np.random.SeedSequence,
        state: RunState,
    ) -> None:
        super().__init__(method, problem, seed, state)
        self.ridge = ridge

    def _make_agent(self, state: RunState, rng_state: RngState) -> Agent:
        self.sums = self._declare_sums(state)
        if (
            self.problem.basis.is_sparse
            or self.problem.second_basis.is_sparse
            or self.problem.parameter_count <= _MAX_ROW_WISE_PARAMETERS
        ):
            self.rule = SumsRule(self.sums)
            stride = MIN_SAMPLE_STRIDE
        else:
            self.rule = BlockSumsRule.declare_state(state.make_scope("rule"), self.sums)
            stride = BLOCK_ROWS
        recorded_sums = self.sums if self.keeps_intervals else self.sums[:0]
        copies = self.method.get_parameter_copies(self.rule)
        return assemble_agent(
            self.method, self.problem, state, self.rule, copies, rng_state, recorded_sums, stride
        )

    def clear_sums(self) -> None:
        """Forget everything but the trace."""
        self.sums[:] = 0
        self.agent.counters[:] = (0, self.agent.sample_stride if self.keeps_intervals else NEVER)
        self.agent.sums_history.counters[:] = (0, 1)

    def get_sums_history(self) -> SumsHistory:
        sums = self.sums.copy()
        if isinstance(self.rule, BlockSumsRule):
            LeastSquaresSums.from_flat(sums).A[:] += self.rule.compute_pending_sum(self.step_count)
        return super().get_sums_history()._replace(sums=sums)

    def solve_history(self, history: SumsHistory, is_final: bool) -> Estimate:
        """Compute the estimate that these sums give."""
        is_average_cost = self.method.is_average_cost
        sums = LeastSquaresSums.from_flat(history.sums)
        mean_cost = sums.cost / max(history.step_count, 1) if is_average_cost else 0.0
        # With average cost, the ends of the trajectory make the singular equations slightly inconsistent.
        theta = solve_equations(
            sums.A, sums.b - mean_cost * sums.trace, self.ridge, must_be_consistent=not is_average_cost
        )
        estimate: Estimate = {"theta": theta, "status": CONVERGED}
        if is_average_cost:
            estimate["average_cost"] = mean_cost
        if is_final and self.keeps_intervals:
            estimate |= compute_interval_fields(
                history, skips_transient=False, is_average_cost=is_average_cost
            )
        return estimate

    def compute_estimate(self, is_final: bool) -> Estimate:
        self._check_row_order()
        return self.solve_history(self.get_sums_history(), is_final)


class PartitionedLearner(Learner):
    """Gives each partition of a log its own learner, which first builds its trace on the `overlap` rows before it."""

    def __init__(
        self, make_learner: Callable[[RunState], BatchLearner], overlap: int, state: RunState
    ) -> None:
        self._make_learner = make_learner
        self._overlap = overlap
        self._current_state = RunState()
        self._current = make_learner(self._current_state)  # of the unfinished partition
        self._recent_rows: Transitions | None = None
        self._row_count = state.declare_array("row_count", 1, np.int64)
        self._finished_sums = state.declare_array("finished_sums", len(self._current.sums))
        self._rows_per_snapshot = state.declare_array(
            "rows_per_snapshot", 1, np.int64, 2 * PARTITION_ROWS // SNAPSHOT_CAPACITY
        )
        self._snapshots: list[FloatArray] = []  # of the finished partitions

    def learn(self, chunk: Transitions) -> None:
        row_count = int(self._row_count[0])
        boundaries = [
            0,
            *range(PARTITION_ROWS - row_count % PARTITION_ROWS, len(chunk) + 1, PARTITION_ROWS),
            len(chunk),
        ]
        tasks = [
            partial(self._learn_partition, chunk, start, stop)
            for start, stop in itertools.pairwise(boundaries)
        ]
        for index, (learner, state) in enumerate(map_ordered(tasks)):
            if index == len(tasks) - 1:
                self._current = learner
                self._current_state = state
            else:
                first_row = row_count + boundaries[index + 1] - PARTITION_ROWS
                self._snapshots, self._rows_per_snapshot[0] = self._extend_snapshots(learner, first_row)
                self._finished_sums += learner.sums
        self._recent_rows = self._get_rows_before(chunk, len(chunk))
        self._row_count += len(chunk)

    def _get_rows_before(self, chunk: Transitions, row: int) -> Transitions | None:
        if not self._overlap:
            return None
        rows = chunk[max(row - self._overlap, 0) : row]
        return (self._recent_rows.followed_by(rows) if self._recent_rows else rows.copy())[-self._overlap :]

    def _learn_partition(self, chunk: Transitions, start: int, stop: int) -> tuple[BatchLearner, RunState]:
        if start == 0:
            state = self._current_state
            learner = self._current
        else:
            state = RunState()
            learner = self._make_learner(state)
            previous_rows = self._get_rows_before(chunk, start)
            if previous_rows:
                learner.learn(previous_rows)
                learner.clear_sums()
        if start < stop:
            learner.learn(chunk[start:stop])
        return learner, state

    def _extend_snapshots(self, learner: BatchLearner, first_row: int) -> tuple[list[FloatArray], int]:
        """Return the snapshots with those of the partition that begins at `first_row`, and their spacing."""
        snapshots = list(self._snapshots)
        spacing = int(self._rows_per_snapshot[0])
        own = learner.get_sums_history()
        while learner.keeps_intervals and (len(snapshots) + 1) * spacing <= first_row + own.step_count:
            own_row = (len(snapshots) + 1) * spacing - first_row
            snapshots.append(self._finished_sums + own.snapshots[own_row // own.steps_per_snapshot - 1])
            if len(snapshots) == SNAPSHOT_CAPACITY:
                snapshots = snapshots[1::2]
                spacing *= 2
        return snapshots, spacing

    def compute_estimate(self, is_final: bool) -> Estimate:
        history = self._current.get_sums_history()
        row_count = int(self._row_count[0])
        if row_count >= PARTITION_ROWS:
            snapshots, spacing = self._extend_snapshots(self._current, row_count - history.step_count)
            history = SumsHistory(self._finished_sums + history.sums, row_count, np.array(snapshots), spacing)
        return self._current.solve_history(history, is_final)

    def make_nan_estimate(self, is_final: bool) -> Estimate:
        return self._current.make_nan_estimate(is_final)

    def get_extra_state(self) -> dict[str, Array]:
        recent_columns = self._recent_rows.get_columns() if self._recent_rows else {}
        arrays = add_prefix("current", self._current_state.get_arrays()) | add_prefix(
            "recent_rows", recent_columns
        )
        return arrays | {"snapshots": np.array(self._snapshots)}

    def set_extra_state(self, arrays: Mapping[str, Array]) -> None:
        self._current_state.restore_arrays(select_prefix("current", arrays))
        recent_columns = select_prefix("recent_rows", arrays)
        self._recent_rows = Transitions(**recent_columns) if recent_columns else None
        self._snapshots = list(arrays["snapshots"])
