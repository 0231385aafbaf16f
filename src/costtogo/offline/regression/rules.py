"""Summarise a policy as a few readable rules, by fitting a small tree to its decisions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import BoolArray, FloatArray, IntArray
from costtogo.offline.policies import DecisionPolicy
from costtogo.offline.regression.trees import Tree, fit_tree
from costtogo.offline.states import StateSpace
from costtogo.tables.labels import Label

_ROW_COUNT = 10_000
_LEAF_COUNTS = (2, 3, 4, 6, 8, 12)
_AGREEMENT_PER_RULE = 0.035  # what one more rule must add
_MIN_RULE_FRACTION = 0.01
_MAX_INDICATOR_COUNT = 30  # for each column of labels
_SIGNIFICANT_DIGIT_COUNT = 3  # of a column's standard deviation


class Rule(NamedTuple):
    """One region of the states.

    Attributes:
        condition: The region, as in "usage <= 44.8 and plan is not basic".
        action: The policy's most frequent action there, or None if it mostly keeps the logged behaviour.
        fraction: The fraction of the logged rows in the region.
        agreement: The fraction of those in which the policy does as the rule says.
    """

    condition: str
    action: Label | None
    fraction: float
    agreement: float


class _Test(NamedTuple):
    """A real column, or the indicator of one label."""

    name: str
    label: Label | None
    decimal_count: int = 0


def _make_tests(space: StateSpace, matrix: FloatArray) -> tuple[list[_Test], FloatArray]:
    tests = []
    columns = []
    for column, values in zip(space.columns, matrix.T, strict=True):
        if column.labels is None:
            decimal_count = _SIGNIFICANT_DIGIT_COUNT - 1 - np.floor(np.log10(values.std() or 1))
            tests.append(_Test(column.name, None, max(int(decimal_count), 0)))
            columns.append(values)
            continue
        for index in np.argsort(-np.bincount(values.astype(int)), kind="stable")[:_MAX_INDICATOR_COUNT]:
            tests.append(_Test(column.name, column.labels[index]))
            columns.append(1.0 * (values == index))
    return tests, np.column_stack(columns)


def _describe_range(test: _Test, low: float, high: float) -> str:
    lower, upper = (f"{bound:z.{test.decimal_count}f}" for bound in (low, high))
    if np.isinf(low):
        return f"{test.name} <= {upper}"
    if np.isinf(high):
        return f"{test.name} > {lower}"
    return f"{lower} < {test.name} <= {upper}"


def _describe_region(bounds: dict[_Test, tuple[float, float]]) -> str:
    conditions = []
    for name in dict.fromkeys(test.name for test in bounds):
        own_bounds = {test: bound for test, bound in bounds.items() if test.name == name}
        first = next(iter(own_bounds))
        matches = [test.label for test, (low, _) in own_bounds.items() if low > 0]
        if first.label is None:
            conditions.append(_describe_range(first, *own_bounds[first]))
        elif matches:
            conditions.append(f"{name} is {matches[0]}")
        else:
            conditions.append(f"{name} is not " + " or ".join(str(test.label) for test in own_bounds))
    return " and ".join(conditions) or "always"


class _RuleTree:
    def __init__(self, tree: Tree, tests: list[_Test], matrix: FloatArray, decisions: IntArray) -> None:
        self._tree = tree
        self._tests = tests
        self._counts = np.zeros((len(tree.children), decisions.max() + 1))
        np.add.at(self._counts, (np.flatnonzero(tree.is_leaf)[tree.find_leaves(matrix)], decisions), 1)
        self._is_uniform: BoolArray = tree.is_leaf.copy()  # all leaves below the node have one decision
        for node in np.flatnonzero(~tree.is_leaf)[::-1]:
            children = tree.children[node]
            self._counts[node] = self._counts[children].sum(axis=0)
            has_one_decision = np.ptp(self._counts[children].argmax(axis=1)) == 0
            self._is_uniform[node] = has_one_decision and self._is_uniform[children].all()

    def iterate_regions(
        self, node: int = 0, bounds: dict[_Test, tuple[float, float]] | None = None
    ) -> Iterator[tuple[str, FloatArray]]:
        """Yield each region's description, and its counts of the decisions."""
        bounds = bounds or {}
        if self._is_uniform[node]:
            yield _describe_region(bounds), self._counts[node]
            return
        column = self._tree.columns[node]
        threshold = self._tree.thresholds[node] + self._tree.offsets[column]
        test = self._tests[column]
        low, high = bounds.get(test, (-np.inf, np.inf))
        left, right = self._tree.children[node]
        yield from self.iterate_regions(left, bounds | {test: (low, threshold)})
        yield from self.iterate_regions(right, bounds | {test: (threshold, high)})


def _score_rules(rules: list[Rule]) -> float:
    return sum(rule.fraction * rule.agreement - _AGREEMENT_PER_RULE for rule in rules)


def summarize_policy(policy: DecisionPolicy, matrix: FloatArray) -> list[Rule]:
    """Return the rules that best trade their number against their agreement with `policy` on these states."""
    matrix = matrix[:: 1 + len(matrix) // _ROW_COUNT]
    probabilities = policy.compute_probabilities(matrix)
    choices: list[Label | None] = [*policy.actions, None]
    decisions = np.where(probabilities.any(axis=1), probabilities.argmax(axis=1), len(policy.actions))
    tests, test_matrix = _make_tests(policy.space, matrix)
    min_row_count = max(int(_MIN_RULE_FRACTION * len(matrix)), 1)
    candidates = []
    for leaf_count in _LEAF_COUNTS:
        tree = fit_tree("classification", test_matrix, decisions, leaf_count, min_row_count)
        candidates.append(
            [
                Rule(
                    condition,
                    choices[counts.argmax()],
                    float(counts.sum() / len(matrix)),
                    float(counts.max() / counts.sum()),
                )
                for condition, counts in _RuleTree(tree, tests, test_matrix, decisions).iterate_regions()
            ]
        )
    # A small region of change must still be shown, so rules that all keep the behaviour come last.
    return max(
        candidates, key=lambda rules: (any(rule.action is not None for rule in rules), _score_rules(rules))
    )
