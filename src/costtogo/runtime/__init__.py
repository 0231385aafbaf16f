"""Running an algorithm on a source: fit, Online, scheduling, checkpoints and presets."""
