"""Tests of the Markov property on a fit's TD errors δ.

If the state is Markov, δ has mean zero whatever came before it. Each test correlates δ with one part of the
history. Fitting makes δ smaller, so all of them err towards accepting the model.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from costtogo._compiler.dispatch import kernel
from costtogo._utils.types import BoolArray, FloatArray, IntArray
from costtogo.offline.estimation.bellman_model import ValueFit
from costtogo.offline.estimation.row_kernels import EncodedBlock
from costtogo.offline.log import BATCH_COUNT
from costtogo.sources.episodes import LINKED, UNOBSERVED

_MAX_CHECKED_ROW_COUNT = 2**20  # of a longer log, evenly spaced blocks show any bias that matters
_TRACE_DECAYS = np.array([0.3, 0.8, 0.97])  # for delays of about 1, 5 and 30 steps
_MAX_RATIO = 20.0  # keeps single rows from deciding a test
_DELAY_Z_SCORE = 3.5  # a false alarm in about 1 log of 1,000
_SUPPORTING_Z_SCORE = 2.0  # once one delay is significant, a trace this strong may give the size of the bias
_HETEROGENEITY_P_VALUE = 0.001


def iterate_td_errors(fit: ValueFit) -> Iterator[tuple[EncodedBlock, IntArray, FloatArray]]:
    """Yield the blocks to check, with the stages and the TD errors of their rows."""
    stride = 1 + int(fit.td_moments[0]) // _MAX_CHECKED_ROW_COUNT
    for block in itertools.islice(fit.model.iterate_blocks(), None, None, stride):
        stages = fit.get_stages(block.step)
        yield block, stages, fit.compute_td_errors(block, stages)


def _find_modelled_rows(block: EncodedBlock) -> BoolArray:
    is_modelled: BoolArray = (block.outcome != UNOBSERVED) & (block.pair.values[:, 0] != 0)
    return is_modelled


@kernel
def _compute_traces(outcome: IntArray, surprises: FloatArray, discount: float, decay: float) -> FloatArray:
    traces = np.zeros(len(outcome))
    for row in range(len(outcome) - 1):
        if outcome[row] == LINKED:
            traces[row + 1] = discount * (surprises[row] + decay * traces[row])
    return traces


def measure_delayed_effect(target: ValueFit) -> float:
    """Return the cost per step of effects of the policy's actions that the next state does not show, or 0.

    With the importance ratios ρ, the mean of Σₖ γᵏ(ρₜ₋ₖ - 1)δₜ is the first-order bias of a step's value. It needs
    no product of ratios, and so no short or numerous episodes.
    """
    sums, square_sums, trace_square_sums = np.zeros((3, len(_TRACE_DECAYS)))
    row_count = 0
    for block, _, td_errors in iterate_td_errors(target):
        is_modelled = _find_modelled_rows(block)
        row_count += int(is_modelled.sum())
        surprises = block.ratio.clip(max=_MAX_RATIO) - 1
        for index, decay in enumerate(_TRACE_DECAYS):
            traces = _compute_traces(block.outcome, surprises, target.model.objective.discount, decay)[
                is_modelled
            ]
            products = traces * td_errors[is_modelled]
            sums[index] += products.sum()
            square_sums[index] += products @ products
            trace_square_sums[index] += traces @ traces
    standard_errors = np.sqrt(np.maximum(square_sums, target.td_variance * trace_square_sums))
    if not (abs(sums) > _DELAY_Z_SCORE * standard_errors).any():
        return 0.0
    return float(abs(sums)[abs(sums) > _SUPPORTING_Z_SCORE * standard_errors].max() / row_count)


def iterate_episode_batches(blocks: Iterator[EncodedBlock]) -> Iterator[EncodedBlock]:
    """Deal whole episodes to the batches in turn, for a log whose own batches are stretches of rows."""
    episode_count = 0
    for block in blocks:
        ordinals = episode_count + np.cumsum(block.step == 0)
        episode_count = int(ordinals[-1])
        yield block._replace(batch=(ordinals % BATCH_COUNT).astype(np.uint8))


def has_distinct_episodes(behaviour: ValueFit) -> bool:
    """Test whether episodes have mean TD errors of their own, as when each has a cost level that the state lacks."""
    counts, sums, square_sums = np.zeros((3, BATCH_COUNT))
    for block in iterate_episode_batches(behaviour.model.iterate_blocks()):
        td_errors = behaviour.compute_td_errors(block, behaviour.get_stages(block.step))
        counts += np.bincount(block.batch, _find_modelled_rows(block), BATCH_COUNT)
        sums += np.bincount(block.batch, td_errors, BATCH_COUNT)
        square_sums += np.bincount(block.batch, td_errors**2, BATCH_COUNT)
    variances = np.maximum(square_sums, behaviour.td_variance * counts)
    is_used = variances > 0
    chi_square = (sums[is_used] ** 2 / variances[is_used]).sum()
    return bool(is_used.any() and chdtrc(is_used.sum(), chi_square) < _HETEROGENEITY_P_VALUE)
