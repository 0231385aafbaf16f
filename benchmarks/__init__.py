"""Timings against the best alternatives, interleaved in one run."""
