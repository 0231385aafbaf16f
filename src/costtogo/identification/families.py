"""Choose between a joint model of all outputs and a separate model of each.

Separate models give each channel its own poles and dead time, with few coefficients. A joint model holds a mode
that outputs share only once, and shows how noise passes from one output to another, which a controller can use.
"""

import math
from functools import cached_property

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.errors import PoorDataError
from costtogo.identification.arx import COEFFICIENT_PENALTY, fit_least_squares
from costtogo.identification.dead_time import DeadTimeScan
from costtogo.identification.estimation import Estimate, Estimator, compute_loss
from costtogo.identification.fitting import compute_simulation_errors
from costtogo.identification.moves import Constraints
from costtogo.identification.prediction import Sample
from costtogo.identification.search import MAX_STABLE_GROWTH, StructureSearch
from costtogo.identification.structure import FittedModel

# The scan's log variance of an output is usually this near to that of the best separate model.
_SCAN_TOLERANCE = 0.05
_MIN_DELAY_DIFFERENCE = 2  # between channels; the scan can be off by one
# If the inputs explain all but this fraction of each output's standard deviation, it matters little how the
# noise is coupled.
_MAX_PROCESS_NOISE = 0.15
# Each channel of a separate model has its own initial state. If a transient outlasts the log, it can stand in for
# a slow response, even one of the opposite sign. Such models must then lower each output's log variance by 0.1.
_MIN_TIME_CONSTANT_COUNT = 3  # after these, 5% of a transient is left
_SHORT_LOG_ADVANTAGE = 0.1


class FamilySearch:
    """Compares the two families on one sample."""

    def __init__(self, sample: Sample, scan: DeadTimeScan, constraints: Constraints) -> None:
        self._sample = sample
        self._scan = scan
        self._constraints = constraints
        self._outputs = tuple(range(sample.series.output_count))

    def choose_models(self, arx: FittedModel) -> list[Estimate]:
        """Return the models of the best family. The search of a family is skipped where it cannot win."""
        structure = arx.structure
        joint = Estimator(structure, self._sample).fit(fit_least_squares(structure, self._sample), 0)
        if self._constraints.has_channel_delays:
            if not self._separate_models:
                raise PoorDataError(
                    f"too few rows ({self._sample.row_count}) for a dead_time that differs between outputs; "
                    "give one for each input, or record more rows"
                )
            return self._separate_models
        if len(self._outputs) == 1:
            return self._compare_families(joint, None)

        is_separable = self._may_be_separable(joint, math.inf)
        if structure.ar_order == structure.channels[0].numerator_order == 1 and not is_separable:
            return [joint]  # more lags do not help, so no noise filter would
        shortest, longest = self._scan.get_source_delays()
        if (longest - shortest).max() >= _MIN_DELAY_DIFFERENCE and is_separable and self._is_input_dominated:
            return self._separate_models

        search = StructureSearch(self._sample, self._outputs, self._constraints)
        delays = np.array([channel.delay for channel in structure.channels])
        joint = min(joint, search.find_model(delays) or joint, key=search.compute_score)
        row_count = self._sample.row_count
        # What separate models would save on each output, with half of the coefficients.
        saved_penalty = math.log(row_count) * joint.structure.column_count / 2 / row_count
        if not self._may_be_separable(joint, _SCAN_TOLERANCE + saved_penalty):
            return [joint]
        return self._compare_families(
            joint, math.log(row_count) if self._is_input_dominated else COEFFICIENT_PENALTY
        )

    def _compare_families(self, joint: Estimate, penalty: float | None) -> list[Estimate]:
        if not (self._separate_models and self._is_stabilisable):
            return [joint]
        search = StructureSearch(self._sample, self._outputs, self._constraints, penalty)

        def compute_score(models: list[Estimate]) -> float:
            loss = compute_loss(np.hstack([model.errors for model in models]), self._sample.row_count)
            return loss + sum(search.compute_penalty(model.structure) for model in models)

        required_gain = 0.0
        if self._growth_exponents.max() > -_MIN_TIME_CONSTANT_COUNT:
            required_gain = _SHORT_LOG_ADVANTAGE * self._sample.row_count * len(self._outputs)
        if compute_score(self._separate_models) + required_gain < compute_score([joint]):
            return self._separate_models
        return [joint]

    def _may_be_separable(self, joint: Estimate, max_advantage: float) -> bool:
        """Whether the sources move every output, and `joint` is not too far ahead of the scan.

        `max_advantage` is in the log variance of an output. If the outputs are a state or the plant is unstable,
        the scan must be ahead instead.
        """
        row_count = self._sample.row_count
        structure = joint.structure
        is_state = structure.ar_order == 1 and not structure.noise_ar_order
        if is_state or (abs(joint.compute_poles()).max() - 1) * row_count > MAX_STABLE_GROWTH:
            max_advantage = -_SCAN_TOLERANCE
        joint_loss = np.log(np.square(joint.errors).sum(axis=0) / row_count + 1e-300).sum()
        joint_loss += 2 * structure.parameter_count / row_count
        advantage = (self._scan.loss - joint_loss) / structure.output_count
        return bool(self._scan.is_significant.any(axis=1).all() and advantage < max_advantage)

    @cached_property
    def _separate_models(self) -> list[Estimate]:
        """A model of each output from the sources alone; empty if the log is too short for one."""
        models = []
        for output, is_significant in enumerate(self._scan.is_significant):
            search = StructureSearch(self._sample, (output,), self._constraints)
            model = search.find_model(self._scan.dead_time[output], np.flatnonzero(~is_significant).tolist())
            if model is None:
                return []
            models.append(model)
        return models

    @cached_property
    def _growth_exponents(self) -> FloatArray:
        """For each separate model, the logarithm of the growth of its slowest mode over the log."""
        radii = np.array([abs(model.compute_poles()).max(initial=0) for model in self._separate_models])
        return (radii - 1) * self._sample.row_count

    @property
    def _is_stabilisable(self) -> bool:
        """Separate models repeat a shared mode, and no input controls the difference between the copies."""
        marginal_count = (self._growth_exponents > -1).sum()
        has_enough_inputs = marginal_count <= self._sample.series.input_count
        return bool(
            marginal_count <= 1 or (has_enough_inputs and self._growth_exponents.max() < MAX_STABLE_GROWTH)
        )

    @cached_property
    def _is_input_dominated(self) -> bool:
        """Whether the separate models are stable, and simulate nearly all of each output's variation."""
        if not self._separate_models or self._growth_exponents.max() > -1:
            return False
        errors = compute_simulation_errors(self._separate_models, self._sample)
        return bool(errors.std(axis=0).max() < _MAX_PROCESS_NOISE)
