"""Known processes, each with its simulator."""
