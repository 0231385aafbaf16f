"""What the results of `evaluate` and `improve` share: their evidence, as data and as text."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from costtogo._utils.json_values import to_json_value
from costtogo._utils.text import format_bullets, format_table
from costtogo._utils.types import IntArray, JSONObject
from costtogo.errors import PoorDataError
from costtogo.offline.estimation.bellman_model import Objective
from costtogo.offline.estimation.intervals import Interval
from costtogo.offline.estimation.overlap import Overlap
from costtogo.offline.estimation.verdict import StartEstimate
from costtogo.offline.log import DecisionLog
from costtogo.sources.episodes import CENSORED, LINKED, TERMINATED

ESTIMATE_TITLES = {
    "doubly_robust": "doubly robust",
    "direct": "direct (the model alone)",
    "importance_sampling": "weighted importance sampling",
}
CONFOUNDING_NOTE = (
    "The result for a new policy holds only if there are no unobserved confounders: the state columns, or the "
    "logged propensities, must reflect all that the logged choices depended on."
)


def count_decisions(log: DecisionLog, objective: Objective) -> int:
    """Return the number of observed rows, or raise an error if none shows what follows a decision."""
    counts = log.outcome_counts
    if not (counts[LINKED] or counts[TERMINATED] or (counts[CENSORED] and objective.horizon == 1)):
        raise PoorDataError("no row has a successor or terminates; check the episode column")
    return int(counts[[LINKED, TERMINATED, CENSORED]].sum())


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Evidence:
    """The grounds of a verdict. Values are in the user's own sign.

    Attributes:
        level: The confidence level of the intervals.
        horizon: The number of steps that the values cover, or None for all.
        reasons: Why the result is not trusted; empty if it is.
        notes: How the log was read, and what else bears on the result.
        estimates: `(value, low, high)` by method: "doubly_robust", which is the result, "direct", and where
            episodes are many, "importance_sampling".
        overlap: The support that the log gives the policy, and the effective sample sizes.
        calibration_by_step: The logged behaviour's predicted values and logged returns, at some steps.
        calibration_by_value: The same by decile of the predicted value.
    """

    level: float
    horizon: int | None
    reasons: list[str]
    notes: list[str]
    estimates: dict[str, Interval]
    overlap: Overlap
    calibration_by_step: pl.DataFrame
    calibration_by_value: pl.DataFrame

    @property
    def trusted(self) -> bool:
        return not self.reasons

    def to_dict(self) -> JSONObject:
        fields = {
            "trusted": self.trusted,
            "level": self.level,
            "horizon": self.horizon,
            "reasons": self.reasons,
            "notes": self.notes,
            "estimates": {name: interval._asdict() for name, interval in self.estimates.items()},
            "overlap": self.overlap._asdict(),
            "calibration_by_step": self.calibration_by_step.to_dicts(),
            "calibration_by_value": self.calibration_by_value.to_dicts(),
        }
        json_fields: JSONObject = to_json_value(fields)
        return json_fields

    def describe_interval(self, interval: Interval) -> str:
        return f"{interval.value:z.5g} ({100 * self.level:g}% interval {interval.low:z.5g} to {interval.high:z.5g})"

    def describe_overlap(self) -> str:
        overlap = self.overlap
        text = f"Effective sample size: {overlap.effective_row_count:,.0f} rows in the model"
        if "importance_sampling" in self.estimates:
            text += f", {overlap.effective_episode_count:,.0f} episodes in importance sampling"
        if not any(overlap.histogram):
            return text + "."
        text += f". Decisions with no support in the log: {overlap.unsupported_fraction:.1%}."
        if overlap.weight_cap:
            return f"{text} The doubly robust weights are capped at {overlap.weight_cap:.3g}."
        return f"{text} The doubly robust estimate uses the model's marginal weights, and so equals the direct one."

    def list_estimates(self) -> list[list[object]]:
        rows = [[ESTIMATE_TITLES[name], *map(float, interval)] for name, interval in self.estimates.items()]
        return [["estimate", "value", "low", "high"], *rows]

    def _format_text(self, headline: str, tables: list[str]) -> str:
        sections = [headline, format_bullets(self.reasons), *tables]
        if any(self.overlap.histogram):
            sections.append(format_table(self.list_estimates()))
        sections.append(format_bullets([*self.notes, self.describe_overlap()]))
        return "\n\n".join(filter(None, sections))


def convert_calibration(frame: pl.DataFrame, sign: int) -> pl.DataFrame:
    return frame.with_columns(pl.col("predicted", "logged") * sign)


def convert_estimates(start: StartEstimate, sign: int) -> dict[str, Interval]:
    return {name: interval.apply_sign(sign) for name, interval in start.estimates.items()}


def find_most_visited(visits: IntArray, max_count: int) -> IntArray:
    """Return the indices of the `max_count` largest counts, in their own order."""
    return np.sort(np.argsort(-visits, kind="stable")[:max_count])
