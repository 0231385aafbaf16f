"""Exact solutions from known models."""
