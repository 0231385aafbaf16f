"""From a plant log to a model in the user's units, with its uncertainty and validation."""
