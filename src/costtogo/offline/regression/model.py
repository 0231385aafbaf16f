"""The `BellmanModel` of a policy on a basis of features."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.linalg
import scipy.sparse

from costtogo._compiler.dispatch import compile_for
from costtogo._utils.threads import map_ordered
from costtogo._utils.types import BoolArray, FloatArray
from costtogo.offline.estimation.bellman_model import BellmanModel, Objective, make_endless_error
from costtogo.offline.estimation.overlap import OverlapCounter
from costtogo.offline.estimation.row_kernels import EncodedBlock, SparseRows, sum_outer_products
from costtogo.offline.log import BATCH_COUNT, DecisionBlock
from costtogo.offline.regression.basis import Basis, compress_probabilities, select_actions, to_sparse_matrix
from costtogo.offline.regression.behaviour import BehaviourModel
from costtogo.offline.states import StateSpace
from costtogo.sources.episodes import CENSORED, LINKED, TERMINATED, UNOBSERVED
from costtogo.sources.row_store import Rows, RowStore

_MAX_CACHED_ENTRY_COUNT = 128  # in a row; more would fill the temporary file, and are encoded on each pass
_MIN_DENSE_ENTRY_COUNT = 48  # from here on, a product of full matrices beats the sparse kernel
_MIN_OUTLYING_ROW_COUNT = 10  # fewer censored rows beyond the range of the linked ones are chance


def _sum_dense_outer_products(block: EncodedBlock, grams: FloatArray, transitions: FloatArray) -> None:
    for outcome, gram in enumerate(grams):
        features = block.pair.values[block.outcome == outcome]
        gram += np.tril(features.T @ features)
    linked = np.flatnonzero(block.outcome == LINKED)
    transitions += block.pair.values[linked].T @ block.policy.values[linked + 1]


@dataclass(frozen=True)
class Frontier:
    """States that the log shows only in censored rows, as when a column counts the months of a young panel."""

    low: FloatArray
    high: FloatArray
    labels: dict[int, BoolArray]  #: by column

    def find_rows(self, block: DecisionBlock) -> BoolArray:
        censored = np.flatnonzero(block.outcome == CENSORED)
        matrix = block.state[censored]
        is_outlying = ((matrix < self.low) | (matrix > self.high)).any(axis=1)
        for column, is_frontier_label in self.labels.items():
            is_outlying |= is_frontier_label[matrix[:, column].astype(np.intp)]
        is_frontier = np.zeros(len(block.cost), bool)
        is_frontier[censored[is_outlying]] = True
        return is_frontier


def find_frontier(space: StateSpace, sample: DecisionBlock) -> Frontier:
    linked = sample.state[sample.outcome == LINKED]
    censored = sample.state[sample.outcome == CENSORED]
    is_real = np.array([column.labels is None for column in space.columns])
    low = linked.min(axis=0, initial=np.inf)
    high = linked.max(axis=0, initial=-np.inf)
    low[~is_real | ((censored < low).sum(axis=0) < _MIN_OUTLYING_ROW_COUNT)] = -np.inf
    high[~is_real | ((censored > high).sum(axis=0) < _MIN_OUTLYING_ROW_COUNT)] = np.inf
    labels = {}
    for index, column in enumerate(space.columns):
        if column.labels is not None:
            linked_counts, censored_counts = (
                np.bincount(rows[:, index].astype(np.intp), minlength=len(column.labels))
                for rows in (linked, censored)
            )
            labels[index] = (linked_counts == 0) & (censored_counts >= _MIN_OUTLYING_ROW_COUNT)
    return Frontier(low, high, labels)


def resolve_choices(
    block: DecisionBlock,
    policy: FloatArray,
    behaviour: BehaviourModel,
    reference_action: int,
    overlap_counter: OverlapCounter | None = None,
) -> Rows:
    """Return the policy's choices in each row and the importance ratios, which need `overlap_counter`.

    Where the policy keeps the behaviour, its choice is the logged action, so that the ratio is exactly 1.
    """
    is_kept = ~policy.any(axis=1)
    is_estimated = is_kept & ~block.is_observed
    if overlap_counter:
        is_estimated |= ~is_kept
    estimated = np.ones_like(policy)
    estimated[is_estimated] = behaviour.compute_probabilities(
        block.state[is_estimated], block.batch[is_estimated]
    )
    rows = np.arange(len(policy))
    ratio = np.ones(len(policy))
    if overlap_counter:
        overlap_counter.add_rows(policy, estimated, block.step)
        propensity = estimated[rows, block.action] if block.propensity is None else block.propensity
        ratio = np.where(is_kept, 1, policy[rows, block.action] / propensity)
    probabilities = np.where((is_kept & ~block.is_observed)[:, None], estimated, policy)
    is_logged = is_kept & block.is_observed
    probabilities[is_logged, block.action[is_logged]] = 1
    choices = compress_probabilities(probabilities, reference_action)
    return {"actions": choices.indices, "probabilities": choices.values, "ratio": ratio}


class FeatureBlocks:
    """The blocks of a log with their state features, which are encoded once for all policies and passes."""

    def __init__(
        self, basis: Basis, iterate_blocks: Callable[[], Iterable[DecisionBlock]], frontier: Frontier
    ) -> None:
        self.basis = basis
        self.frontier = frontier
        self.iterate_decisions = iterate_blocks
        self._cache = RowStore()
        for features in map_ordered(partial(basis.encode_states, block.state) for block in iterate_blocks()):
            if features.indices.shape[1] > _MAX_CACHED_ENTRY_COUNT:
                break
            self._cache.append_rows(features._asdict())

    def _get_state_features(self, index: int, block: DecisionBlock) -> SparseRows:
        if self._cache.block_count:
            return SparseRows(**self._cache.load_rows(index))
        return self.basis.encode_states(block.state)

    def iterate_encoded(self, choices: RowStore) -> Iterator[EncodedBlock]:
        """Encode the blocks for a policy, given by the results of `resolve_choices`."""
        for index, block in enumerate(self.iterate_decisions()):
            states = self._get_state_features(index, block)
            rows = choices.load_rows(index)
            pair = self.basis.add_actions(states, select_actions(block.action))
            policy = self.basis.add_actions(states, SparseRows(rows["actions"], rows["probabilities"]))
            yield EncodedBlock(
                block.cost, block.outcome, block.step, block.batch, pair, policy, rows["ratio"]
            )


def _invert_gram(gram: FloatArray, ridge: float) -> FloatArray:
    penalties = np.full(len(gram), ridge)
    penalties[0] = 1e-9  # a penalty on the constant would shrink every value, at every step
    factor = scipy.linalg.cho_factor(gram + np.diag(penalties), lower=True)
    inverse: FloatArray = scipy.linalg.cho_solve(factor, np.eye(len(gram)))
    return inverse


def build_regression_model(blocks: FeatureBlocks, choices: RowStore, objective: Objective) -> BellmanModel:
    """Sum the normal equations of the two regressions, in one pass.

    Raises:
        NoSolutionError: If there is no discount and no horizon, and no row is terminal.
    """
    feature_count = blocks.basis.feature_count
    grams = np.zeros((UNOBSERVED, feature_count, feature_count))
    transitions = np.zeros((feature_count, feature_count))
    cost_sums, frontier_sums = np.zeros((2, feature_count))
    start_sums = np.zeros((BATCH_COUNT, feature_count))
    for block, decisions in zip(blocks.iterate_encoded(choices), blocks.iterate_decisions(), strict=True):
        if (
            _MIN_DENSE_ENTRY_COUNT <= feature_count == block.pair.indices.shape[1]
            and blocks.basis.action_count == 1
        ):
            _sum_dense_outer_products(block, grams, transitions)
        else:
            compile_for(sum_outer_products, block)(block, grams, transitions)
        pair = to_sparse_matrix(block.pair, feature_count)
        cost_sums += (block.cost * decisions.is_observed) @ pair
        frontier_sums += pair[np.flatnonzero(blocks.frontier.find_rows(decisions))].sum(axis=0)
        starts = np.flatnonzero(block.step == 0)
        start_indices = (
            block.batch[starts, None].astype(np.intp) * feature_count + block.policy.indices[starts]
        )
        np.add.at(start_sums.reshape(-1), start_indices.ravel(), block.policy.values[starts].ravel())
    if np.isinf(objective.max_step_count) and not grams[TERMINATED, 0, 0]:
        raise make_endless_error()
    grams += np.tril(grams, -1).mT
    gram = grams.sum(axis=0)
    surviving_gram = grams[LINKED] + grams[CENSORED]
    inverse_gram = _invert_gram(gram, blocks.basis.ridge)
    inverse_linked_gram = _invert_gram(grams[LINKED], blocks.basis.ridge)
    # The model extrapolates past the frontier, step after step, so each such step counts for its fraction of the value.
    step_fraction = max(
        1 - objective.discount * surviving_gram[0, 0] / gram[0, 0], 1 / objective.max_step_count
    )
    return BellmanModel(
        objective=objective,
        cost=inverse_gram @ cost_sums,
        survival=inverse_gram @ surviving_gram,
        successor=inverse_linked_gram @ transitions,
        policy=scipy.sparse.eye_array(feature_count, format="csr"),
        inverse_gram=inverse_gram,
        outcome_influence=inverse_gram,
        successor_influence=inverse_linked_gram,
        feature_sums=gram[0],
        start_sums=start_sums,
        start_counts=start_sums[:, 0],
        unknown_choice=np.zeros(feature_count),
        unknown_successor=step_fraction * (inverse_gram @ frontier_sums),
        iterate_blocks=partial(blocks.iterate_encoded, choices),
    )
