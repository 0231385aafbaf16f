"""Confidence intervals for correlated samples, by the method of batch means.

A *batch error* is the contribution of one batch of samples to the error of an estimate. Long batches are nearly
independent, so the scatter of their errors estimates the variance.
"""

import numpy as np
from scipy.special import stdtrit

from costtogo._utils.arguments import check_range
from costtogo._utils.types import FloatArray


def compute_t_quantile(batch_count: int, level: float) -> float:
    """Return the half-width of a two-sided interval at confidence `level`, in standard errors."""
    level = check_range("level", level, 0, 1, "()")
    return float(stdtrit(batch_count - 1, (1 + level) / 2))


def scale_batch_errors(errors: FloatArray, fractions: FloatArray | None = None) -> FloatArray:
    """Scale batch errors that sum to zero, so that the sum of their squares estimates the variance without bias.

    Args:
        errors: The errors, with the batch as the first axis.
        fractions: Each batch's fraction of the samples. They are equal by default.
    """
    if fractions is None:
        fractions = np.full(len(errors), 1 / len(errors))
    return (errors.T / np.sqrt(1 - fractions)).T


def compute_half_width(scaled_errors: FloatArray, level: float, batch_axis: int = 0) -> FloatArray:
    """Return the half-width of the interval at confidence `level`, from the result of `scale_batch_errors`."""
    standard_error = np.sqrt((scaled_errors**2).sum(axis=batch_axis))
    return compute_t_quantile(scaled_errors.shape[batch_axis], level) * standard_error


def estimate_long_run_covariance(series: FloatArray) -> FloatArray:
    """Estimate n times the covariance of the mean of n rows, from overlapping batches of √n rows."""
    batch_length = int(np.sqrt(len(series))) + 1
    partial_sums = np.cumsum(series - series.mean(axis=0), axis=0)
    batch_sums = partial_sums[batch_length:] - partial_sums[:-batch_length]
    return batch_sums.T @ batch_sums / (batch_length * max(len(batch_sums), 1))
