"""A grid of problems, methods and settings, times seeds."""
