"""Temporal-difference methods with linear features. The notation is that of `LinearMethod`."""
