"""The neighbours of a model in the structure search, each with initial coefficients that are near its optimum."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import IntArray
from costtogo.identification.polynomials import (
    add_root,
    build_from_roots,
    compute_root_radius,
    compute_roots,
    remove_root,
)
from costtogo.identification.structure import AR, MA, NOISE_AR, Channel, PolynomialModel

MAX_CHANNEL_ORDER = 6
_MAX_NOISE_ORDER = 5
# A load that wanders starts as this pole and zero of the noise model.
_LOAD_POLE = 0.99
_LOAD_ZERO = 0.9
# A trend and a lag look alike unless the log spans this many of the lag's time constant.
_MIN_TREND_TIME_CONSTANT_COUNT = 15


class Constraints(NamedTuple):
    """What the user has fixed."""

    order: int | None = None
    dead_time: IntArray | None = None  #: [output, input]

    @property
    def has_channel_delays(self) -> bool:
        """Whether an input's dead time differs between outputs, which a joint model cannot express."""
        return self.dead_time is not None and bool(np.ptp(self.dead_time, axis=0).any())

    def is_delay_fixed(self, source: int) -> bool:
        return self.dead_time is not None and source < self.dead_time.shape[1]


def add_load_model(model: PolynomialModel) -> PolynomialModel:
    """Add a slow pole and a zero to the noise model."""
    structure = model.structure
    larger = replace(structure, ma_order=structure.ma_order + 1, noise_ar_order=structure.noise_ar_order + 1)
    polynomials = {
        MA: add_root(model.get_polynomial(MA), _LOAD_ZERO),
        NOISE_AR: add_root(model.get_polynomial(NOISE_AR), _LOAD_POLE),
    }
    return model.convert_to(larger, polynomials)


def propose_trend(model: PolynomialModel, row_count: int) -> Iterator[PolynomialModel]:
    """Add or remove a linear trend."""
    structure = model.structure
    is_fast = abs(model.compute_poles()).max(initial=0) < 1 - _MIN_TREND_TIME_CONSTANT_COUNT / row_count
    if structure.has_trend or is_fast:
        yield model.convert_to(replace(structure, has_trend=not structure.has_trend))


def propose_noise_models(model: PolynomialModel) -> Iterator[PolynomialModel]:
    """Change the orders of C and D."""
    structure = model.structure
    ma_order = structure.ma_order
    ar_order = structure.noise_ar_order
    if structure.output_count == 1:
        smaller = {
            name: remove_root(model.get_polynomial(name), is_slowest=False)
            for name, order in ((MA, ma_order), (NOISE_AR, ar_order))
            if order
        }
        if ma_order and ar_order:
            yield model.convert_to(
                replace(structure, ma_order=ma_order - 1, noise_ar_order=ar_order - 1), smaller
            )
        if ma_order:
            yield model.convert_to(replace(structure, ma_order=ma_order - 1), {MA: smaller[MA]})
        if ar_order:
            yield model.convert_to(
                replace(structure, noise_ar_order=ar_order - 1), {NOISE_AR: smaller[NOISE_AR]}
            )
    elif ma_order:
        yield model.convert_to(replace(structure, ma_order=ma_order - 1))
    if max(ma_order - structure.ar_order, ar_order) < _MAX_NOISE_ORDER:
        yield add_load_model(model)
        yield model.convert_to(replace(structure, noise_ar_order=ar_order + 1))
        if structure.output_count == 1:
            yield model.convert_to(replace(structure, ma_order=ma_order + 1))


def propose_numerators(
    model: PolynomialModel, index: int, constraints: Constraints
) -> Iterator[PolynomialModel]:
    """Add or remove a coefficient at either end of one channel's numerator."""
    structure = model.structure
    channel = structure.channels[index]
    order = channel.numerator_order
    pole_count = structure.ar_order + channel.denominator_order
    delay = channel.delay
    changes = []  # (delay, numerator order, has a sampling zero)
    if order > 1:
        changes += [(delay, order - 1, False), (delay + 1, order - 1, False)]
        if pole_count > 1:
            changes += [(delay, order - 1, True), (delay + 1, order - 1, True)]
    if channel.has_sampling_zero:
        changes += [(delay, order, False), (delay + 1, order, False)]
    elif order < pole_count:
        changes += [(delay, order, True), (delay - 1, order, True)]
    if order <= pole_count:
        changes += [(delay, order + 1, False), (delay - 1, order + 1, False)]
    for new_delay, new_order, has_sampling_zero in changes:
        if new_delay == delay or (new_delay >= 0 and not constraints.is_delay_fixed(channel.source)):
            changed = channel._replace(
                delay=new_delay, numerator_order=new_order, has_sampling_zero=has_sampling_zero
            )
            yield model.convert_to(structure.replace_channel(index, changed))


def propose_denominators(
    model: PolynomialModel, index: int, constraints: Constraints
) -> Iterator[PolynomialModel]:
    """Add or remove a pole of one channel of a Box-Jenkins model."""
    structure = model.structure
    channel = structure.channels[index]
    order = channel.denominator_order
    name = "F", index
    if not order or constraints.order:
        return
    denominator = model.get_polynomial(name)
    is_delay_free = not constraints.is_delay_fixed(channel.source)
    if order > 1:
        smaller = channel._replace(
            denominator_order=order - 1,
            numerator_order=max(channel.numerator_order - 1, 1),
            has_sampling_zero=channel.has_sampling_zero and order > 2,
        )
        for is_slowest in (False, True):
            polynomial = remove_root(denominator, is_slowest=is_slowest)
            yield model.convert_to(structure.replace_channel(index, smaller), {name: polynomial})
    if order < MAX_CHANNEL_ORDER:
        # A fast lag that had been taken for dead time, and a slow lag in parallel.
        larger = channel._replace(denominator_order=order + 1)
        time_constant = 1 / np.abs(1 - compute_roots(denominator)).max()
        shift = int(min(channel.delay, time_constant) / 2) * is_delay_free
        fast = larger._replace(delay=channel.delay - shift)
        yield model.convert_to(
            structure.replace_channel(index, fast), {name: add_root(denominator, 1 - 1 / (1.5 + shift))}
        )
        slow = larger._replace(numerator_order=channel.numerator_order + 1)
        slow_pole = 1 - np.abs(1 - compute_roots(denominator)).min() / 4
        yield model.convert_to(
            structure.replace_channel(index, slow), {name: add_root(denominator, slow_pole)}
        )


def propose_ar_orders(model: PolynomialModel, constraints: Constraints) -> Iterator[PolynomialModel]:
    """Move a pole of a single-output ARMAX model out of the plant, and into the noise model alone."""
    structure = model.structure
    if structure.output_count > 1 or structure.ar_order < 2 or constraints.order:
        return
    channels = tuple(
        channel._replace(numerator_order=max(channel.numerator_order - 1, 1))
        for channel in structure.channels
    )
    smaller = replace(
        structure,
        channels=channels,
        ar_order=structure.ar_order - 1,
        noise_ar_order=structure.noise_ar_order + 1,
    )
    roots = compute_roots(model.get_polynomial(AR))
    for root in roots[(roots.imag == 0) & (abs(roots) < 1)]:
        polynomials = {
            AR: build_from_roots(np.delete(roots, abs(roots - root).argmin())),
            NOISE_AR: add_root(model.get_polynomial(NOISE_AR), root.real),
        }
        yield model.convert_to(smaller, polynomials)


def propose_fixed_pole(model: PolynomialModel, index: int) -> Iterator[PolynomialModel]:
    """The log cannot show the poles of a weak channel, so give it the slowest pole of the others."""
    structure = model.structure
    channel = structure.channels[index]
    others = [("F", other) for other in range(len(structure.channels)) if other != index]
    pole = max((compute_root_radius(model.get_polynomial(name)) for name in others), default=0)
    if channel.denominator_order and pole:
        yield model.convert_to(
            structure.replace_channel(index, Channel(channel.source, channel.delay, 1, fixed_pole=pole))
        )


def convert_to_box_jenkins(model: PolynomialModel) -> PolynomialModel:
    """Give each channel of a single-output ARMAX model its own copy of A. Offset and trend must be refitted."""
    structure = model.structure
    denominator = model.get_polynomial(AR)
    channels = tuple(channel._replace(denominator_order=structure.ar_order) for channel in structure.channels)
    noise_roots = np.r_[compute_roots(denominator), compute_roots(model.get_polynomial(NOISE_AR))]
    converted = replace(structure, channels=channels, ar_order=0, noise_ar_order=len(noise_roots))
    denominators = {("F", index): denominator for index in range(len(channels))}
    return model.convert_to(converted, denominators | {NOISE_AR: build_from_roots(noise_roots)})


def remove_noise_model(model: PolynomialModel) -> PolynomialModel:
    """Set C and D to 1. The errors of a Box-Jenkins model are then those of its simulation."""
    return model.convert_to(replace(model.structure, ma_order=0, noise_ar_order=0))


def copy_noise_model(model: PolynomialModel, donor: PolynomialModel) -> PolynomialModel:
    """Give `model` the C and D of `donor`."""
    orders = donor.structure
    structure = replace(model.structure, ma_order=orders.ma_order, noise_ar_order=orders.noise_ar_order)
    return model.convert_to(structure, {name: donor.get_polynomial(name) for name in (MA, NOISE_AR)})


def enlarge_channels(
    model: PolynomialModel, numerator_order: int, pole_ratio: float | None
) -> PolynomialModel:
    """Set each channel's numerator order, and add a pole that is `pole_ratio` times as fast as its slowest."""
    channels = []
    denominators = {}
    for index, channel in enumerate(model.structure.channels):
        order = channel.denominator_order
        if pole_ratio:
            denominator = model.get_polynomial(("F", index))
            denominators["F", index] = add_root(denominator, compute_root_radius(denominator) ** pole_ratio)
            order += 1
        has_sampling_zero = order > numerator_order == 1
        channels.append(Channel(channel.source, channel.delay, numerator_order, order, has_sampling_zero))
    return model.convert_to(replace(model.structure, channels=tuple(channels)), denominators)
