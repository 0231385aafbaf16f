"""Logs whose states are real values, or too many labels to tabulate."""
