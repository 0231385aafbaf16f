"""Values, intervals and verdicts from a linear Bellman model, whether it is a table or a regression."""
