"""Plots of results. Each draws on the given Matplotlib axes, or on new ones, and returns them."""

from costtogo.plots.learning import learning_curve, value_against_truth

__all__ = ["learning_curve", "value_against_truth"]
