"""Logs whose states are a manageable number of labels."""
