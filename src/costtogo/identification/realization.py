"""From polynomial models to one state space, whose state is the recent history of their signals.

Every signal is held as a matrix: its linear map from the variables (z[t], v[t], 1, e[t+1]).
"""

from collections.abc import Sequence

import numpy as np

from costtogo._utils.types import FloatArray, IntArray
from costtogo.identification.state_space import StateSpace
from costtogo.identification.structure import (
    AR,
    MA,
    NOISE_AR,
    OFFSET,
    TREND,
    Channel,
    Structure,
)


def _count_extra_states(structure: Structure) -> int:
    """Return the number of states beside the present outputs."""
    history_length = max(structure.ar_order - 1, 0) + structure.ma_order + structure.noise_ar_order
    input_states = sum(
        c.numerator_order - 1 + c.has_sampling_zero + bool(c.fixed_pole) for c in structure.channels
    )
    return structure.output_count * history_length + input_states + structure.denominator_order


class _Builder:
    """Fills the rows of the map from the variables to z[t+1], for a batch of coefficient matrices."""

    def __init__(
        self, state_count: int, channels: list[tuple[int, int]], output_count: int, batch_size: int
    ) -> None:
        variables = np.eye(state_count + len(channels) + 1 + output_count)
        self._states, inputs, self._one, self._errors = np.split(
            variables, np.cumsum([state_count, len(channels), 1])
        )
        self._inputs = dict(zip(channels, inputs[:, None], strict=True))
        self._next_index = output_count
        self.transition = np.zeros((batch_size, *self._states.shape))

    def add_model(self, structure: Structure, coefficients: FloatArray, time: float) -> None:
        size = structure.output_count
        has_differences = structure.has_difference_basis
        blocks = {name: coefficients[:, :, columns] for name, columns in structure.blocks.items()}

        errors = self._errors[list(structure.outputs)]
        error_history = self._allocate_states(structure.ma_order, size)
        self._advance_history(error_history, errors, has_differences)
        noise_history = self._allocate_states(structure.noise_ar_order, size)
        noise = errors - blocks[MA] @ self._states[error_history.ravel()]
        noise += np.einsum("bik,kiv->biv", blocks[NOISE_AR], self._states[noise_history])
        self._advance_history(noise_history, noise, has_differences)

        output_history = np.vstack(
            [structure.outputs, self._allocate_states(max(structure.ar_order - 1, 0), size)]
        )
        offset = blocks[OFFSET].sum(axis=2) + time * blocks[TREND].sum(axis=2)
        outputs = noise + offset[:, :, None] * self._one
        outputs += blocks[AR] @ self._states[output_history[: structure.ar_order].ravel()]
        for index, channel in enumerate(structure.channels):
            history = self._allocate_states(channel.numerator_order - 1, 1)
            response = blocks["B", index] @ np.vstack(
                self._advance_history(history, self._prefilter_source(channel), has_differences)
            )
            if channel.denominator_order:
                history = self._allocate_states(channel.denominator_order, 1)
                response += blocks["F", index] @ self._states[history.ravel()]
                self._advance_history(history, response, has_differences)
            outputs += response
        self._advance_history(output_history, outputs, has_differences)

    def _prefilter_source(self, channel: Channel) -> FloatArray:
        """Return the signal that the channel's numerator acts on."""
        signal = self._inputs[channel.source, channel.delay]
        if channel.fixed_pole:
            (state,) = self._allocate_states(1, 1)
            signal = channel.fixed_pole * self._states[state] + (1 - channel.fixed_pole) * signal
            self.transition[:, state] = signal
        if channel.has_sampling_zero:
            (state,) = self._allocate_states(1, 1)
            self.transition[:, state] = signal
            signal = (signal + self._states[state]) / 2
        return signal

    def _allocate_states(self, order: int, size: int) -> IntArray:
        """Return the indices [k, signal] of new states, for the differences or the lags of a signal."""
        indices = self._next_index + np.arange(order * size).reshape(order, size)
        self._next_index += order * size
        return indices

    def _advance_history(
        self, history: IntArray, value: FloatArray, has_differences: bool
    ) -> list[FloatArray]:
        """Append `value` to a history. Return its differences or lags: one more than the history stores."""
        terms = [value]
        for indices in history:
            self.transition[:, indices] = terms[-1]
            terms.append(terms[-1] - self._states[indices] if has_differences else self._states[indices])
        return terms


def build_state_spaces(
    structures: Sequence[Structure],
    coefficients: Sequence[FloatArray],
    noise_covariance: FloatArray,
    time: float = 0.0,
) -> list[StateSpace]:
    """Join models that together cover all outputs, for each entry of a batch.

    Args:
        structures: The models of disjoint groups of outputs.
        coefficients: For each structure, a batch of coefficient matrices.
        noise_covariance: The covariance of the prediction errors of all outputs.
        time: Where a trend is evaluated: -0.5 is the start of the log, and 0.5 its end.

    Returns:
        State spaces whose coordinates depend only on the structures.
    """
    output_count = len(noise_covariance)
    channels = sorted(
        {(channel.source, channel.delay) for structure in structures for channel in structure.channels}
    )
    state_count = output_count + sum(map(_count_extra_states, structures))
    builder = _Builder(state_count, channels, output_count, len(coefficients[0]))
    for structure, batch in zip(structures, coefficients, strict=True):
        builder.add_model(structure, batch, time)
    matrices = map(np.copy, np.dsplit(builder.transition, np.cumsum([state_count, len(channels), 1])))
    sources, delays = np.array(channels).T
    source_count = int(sources.max()) + 1
    return [
        StateSpace(A, B, L, offset[:, 0], noise_covariance, sources, delays, source_count)
        for A, B, offset, L in zip(*matrices, strict=True)
    ]
