"""A plant's characteristics in words."""

import math
from collections.abc import Sequence

from costtogo.identification.characteristics import INTEGRATOR, LAG, RESONANCE, Mode
from costtogo.identification.free_run import FreeRun
from costtogo.identification.uncertainty import UncertainPlant

_MAX_MODE_COUNT = 3  # for one channel


def format_estimate(value: float, interval: Sequence[float], unit: str = "") -> str:
    """Format a value, and its interval unless both ends print as the value does."""
    text, low, high = (
        f"{number:z.3g}" if abs(number) < 999.5 else f"{number:.0f}" for number in (value, *interval)
    )
    return f"{text}{unit}" if low == text == high else f"{text}{unit} ({low} to {high})"


def format_duration(samples: float, interval: Sequence[float], dt: float | None) -> str:
    factor = dt or 1
    return format_estimate(samples * factor, [end * factor for end in interval], " s" if dt else " samples")


def describe_mode(mode: Mode, dt: float | None) -> str:
    time_constant = format_duration(mode.time_constant, mode.time_constant_interval, dt)
    period = format_duration(mode.period, mode.period_interval, dt)
    if mode.kind == INTEGRATOR:
        return "integrator"
    if mode.kind == LAG:
        return f"time constant {time_constant}"
    if mode.kind == RESONANCE:
        return (
            f"resonance of period {period} and damping {format_estimate(mode.damping, mode.damping_interval)}"
        )
    oscillation = f" and period {period}" if math.isfinite(mode.period) else ""
    return f"unstable mode of time constant {time_constant}{oscillation}"


def describe_channel(
    gain: float,
    gain_interval: Sequence[float],
    dead_time: int,
    dead_time_interval: Sequence[float],
    modes: list[Mode],
    dt: float | None,
) -> str:
    parts = [f"gain {format_estimate(gain, gain_interval)}"] if math.isfinite(gain) else []
    parts += [describe_mode(mode, dt) for mode in modes[:_MAX_MODE_COUNT]]
    if len(modes) > _MAX_MODE_COUNT:
        parts.append(f"{len(modes) - _MAX_MODE_COUNT} faster modes")
    if not math.isfinite(gain):
        parts.append("positive gain" if gain > 0 else "negative gain")
    has_dead_time = dead_time or dead_time_interval[1]
    parts.append(
        f"dead time {format_duration(dead_time, dead_time_interval, dt)}" if has_dead_time else "no dead time"
    )
    return ", ".join(parts)


def describe_structure(plant: UncertainPlant) -> str:
    """Name the family and the order of each polynomial model."""
    families = []
    for model in plant.models:
        structure = model.structure
        if structure.ar_order:
            families.append(f"{'ARX' if structure.is_linear else 'ARMAX'} of order {structure.ar_order}")
        else:
            family = "Box-Jenkins" if structure.ma_order or structure.noise_ar_order else "output-error"
            families.append(
                f"{family} of order {max(1, *(channel.denominator_order for channel in structure.channels))}"
            )
    scope = " for each output" if len(plant.models) > 1 else ""
    return " or ".join(dict.fromkeys(families)) + scope


def describe_fit(fit: Sequence[float], names: Sequence[str], horizon: int | None) -> str:
    if all(map(math.isnan, fit)):
        return "unknown; there are too few rows"
    restarts = (
        f" (restarted from the log every {horizon} samples, since the model is not stable)" if horizon else ""
    )
    return ", ".join(f"{name} {value:.0%}" for name, value in zip(names, fit, strict=True)) + restarts


def list_low_variance_notes(free_run: FreeRun, names: Sequence[str]) -> list[str]:
    return [
        f"{name!r} hardly moves in the held-out rows, so its fit is relative to its variation in the whole log."
        for name, is_low_variance in zip(names, free_run.is_low_variance, strict=True)
        if is_low_variance
    ]
