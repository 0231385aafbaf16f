"""Allocation of declared state, and the compiled loops that run a rule."""
