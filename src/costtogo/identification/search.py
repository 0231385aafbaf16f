"""The search for the structure of one group of outputs: a ladder of ARMAX orders, then local changes."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

import numpy as np

from costtogo._utils.types import IntArray
from costtogo.identification import moves
from costtogo.identification.arx import COEFFICIENT_PENALTY
from costtogo.identification.estimation import LINEAR_BLOCKS, Estimate, Estimator, get_radius_limits
from costtogo.identification.moves import MAX_CHANNEL_ORDER, Constraints
from costtogo.identification.polynomials import build_from_roots, compute_root_radius
from costtogo.identification.prediction import Sample
from costtogo.identification.structure import MA, Channel, PolynomialModel, Structure, make_zero_model

# A larger model costs too much for each step, and gets more ARX lags in place of a noise filter.
_MAX_PARAMETER_COUNT = 500
_MIN_ROWS_PER_COLUMN = 8
# A coefficient must lower the error variance by this fraction. On a long log any nonlinearity is significant.
_MIN_IMPROVEMENT = 0.003
# Three standard errors. Many structures are tried, and on a short log log(rows) lets some pass by chance.
_MIN_PENALTY = 9.0
_STATE_PENALTY = 1.5  # for an initial condition in one segment; it lowers the loss by 1 on average
_FILTER_TIME_CONSTANTS = (0.0, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
_MAX_ITERATIONS = 25
_MAX_PROCESS_ITERATIONS = 12
# From one process model to the next: the numerator order, and the speed of a new pole relative to the slowest.
_PROCESS_STEPS = ((1, 5.0), (2, None), (3, 0.2))
# Box-Jenkins models are not tried if the ARMAX model grows by more than e to this power over the log.
MAX_STABLE_GROWTH = 10
_MAX_ROUND_COUNT = 4
# Local changes are tried only on models up to this size, and only this many for one model.
_MAX_LOCAL_PARAMETER_COUNT = 60
_MAX_LOCAL_FIT_COUNT = 150


class StructureSearch:
    """Fits and compares models of some outputs on one sample."""

    def __init__(
        self, sample: Sample, outputs: tuple[int, ...], constraints: Constraints, penalty: float | None = None
    ) -> None:
        self._sample = sample
        self._outputs = outputs
        self._constraints = constraints
        self._extra_offset_count = sample.series.extra_offset_count
        self._tried: set[Structure] = set()
        row_count = sample.row_count
        # The Bayesian criterion keeps needless poles and zeros out of a transfer function, where they ruin the
        # steady gain. A joint model has no entries that are known to be zero, so it is chosen to predict best.
        default_penalty = max(math.log(row_count), _MIN_PENALTY) if len(outputs) == 1 else COEFFICIENT_PENALTY
        self._penalty = penalty or max(default_penalty, _MIN_IMPROVEMENT * row_count)

    def compute_penalty(self, structure: Structure) -> float:
        parameter_count = float(structure.parameter_count)
        if len(self._outputs) == 1:
            # Most channels have no zero, and a needless one lets a slow pole fit the drift.
            parameter_count += sum(channel.numerator_order - 1 for channel in structure.channels) / 2
        delay_penalty = sum(2 * math.log1p(channel.delay) for channel in structure.channels)
        # The initial state of a slow mode can fit a drift too, so in one segment it counts as half a parameter.
        state_penalty = max(self._penalty / 2, _STATE_PENALTY)
        state_penalty += _STATE_PENALTY * (len(self._sample.segments) - 1)
        return self._penalty * parameter_count + delay_penalty + state_penalty * structure.initial_state_count

    def compute_score(self, estimate: Estimate) -> float:
        return estimate.loss + self.compute_penalty(estimate.structure)

    def find_model(self, delays: IntArray, weak_sources: Collection[int] = ()) -> Estimate | None:
        """Return the best ARMAX or, for one output, Box-Jenkins model; None if the sample is too short."""
        armax = min(self._fit_armax_ladder(delays), key=self.compute_score, default=None)
        if armax is None:
            return None
        best = self._improve_locally(armax, weak_sources)
        growth = (abs(best.compute_poles()).max() - 1) * self._sample.row_count
        if len(self._outputs) > 1 or growth > MAX_STABLE_GROWTH:
            return best
        box_jenkins = self._choose_start(self._propose_box_jenkins_models(delays, armax, best))
        if box_jenkins is not None:
            box_jenkins = self._improve_locally(box_jenkins, weak_sources)
        if box_jenkins is None or self._is_at_limit(box_jenkins):
            return best
        return min(best, box_jenkins, key=self.compute_score)

    def _fit_armax_ladder(self, delays: IntArray) -> list[Estimate]:
        """Raise the order until that stops helping."""
        output_count = len(self._outputs)
        orders = range(1, MAX_CHANNEL_ORDER + 1)
        if self._constraints.order:
            order = math.ceil(self._constraints.order / output_count)
            orders = range(order, order + 1)
        models: list[Estimate] = []
        best_score = math.inf
        failure_count = 0
        for order in orders:
            channels = tuple(Channel(source, int(delay), order) for source, delay in enumerate(delays))
            structure = Structure(
                self._outputs, channels, order, order, extra_offset_count=self._extra_offset_count
            )
            if not self._is_feasible(structure) or failure_count >= (2 if output_count <= 2 else 1):
                break
            model = self._fit(self._initialize_armax(structure), target=best_score)
            if structure.parameter_count <= _MAX_LOCAL_PARAMETER_COUNT and not failure_count:
                model = self._tune_delays(model)
            models.append(model)
            failure_count = 0 if self.compute_score(model) < best_score else failure_count + 1
            best_score = min(best_score, self.compute_score(model))
        return models

    def _propose_box_jenkins_models(
        self, delays: IntArray, *armax_models: Estimate
    ) -> Iterator[PolynomialModel]:
        """Yield the ARMAX models, and process models with each of several models of the noise."""
        converted = [moves.convert_to_box_jenkins(model) for model in armax_models]
        plants = [*self._fit_process_models(delays), moves.remove_noise_model(converted[0])]
        yield from map(moves.add_load_model, plants)
        for plant in plants[:2]:
            yield plant
            for drifting in moves.propose_trend(plant, self._sample.row_count):
                yield from (drifting, moves.add_load_model(drifting))
        yield converted[-1]
        yield from (moves.copy_noise_model(plant, converted[-1]) for plant in plants[1:-1])

    def _choose_start(self, proposals: Iterable[PolynomialModel]) -> Estimate | None:
        best = None
        best_score = math.inf
        for proposal in proposals:
            order = proposal.structure.channels[0].denominator_order
            if self._is_feasible(proposal.structure) and self._constraints.order in (None, order):
                model = self._fit(proposal, best_score, LINEAR_BLOCKS)
                if self.compute_score(model) < best_score and not self._is_at_limit(model):
                    best = model
                    best_score = self.compute_score(model)
        return best

    def _fit_process_models(self, delays: IntArray) -> list[Estimate]:
        """Fit by simulation error: one lag in each channel, then two, then a zero too, then a slow third lag."""
        channels = tuple(Channel(source, int(delay), 1, 1) for source, delay in enumerate(delays))
        structure = Structure(self._outputs, channels, extra_offset_count=self._extra_offset_count)
        estimator = Estimator(structure, self._sample)
        starts = []
        for time_constant in np.geomspace(2, self._sample.row_count / 5, 4):
            denominator = build_from_roots(np.exp([-1 / time_constant]))
            start = make_zero_model(structure).convert_to(
                structure, {("F", i): denominator for i in range(len(channels))}
            )
            starts.append(estimator.fit(start, 0, first_blocks=LINEAR_BLOCKS))
        models = [estimator.fit(min(starts, key=lambda start: start.loss), _MAX_PROCESS_ITERATIONS)]
        for numerator_order, pole_ratio in _PROCESS_STEPS:
            start = moves.enlarge_channels(models[-1], numerator_order, pole_ratio)
            if not self._is_feasible(start.structure):
                break
            estimator = Estimator(start.structure, self._sample)
            model = estimator.fit(start, _MAX_PROCESS_ITERATIONS, first_blocks=LINEAR_BLOCKS)
            models.append(self._tune_delays(model) if numerator_order == 1 else model)
        # Only now: a single lag takes a second one for dead time.
        return [self._tune_delays(models[0]), *models[1:]]

    def _initialize_armax(self, structure: Structure) -> Estimate:
        """With C fixed the errors are linear in the rest. Try ever slower low-pass filters as 1/C."""
        estimator = Estimator(structure, self._sample)
        best = None
        for time_constant in _FILTER_TIME_CONSTANTS:
            pole = time_constant / (1 + time_constant)
            polynomial = build_from_roots(np.full(structure.ma_order, pole), structure.output_count)
            start = make_zero_model(structure).convert_to(structure, {MA: polynomial})
            estimate = estimator.fit(start, 0, first_blocks=LINEAR_BLOCKS)
            if best is not None and not estimate.loss < best.loss:
                break
            best = estimate
        return best or estimate

    def _improve_locally(self, model: Estimate, weak_sources: Collection[int]) -> Estimate:
        """Accept changes that lower the score until none does."""
        if model.structure.parameter_count > _MAX_LOCAL_PARAMETER_COUNT:
            return model
        constraints = self._constraints
        proposers: list[Callable[[Estimate], Iterable[PolynomialModel]]] = []
        proposers.append(moves.propose_noise_models)
        proposers.append(partial(moves.propose_trend, row_count=self._sample.row_count))
        proposers.append(partial(moves.propose_ar_orders, constraints=constraints))
        for index in range(len(model.structure.channels)):
            if index in weak_sources:
                proposers.append(partial(moves.propose_fixed_pole, index=index))
            proposers.append(partial(moves.propose_denominators, index=index, constraints=constraints))
            proposers.append(partial(moves.propose_numerators, index=index, constraints=constraints))
        self._tried = {model.structure}
        for _ in range(_MAX_ROUND_COUNT):
            start = model
            for propose in proposers:
                previous = None
                while model is not previous and len(self._tried) < _MAX_LOCAL_FIT_COUNT:
                    previous = model
                    model = self._accept_first_improvement(model, propose(model))
            model = self._tune_delays(model)
            if model is start:
                break
        return model

    def _accept_first_improvement(self, model: Estimate, proposals: Iterable[PolynomialModel]) -> Estimate:
        score = self.compute_score(model)
        structures: set[Structure] = set()  # a proposer may offer several starts for one
        for proposal in proposals:
            if proposal.structure in self._tried - structures or not self._is_feasible(proposal.structure):
                continue
            structures.add(proposal.structure)
            self._tried.add(proposal.structure)
            candidate = self._fit(proposal, target=score, first_blocks=LINEAR_BLOCKS)
            if self.compute_score(candidate) < score:
                return candidate
        return model

    def _tune_delays(self, model: Estimate) -> Estimate:
        """A pattern search over each channel's dead time."""
        for index, channel in enumerate(model.structure.channels):
            if self._constraints.is_delay_fixed(channel.source):
                continue
            visited = {channel.delay}
            step = 1
            while step:
                delay = model.structure.channels[index].delay
                for new_delay in (max(delay + step, 0), max(delay - step, 0)):
                    structure = model.structure.replace_channel(index, channel._replace(delay=new_delay))
                    if new_delay in visited or not self._is_feasible(structure):
                        continue
                    visited.add(new_delay)
                    candidate = self._fit(model.convert_to(structure), target=self.compute_score(model))
                    if self.compute_score(candidate) < self.compute_score(model):
                        model = candidate
                        step = 2 * (new_delay - delay)
                        break
                else:
                    step = int(step / 2)
        return model

    def _fit(self, start: PolynomialModel, target: float, first_blocks: tuple[str, ...] = ()) -> Estimate:
        loss_target = target - self.compute_penalty(start.structure)
        estimator = Estimator(start.structure, self._sample)
        return estimator.fit(start, _MAX_ITERATIONS, first_blocks=first_blocks, target=loss_target)

    def _is_feasible(self, structure: Structure) -> bool:
        sample = self._sample
        initial_count = len(sample.segments) * structure.initial_state_count / structure.output_count
        return (
            structure.parameter_count <= _MAX_PARAMETER_COUNT
            and structure.lag_count <= sample.lag_count
            and _MIN_ROWS_PER_COLUMN * structure.column_count + 2 * initial_count <= sample.row_count
        )

    def _is_at_limit(self, model: Estimate) -> bool:
        """Whether a denominator is as slow as allowed: the plant integrates or is unstable, and needs ARMAX."""
        limits = get_radius_limits(model.structure, len(self._sample.rows))
        denominators = {name: limit for name, limit in limits.items() if name[0] == "F"}
        return any(
            compute_root_radius(model.get_polynomial(name)) > limit**1.2
            for name, limit in denominators.items()
        )
