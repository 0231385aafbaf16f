"""Fitted Q evaluation and iteration, for a log whose states are not tabulated."""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from costtogo._utils.threads import map_ordered
from costtogo._utils.types import FloatArray
from costtogo.core.batch_means import scale_batch_errors
from costtogo.offline.estimation.bellman_model import Objective, ValueFit, fit_values, multiply_rows
from costtogo.offline.estimation.overlap import Overlap, OverlapCounter, get_min_propensity
from costtogo.offline.estimation.selection import PolicyFits
from costtogo.offline.log import DecisionLog
from costtogo.offline.policies import MARGIN_STANDARD_ERRORS, MIN_TRIAL_COUNT, PolicyFunction
from costtogo.offline.regression.basis import Basis, Term, to_sparse_matrix
from costtogo.offline.regression.basis_selection import BasisSelector
from costtogo.offline.regression.behaviour import BehaviourModel
from costtogo.offline.regression.confounder_terms import find_confounder_terms
from costtogo.offline.regression.model import (
    FeatureBlocks,
    build_regression_model,
    find_frontier,
    resolve_choices,
)
from costtogo.offline.regression.policy import ActionSupport, FittedPolicy
from costtogo.offline.regression.trees import fit_tree
from costtogo.sources.episodes import UNOBSERVED
from costtogo.sources.row_store import RowStore

_SAMPLE_ROW_COUNT = 120_000  # for choosing features and fitting the behaviour; coefficients use all rows
_MAX_ROUND_COUNT = 8
_MIN_POLICY_ROUND_COUNT = 3
_SUPPORT_ROW_COUNT = 50_000
_SUPPORT_LEAF_COUNT = 32
_SUPPORT_LEAF_ROW_COUNT = 100
_SUPPORT_MARGIN = 2.0  # keeps a chosen policy clear of the limit at which overlap counts as poor


class RegressionChoice(NamedTuple):
    policy: FittedPolicy
    basis: Basis  #: for evaluating it on other rows
    td_moments: FloatArray  #: of the logged behaviour


class Regression:
    """Fits value functions to a log: their features on a sample, and their coefficients on all rows."""

    def __init__(self, log: DecisionLog, objective: Objective) -> None:
        self.log = log
        self.objective = objective
        self.sample = log.sample_rows(_SAMPLE_ROW_COUNT)
        self.behaviour = BehaviourModel(log.space, self.sample, len(log.actions))
        self._cost_scale = float(abs(self.sample.cost).mean())
        self._frontier = find_frontier(log.space, self.sample)

    @cached_property
    def confounder_terms(self) -> list[Term]:
        return find_confounder_terms(self.log.space, self.sample)

    def keep_behaviour(self, matrix: FloatArray) -> FloatArray:
        """The `PolicyFunction` of the logged behaviour."""
        return np.zeros((len(matrix), len(self.log.actions)))

    def _fit_sample(self, basis: Basis, probabilities: FloatArray) -> tuple[ValueFit, FloatArray]:
        """Return the fit to the sample under these action probabilities, and its TD errors at the first stage."""
        choices = RowStore(
            [resolve_choices(self.sample, probabilities, self.behaviour, basis.reference_action)]
        )
        blocks = FeatureBlocks(basis, lambda: [self.sample], self._frontier)
        fit = self._fit_choices(blocks, choices)
        (block,) = fit.model.iterate_blocks()
        return fit, fit.compute_td_errors(block, np.zeros(len(block.cost), np.int32))

    def _resolve_log(
        self, basis: Basis, policy: PolicyFunction, counter: OverlapCounter | None = None
    ) -> RowStore:
        return RowStore(
            resolve_choices(block, policy(block.state), self.behaviour, basis.reference_action, counter)
            for block in self.log.iterate_blocks()
        )

    def _fit_choices(self, blocks: FeatureBlocks, choices: RowStore) -> ValueFit:
        return fit_values(build_regression_model(blocks, choices, self.objective))

    def select_basis(self, policy: PolicyFunction | None) -> Basis:
        """Choose the features for the values of `policy`, or of the logged behaviour."""
        selector = BasisSelector(self.log.space, self.sample, len(self.log.actions), self.confounder_terms)
        selector.add_action_columns()
        probabilities = (policy or self.keep_behaviour)(self.sample.state)
        for _ in range(_MAX_ROUND_COUNT):
            _, td_errors = self._fit_sample(selector.basis, probabilities)
            if not selector.extend_basis(td_errors, self._cost_scale):
                break
        return selector.basis

    def fit_policies(self, basis: Basis, policy: PolicyFunction | None) -> PolicyFits:
        """Fit the values of the logged behaviour and of `policy` to all rows."""
        blocks = FeatureBlocks(basis, self.log.iterate_blocks, self._frontier)
        counter = OverlapCounter()
        choices = [self._resolve_log(basis, self.keep_behaviour)]
        if policy:
            choices.append(self._resolve_log(basis, policy, counter))
        fits = list(map_ordered(partial(self._fit_choices, blocks, own_choices) for own_choices in choices))
        return PolicyFits(fits[0], fits[-1], counter.get_overlap() if policy else Overlap())

    def _measure_support(self) -> ActionSupport:
        matrix = self.sample.state[self.sample.is_observed]
        actions = self.sample.action[self.sample.is_observed]
        action_count = len(self.log.actions)
        stride = 1 + len(actions) // _SUPPORT_ROW_COUNT
        tree = fit_tree(
            "classification",
            matrix[::stride],
            actions[::stride],
            _SUPPORT_LEAF_COUNT,
            _SUPPORT_LEAF_ROW_COUNT,
        )
        counts = np.zeros((tree.leaf_count, action_count))
        np.add.at(counts, (tree.find_leaves(matrix), actions), 1)
        frequencies = counts / counts.sum(axis=1, keepdims=True)
        is_supported = (counts >= MIN_TRIAL_COUNT) & (
            frequencies >= _SUPPORT_MARGIN * get_min_propensity(action_count)
        )
        is_supported &= frequencies < 1
        return ActionSupport(tree, frequencies, is_supported, matrix.min(axis=0), matrix.max(axis=0))

    def _average_stages(self, fit: ValueFit) -> FloatArray:
        """Return the coefficients of Q. With a horizon they fit each row's Q at the stage of its own step."""
        if not self.objective.horizon:
            coefficients: FloatArray = fit.values.q[0]
            return coefficients
        sums = np.zeros(len(fit.model.cost))
        for block in fit.model.iterate_blocks():
            q = multiply_rows(block.pair, fit.values.q, fit.get_stages(block.step))
            sums += (q * (block.outcome != UNOBSERVED)) @ to_sparse_matrix(block.pair, len(sums))
        coefficients = fit.model.inverse_gram @ sums
        return coefficients

    def _make_greedy_policy(self, basis: Basis, fit: ValueFit, support: ActionSupport) -> FittedPolicy:
        return FittedPolicy(
            space=self.log.space,
            action_column=self.log.action_column,
            actions=self.log.actions,
            terms=basis.action_terms,
            coefficients=basis.get_action_coefficients(self._average_stages(fit)),
            margins=basis.get_action_coefficients(
                MARGIN_STANDARD_ERRORS * scale_batch_errors(fit.errors.q[0].T).T
            ),
            support=support,
        )

    def choose_policy(self) -> RegressionChoice:
        """Run policy iteration from the logged behaviour, and extend the basis at each iteration."""
        selector = BasisSelector(self.log.space, self.sample, len(self.log.actions), self.confounder_terms)
        support = self._measure_support()
        fit, td_errors = self._fit_sample(selector.basis, self.keep_behaviour(self.sample.state))
        td_moments = fit.td_moments
        policy = self._make_greedy_policy(selector.basis, fit, support)
        for round_index in range(_MAX_ROUND_COUNT):
            if (
                not selector.extend_basis(td_errors, self._cost_scale)
                and round_index >= _MIN_POLICY_ROUND_COUNT - 1
            ):
                break
            fit, td_errors = self._fit_sample(selector.basis, policy.compute_probabilities(self.sample.state))
            policy = self._make_greedy_policy(selector.basis, fit, support)
        if self.log.row_count > 2 * _SAMPLE_ROW_COUNT:  # the sample is only a part of this half
            blocks = FeatureBlocks(selector.basis, self.log.iterate_blocks, self._frontier)
            fit = self._fit_choices(blocks, self._resolve_log(selector.basis, policy.compute_probabilities))
            policy = self._make_greedy_policy(selector.basis, fit, support)
            td_moments = td_moments + fit.td_moments
        selector.add_action_columns()
        return RegressionChoice(policy, selector.basis, td_moments)
