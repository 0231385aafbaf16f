"""Whether a method converges on a problem, to what, and how fast."""
