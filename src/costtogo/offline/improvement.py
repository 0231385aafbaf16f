"""A better policy than the logged one, chosen on half of the log and measured on the other half."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse

from costtogo._utils.arguments import check_range, make_generator
from costtogo._utils.json_values import to_json_value
from costtogo._utils.text import format_table
from costtogo._utils.threads import limit_blas_threads
from costtogo._utils.types import BoolArray, FloatArray, IntArray, JSONObject, Seed, SparseMatrix
from costtogo.errors import InputError, PoorDataError
from costtogo.offline.estimation.bellman_model import Objective, fit_values, make_objective
from costtogo.offline.estimation.intervals import Interval
from costtogo.offline.estimation.selection import PolicyFits
from costtogo.offline.estimation.verdict import StartAnalysis
from costtogo.offline.log import BATCH_COUNT, FOLDS_PER_BATCH, DecisionLog
from costtogo.offline.policies import DecisionPolicy, TablePolicy
from costtogo.offline.regression.fitting import Regression
from costtogo.offline.regression.rules import Rule, summarize_policy
from costtogo.offline.states import append_columns, make_label_series
from costtogo.offline.summaries import (
    CONFOUNDING_NOTE,
    Evidence,
    convert_calibration,
    convert_estimates,
    count_decisions,
    find_most_visited,
)
from costtogo.offline.tabular.counts import PairCounts, count_pairs
from costtogo.offline.tabular.model import build_tabular_model, make_logged_policy, measure_tabular_overlap
from costtogo.offline.tabular.search import choose_tabular_policy, make_policy_matrix
from costtogo.tables.sources import TableSource

_MIN_DECISION_COUNT = 10 * BATCH_COUNT
_MIN_MEASURED_ROW_COUNT = 2  # of a changed pair in the measuring half, for its scatter to show
_SAFETY_LEVEL = 0.98  # two-sided, so that at most 1 log in 100 certifies a policy that is worse
_PRINTED_STATE_COUNT = 40
_KEPT_ACTION = "(as logged)"


class _PolicyTable(NamedTuple):
    """The policy in every state of a tabular log."""

    counts: PairCounts
    matrix: FloatArray
    actions: IntArray  #: -1 where the logged behaviour is kept

    @property
    def probabilities(self) -> SparseMatrix:
        counts = self.counts
        chosen = self.actions[counts.states]
        values = np.where(chosen < 0, counts.frequencies, chosen == counts.actions)
        shape = (counts.state_count, len(counts.log.actions))
        probabilities = scipy.sparse.csr_array((values, (counts.states, counts.actions)), shape)
        probabilities.eliminate_zeros()
        return probabilities


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Improvement(Evidence):
    """The result of `improve`.

    Attributes:
        gain: `(value, low, high)` from an episode's start. Positive is better, for costs as for rewards.
        policy: The new policy, which can be saved and applied without the log.
        rules: A summary of the policy, if the log is not tabular.
        changed_fraction: The fraction of the logged rows in whose state the policy decides for itself.
    """

    log: DecisionLog
    gain: Interval
    policy: DecisionPolicy
    rules: list[Rule]
    changed_fraction: float
    _table: _PolicyTable | None

    def get_action_probabilities(self, states: TableSource) -> FloatArray:
        """Return the probabilities [row, action], with a row of NaN where the logged behaviour is kept.

        Args:
            states: A data frame or a file with the state columns.
        """
        return self.policy.get_action_probabilities(states)

    def save(self, path: str | Path) -> None:
        """Write the policy as an .npz file with no pickle, which `costtogo.load` opens."""
        self.policy.save(path)

    def _get_table(self) -> _PolicyTable:
        if self._table is None:
            raise InputError(
                "the log's states are not tabulated, so the policy has no table; use get_action_probabilities or "
                "save, or read the log with labels=True"
            )
        return self._table

    @property
    def chances(self) -> FloatArray:
        """The probabilities [state, action] in a tabular log, with the logged frequencies where they are kept."""
        probabilities: FloatArray = self._get_table().probabilities.toarray()
        return probabilities

    @property
    def changed(self) -> BoolArray:
        """Whether the policy departs from the logged behaviour, in each state of a tabular log."""
        return self._get_table().actions >= 0

    @property
    def visits(self) -> IntArray:
        """The number of rows that show each state of a tabular log."""
        return self._get_table().counts.visits.astype(int)

    def to_frame(self) -> pl.DataFrame:
        """Return the policy table of a tabular log: the state columns, the action, `probability` and `changed`."""
        table = self._get_table()
        entries = table.probabilities.tocoo()
        columns = [
            make_label_series(self.log.action_column, self.log.actions).gather(entries.col),
            pl.Series("probability", entries.data),
            pl.Series("changed", self.changed[entries.row]),
        ]
        return append_columns(self.log.space.make_frame(table.matrix[entries.row]), columns)

    def to_dict(self) -> JSONObject:
        """Return what `--json` prints."""
        fields = {
            "gain": self.gain.value,
            "low": self.gain.low,
            "high": self.gain.high,
            "changed_fraction": self.changed_fraction,
            "policy": self.to_frame().to_dict(as_series=False) if self._table else None,
            "rules": [rule._asdict() for rule in self.rules],
        }
        json_fields: JSONObject = to_json_value(fields)
        return json_fields | super().to_dict()

    @property
    def headline(self) -> str:
        if not self.changed_fraction:
            return "NO IMPROVEMENT can be shown."
        span = f"the first {self.horizon:,} steps of an episode gain" if self.horizon else "an episode gains"
        gain = f"{span} {self.describe_interval(self.gain)}"
        if not self.trusted:
            return f"NO IMPROVEMENT can be shown: {gain}."
        if self._table:
            return (
                f"IMPROVED. With changes in {self.changed.sum():,} of {len(self.changed):,} states, {gain}."
            )
        return f"IMPROVED. With the policy deciding {self.changed_fraction:.0%} of the rows, {gain}."

    def list_rows(self, max_count: int) -> list[list[object]]:
        """Return a header and at most `max_count` rows: the changes in the most visited states, or else the rules."""
        if self._table is None:
            rules: list[list[object]] = [
                [
                    rule.condition,
                    _KEPT_ACTION if rule.action is None else rule.action,
                    f"{rule.fraction:.0%}",
                    f"{rule.agreement:.0%}",
                ]
                for rule in self.rules[:max_count]
            ]
            return [["where", "new action", "rows", "agreement"], *rules]
        changed = np.flatnonzero(self.changed)
        visits = self.visits
        changes: list[list[object]] = [
            [self.log.states[state], self.log.actions[self._table.actions[state]], visits[state]]
            for state in changed[find_most_visited(visits[changed], max_count)]
        ]
        return [["state", "new action", "visits"], *changes]

    def __repr__(self) -> str:
        return self._format_text(
            self.headline, [format_table(self.list_rows(_PRINTED_STATE_COUNT))] if self.trusted else []
        )


class _Proposal(NamedTuple):
    policy: DecisionPolicy
    fits: PolicyFits  #: to the measuring half
    other_td_moments: FloatArray  #: from the choosing half
    changed_fraction: float
    rules: list[Rule]
    table: _PolicyTable | None


def _propose_table(
    log: DecisionLog, matrix: FloatArray, choosing: DecisionLog, measuring: DecisionLog, objective: Objective
) -> _Proposal:
    all_counts = count_pairs(log)
    build_tabular_model(
        all_counts, make_logged_policy(all_counts), objective
    )  # refuses an infinite total cost
    actions, td_moments = choose_tabular_policy(count_pairs(choosing), objective)
    counts = count_pairs(measuring)
    pairs = counts.find_pairs(np.arange(counts.state_count), actions.clip(0))
    actions = np.where(np.append(counts.row_counts, 0)[pairs] >= _MIN_MEASURED_ROW_COUNT, actions, -1)
    probabilities = make_policy_matrix(actions, len(log.actions))
    fits = PolicyFits(
        fit_values(build_tabular_model(counts, make_logged_policy(counts), objective)),
        fit_values(build_tabular_model(counts, probabilities, objective)),
        measure_tabular_overlap(counts, probabilities),
    )
    changed = np.flatnonzero(actions >= 0)
    policy = TablePolicy(
        space=log.space,
        action_column=log.action_column,
        actions=log.actions,
        state_matrix=matrix[changed],
        probabilities=probabilities[changed],
    )
    changed_fraction = float(all_counts.visits[changed].sum() / all_counts.visits.sum())
    return _Proposal(
        policy, fits, td_moments, changed_fraction, [], _PolicyTable(all_counts, matrix, actions)
    )


def _propose_regression(choosing: DecisionLog, measuring: DecisionLog, objective: Objective) -> _Proposal:
    policy, basis, td_moments = Regression(choosing, objective).choose_policy()
    regression = Regression(measuring, objective)
    basis = replace(basis, other_terms=[*basis.other_terms, *regression.confounder_terms])
    fits = regression.fit_policies(basis, policy.compute_probabilities)
    rules = summarize_policy(policy, regression.sample.state)
    return _Proposal(policy, fits, td_moments, sum(fits.overlap.histogram), rules, None)


def improve(
    log: DecisionLog, discount: float, horizon: int | None = None, *, level: float = 0.95, rng: Seed = 0
) -> Improvement:
    """Find a better policy than the logged one, and measure its gain.

    Half of the episodes choose the policy by policy iteration on a least-squares model. It departs from the
    logged behaviour only for an action that was tried ten times in such states, and beats the behaviour by a
    standard error. The other half measure its gain as `evaluate` would, which avoids selection bias. The
    result is trusted if the gain is positive with 99% confidence and passes the checks of `evaluate`.

    Args:
        log: The result of `read_decisions`, with an action column.
        discount: The weight of the next step, from 0 to 1.
        horizon: The number of steps whose costs count. By default, all. The policy does not depend on the step.
        level: The confidence level of the gain's interval.
        rng: The seed of the split. Trying seeds until one succeeds voids the interval.

    Returns:
        The policy, its gain and the verdict.

    Examples:
        >>> import costtogo as ctg
        >>> moves = ctg.problems.garnet(5, 2, rng=0).simulator().sample(20_000, rng=0)
        >>> table = {"state": moves.state, "action": moves.action, "cost": moves.cost}
        >>> ctg.improve(ctg.read_decisions(table, "state", cost="cost", action="action"), discount=0.9).trusted
        True
    """
    objective = make_objective(discount, horizon)
    level = check_range("level", level, 0, 1, "()")
    decision_count = count_decisions(log, objective)
    if decision_count < _MIN_DECISION_COUNT:
        raise PoorDataError(
            f"too few rows: showing an improvement takes {_MIN_DECISION_COUNT} decisions, not {decision_count}"
        )
    is_choosing = np.tile(np.arange(FOLDS_PER_BATCH) % 2 == 0, (BATCH_COUNT, 1))
    is_choosing = make_generator(rng).permuted(is_choosing, axis=1).ravel()
    choosing = log.select_folds(is_choosing)
    measuring = log.select_folds(~is_choosing)
    with limit_blas_threads():
        if log.state_matrix is None:
            proposal = _propose_regression(choosing, measuring, objective)
        else:
            proposal = _propose_table(log, log.state_matrix, choosing, measuring, objective)
        analysis = StartAnalysis(
            log=measuring,
            fits=proposal.fits,
            level=level,
            is_difference=True,
            other_td_moments=proposal.other_td_moments,
        )
        start = analysis.estimate_start()
    gain = start.interval.apply_sign(-1)
    reasons = start.reasons
    if not proposal.changed_fraction:
        gain = Interval(0.0, 0.0, 0.0)
        reasons = [*reasons, "In no state is an action clearly better than the logged behaviour."]
    elif not analysis.compute_interval(max(level, _SAFETY_LEVEL)).high < 0:
        reasons = [*reasons, "The gain is not positive with 99% confidence. More data may settle it."]
    split_note = "The policy was chosen on half of the log, and its gain measured on the other half."
    return Improvement(
        level=level,
        horizon=None if horizon is None else int(horizon),
        reasons=reasons,
        notes=[*log.notes, *start.notes, split_note, CONFOUNDING_NOTE],
        estimates=convert_estimates(start, -1) | {"doubly_robust": gain},
        overlap=start.overlap,
        calibration_by_step=convert_calibration(start.calibration.by_step, log.sign),
        calibration_by_value=convert_calibration(start.calibration.by_value, log.sign),
        log=log,
        gain=gain,
        policy=proposal.policy,
        rules=proposal.rules,
        changed_fraction=proposal.changed_fraction,
        _table=proposal.table,
    )
