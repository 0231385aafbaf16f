"""The update rules, each with its declared state and its mean update."""
