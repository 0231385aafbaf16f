"""The value of the logged behaviour, or of another policy."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
import scipy.sparse

from costtogo._utils.arguments import check_range
from costtogo._utils.json_values import to_json_value
from costtogo._utils.text import format_table
from costtogo._utils.threads import limit_blas_threads
from costtogo._utils.types import FloatArray, IntArray, JSONObject
from costtogo.errors import InputError
from costtogo.offline.estimation.bellman_model import Objective, fit_values, make_objective
from costtogo.offline.estimation.intervals import Interval, compute_value_bounds
from costtogo.offline.estimation.selection import PolicyFits
from costtogo.offline.estimation.verdict import StartAnalysis
from costtogo.offline.log import BATCH_COUNT, DecisionLog
from costtogo.offline.policies import PolicyFunction
from costtogo.offline.policy_arguments import PolicyArgument, make_policy_function
from costtogo.offline.regression.fitting import Regression
from costtogo.offline.regression.named_features import make_named_basis
from costtogo.offline.state_values import StateValues, compute_fitted_values, compute_tabular_values
from costtogo.offline.states import append_columns, make_label_series
from costtogo.offline.summaries import (
    CONFOUNDING_NOTE,
    Evidence,
    convert_calibration,
    convert_estimates,
    count_decisions,
    find_most_visited,
)
from costtogo.offline.tabular.counts import count_pairs
from costtogo.offline.tabular.model import build_tabular_model, make_logged_policy, measure_tabular_overlap
from costtogo.tables.labels import Label

_MIN_DECISION_COUNT = 5 * BATCH_COUNT
_PRINTED_STATE_COUNT = 100
_PRINTED_FITTED_STATE_COUNT = 10


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Evaluation(Evidence):
    """The result of `evaluate`, in the user's own sign.

    Attributes:
        start: `(value, low, high)` of an episode's first state, on average.
        states: All states of a tabular log, or else at most 1,000 of the logged ones.
        value: The model's value of each of those, with its interval from `low` to `high`.
        visits: The number of rows that show each state.
        values: The same as a data frame, with the state columns.
        q_values: A data frame with the state columns, the action and `q`: the value of taking the action and
            following the policy afterwards. In a tabular log it has the pairs that occur.
    """

    start: Interval
    states: list[Label | list[Label]]
    value: FloatArray
    low: FloatArray
    high: FloatArray
    visits: IntArray
    values: pl.DataFrame
    q_values: pl.DataFrame
    state_columns: list[str]
    is_tabular: bool

    def to_dict(self) -> JSONObject:
        """Return what `--json` prints."""
        fields = {"states": self.states, "value": self.value, "low": self.low, "high": self.high}
        fields |= {"visits": self.visits, "start": self.start._asdict()}
        json_fields: JSONObject = to_json_value(fields)
        return json_fields | super().to_dict()

    @property
    def headline(self) -> str:
        span = f"Over the first {self.horizon:,} steps" if self.horizon else "From the start"
        text = f"{span} of an episode: {self.describe_interval(self.start)}."
        return text if self.trusted else f"NOT TRUSTED. {text}"

    def list_rows(self, max_count: int) -> list[list[object]]:
        """Return a header and at most `max_count` states: the most visited of a table, or else evenly spaced ones."""
        if self.is_tabular:
            shown = find_most_visited(self.visits, max_count)
            rows = [[self.states[i], self.value[i], self.low[i], self.high[i], self.visits[i]] for i in shown]
            return [["state", "value", "low", "high", "visits"], *rows]
        frame = self.values.gather_every(1 + (len(self.states) - 1) // max_count).drop(
            self.values.columns[-1]
        )
        return [list(frame.columns), *map(list, frame.iter_rows())]

    def __repr__(self) -> str:
        rows = self.list_rows(_PRINTED_STATE_COUNT if self.is_tabular else _PRINTED_FITTED_STATE_COUNT)
        table = format_table(rows)
        if len(rows) <= len(self.states):
            table += f"\n  {len(rows) - 1} of {len(self.states):,} states; --out and --json give all."
        return self._format_text(self.headline, [table])


class _Fits(NamedTuple):
    policies: PolicyFits
    states: StateValues


def _fit_table(
    log: DecisionLog, matrix: FloatArray, objective: Objective, policy: PolicyFunction | None, level: float
) -> _Fits:
    counts = count_pairs(log)
    probabilities = make_logged_policy(counts)
    behaviour = fit_values(build_tabular_model(counts, probabilities, objective))
    target = behaviour
    if policy:
        probabilities = scipy.sparse.csr_array(policy(matrix))
        target = (
            fit_values(build_tabular_model(counts, probabilities, objective)) if probabilities.nnz else target
        )
    return _Fits(
        PolicyFits(behaviour, target, measure_tabular_overlap(counts, probabilities)),
        compute_tabular_values(counts, matrix, probabilities, target, behaviour, level),
    )


def _fit_regression(
    log: DecisionLog, objective: Objective, policy: PolicyFunction | None, features: str | None, level: float
) -> _Fits:
    regression = Regression(log, objective)
    if features:
        basis = make_named_basis(log, regression.sample.state, features, len(log.actions) if policy else 1)
    else:
        basis = regression.select_basis(policy)
    fits = regression.fit_policies(basis, policy)
    return _Fits(fits, compute_fitted_values(regression, basis, policy, fits.target, level))


def _make_q_frame(log: DecisionLog, states: StateValues) -> pl.DataFrame:
    actions = make_label_series(log.action_column, log.actions).gather(states.pair_actions)
    frame = log.space.make_frame(states.matrix[states.pair_states])
    return append_columns(frame, [actions, pl.Series("q", log.sign * states.q)])


def evaluate(
    log: DecisionLog,
    discount: float,
    policy: PolicyArgument | None = None,
    horizon: int | None = None,
    *,
    features: str | None = None,
    level: float = 0.95,
) -> Evaluation:
    """Estimate the value of the logged behaviour, or of another policy, with confidence intervals.

    A model Q(s, a) = c + γ·E[V(s')] is fitted by least squares: as a table, or on features that are selected
    from the log. The start value is doubly robust, the mean over episodes of V(s₀) + Σₜ γᵗρ₀…ρₜδₜ with importance
    ratios ρ and TD errors δ. It is consistent if the model is right, or else if the propensities are and the
    episodes are complete.

    Args:
        log: The result of `read_decisions`.
        discount: The weight γ of the next step, from 0 to 1.
        policy: The logged behaviour by default. Otherwise a function from a Polars frame of states to
            probabilities [row, action], a policy table, or the policy of an `Improvement`; for a tabular log
            also probabilities [state, action] or one action for each of `log.states`. Where a row of
            probabilities is all zero or all NaN, the logged behaviour is followed.
        horizon: The number of steps to value. By default, all.
        features: "linear", "quadratic", "cubic", "fourier" or "tiles", in place of the selected features. All
            state columns must be real.
        level: The confidence level of the intervals.

    Returns:
        The start value with its verdict, and the values of single states.

    Examples:
        Customers pay 30 a month, and 10% leave each month. The export ends after one more month.

        >>> import costtogo as ctg
        >>> has_left = [customer < 100 for customer in range(1000)] + [customer < 190 for customer in range(100, 1000)]
        >>> table = {"id": [*range(1000), *range(100, 1000)], "plan": ["basic"] * 1900, "left": has_left}
        >>> log = ctg.read_decisions(table | {"fee": [30] * 1900}, "plan", reward="fee", episode="id", terminal="left")
        >>> round(ctg.evaluate(log, discount=1).start.value)
        300
    """
    objective = make_objective(discount, horizon)
    level = check_range("level", level, 0, 1, "()")
    if features and "labels" in log.kinds.values():
        raise InputError(
            f"features is {features!r}, so all state columns must be real; read the log with real=True"
        )
    decision_count = count_decisions(log, objective)
    function = None if policy is None else make_policy_function(log, policy)
    with limit_blas_threads():
        if log.state_matrix is None:
            fits, states = _fit_regression(log, objective, function, features, level)
        else:
            fits, states = _fit_table(log, log.state_matrix, objective, function, level)
        analysis = StartAnalysis(log=log, fits=fits, level=level)
        start = analysis.estimate_start()
    bounds = compute_value_bounds(log, objective)
    if decision_count < _MIN_DECISION_COUNT:
        reason = f"The log is too short: it has {decision_count} decisions, and needs {_MIN_DECISION_COUNT}."
        start = start._replace(interval=Interval(start.interval.value, -np.inf, np.inf), reasons=[reason])
        states = states._replace(
            low=np.full_like(states.low, bounds[0]), high=np.full_like(states.high, bounds[1])
        )
    interval = start.interval.clip_bounds(*bounds)
    value = log.sign * states.value + 0.0
    low, high = np.sort(log.sign * np.array([states.low, states.high]), axis=0) + 0.0
    columns = map(
        pl.Series, ["value", "low", "high", "visits"], [value, low, high, states.visits], strict=True
    )
    notes = [*log.notes, *start.notes, *states.notes]
    if function:
        notes.append(CONFOUNDING_NOTE)
    return Evaluation(
        level=level,
        horizon=None if horizon is None else int(horizon),
        reasons=start.reasons,
        notes=notes,
        estimates=convert_estimates(start, log.sign) | {"doubly_robust": interval.apply_sign(log.sign)},
        overlap=start.overlap,
        calibration_by_step=convert_calibration(start.calibration.by_step, log.sign),
        calibration_by_value=convert_calibration(start.calibration.by_value, log.sign),
        start=interval.apply_sign(log.sign),
        states=log.space.list_states(states.matrix),
        value=value,
        low=low,
        high=high,
        visits=states.visits,
        values=append_columns(log.space.make_frame(states.matrix), list(columns)),
        q_values=_make_q_frame(log, states),
        state_columns=log.state_columns,
        is_tabular=log.state_matrix is not None,
    )
