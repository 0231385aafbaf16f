"""The frozen settings of each method. They choose a rule and check their source."""
