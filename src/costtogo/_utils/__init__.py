"""Argument checks, atomic files, threads, progress display and optional imports."""
