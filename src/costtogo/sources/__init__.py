"""Logs, callbacks and Gymnasium environments as sources of transitions."""
