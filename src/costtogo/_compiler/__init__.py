"""The only code that touches Numba internals or llvmlite."""
