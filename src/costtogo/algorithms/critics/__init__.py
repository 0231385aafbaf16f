"""The four greedy adaptive critics for linear-quadratic control."""
