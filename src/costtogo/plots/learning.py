"""Plots of an estimate against the exact answer."""

from collections.abc import Callable
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_float_array
from costtogo._utils.types import FloatArray
from costtogo.core.results import Result
from costtogo.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _make_axes() -> Axes:
    import matplotlib.pyplot

    _, ax = matplotlib.pyplot.subplots(figsize=(6, 4), layout="constrained")
    return ax


def _find_estimate(result: Result, truth: FloatArray) -> FloatArray:
    """Return the first learned array that has the shape of `truth` in each run."""
    for estimate in result.iterate_estimates():
        if estimate.shape[np.ndim(result.steps) :] == truth.shape:
            return estimate
    raise InputError(f"truth has shape {truth.shape}, like none of the result's value, theta, q, K or P")


def _compute_errors(curve: Result, truth: FloatArray) -> FloatArray:
    is_finite = np.isfinite(truth)
    return np.sqrt(((_find_estimate(curve, truth)[..., is_finite] - truth[is_finite]) ** 2).mean(axis=-1))


def _get_quantile_levels(band: float) -> list[float]:
    return [(1 - band) / 2, 0.5, (1 + band) / 2]


def learning_curve[R: Result](
    result: R,
    truth: ArrayLike | Callable[[R], FloatArray],
    ax: Axes | None = None,
    *,
    label: str | None = None,
    band: float = 0.8,
) -> Axes:
    """Plot the median over runs of the root-mean-square error, at each recorded step.

    Args:
        result: The result of a fit with `record`. A failed run counts as an infinite error.
        truth: An array like the result's value, theta, q, K or P; or a function from `result.curve` to errors.
        ax: The Matplotlib axes to draw on. By default, new ones.
        label: The legend's text. By default, the method's name.
        band: The fraction of the runs that the shaded band holds.

    Returns:
        The axes.
    """
    curve = result.curve
    if curve is None:
        raise InputError("nothing was recorded; pass record=[...steps...] to fit")
    errors = (
        truth(cast(R, curve)) if callable(truth) else _compute_errors(curve, as_float_array("truth", truth))
    )
    errors = np.atleast_2d(np.where(np.isnan(errors), np.inf, errors))
    steps = np.atleast_2d(curve.steps).max(axis=0)
    low, median, high = np.quantile(errors, _get_quantile_levels(band), axis=0, method="nearest")
    ax = ax or _make_axes()
    (line,) = ax.loglog(steps, median, label=label or type(result.algorithm).__name__)
    ax.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel="steps", ylabel="error")
    ax.legend(frameon=False)
    return ax


def value_against_truth(
    result: Result, truth: ArrayLike, ax: Axes | None = None, *, band: float = 0.8
) -> Axes:
    """Plot the true value of each state, and the median of its estimates over runs.

    Args:
        result: The result of a fit.
        truth: An array like the result's value, theta, q, K or P.
        ax: The Matplotlib axes to draw on. By default, new ones.
        band: The fraction of the runs that the error bars hold.

    Returns:
        The axes.
    """
    truth = as_float_array("truth", truth)
    values = _find_estimate(result, truth).reshape(-1, truth.size)
    low, median, high = np.nanquantile(values, _get_quantile_levels(band), axis=0, method="nearest")
    states = np.arange(truth.size)
    ax = ax or _make_axes()
    ax.plot(states, truth.ravel(), color="0.4", label="true")
    method_name = type(result.algorithm).__name__
    ax.errorbar(states, median, [median - low, high - median], fmt="o", markersize=4, label=method_name)
    ax.set(xlabel="state", ylabel="value")
    ax.locator_params(axis="x", integer=True)
    ax.legend(frameon=False)
    return ax
