"""Files and data frames to typed columns. This package knows nothing of control or learning.

`reader` is the entry point. It sends a source to `text`, `workbooks` or `frames`, which yield blocks of rows whose
cells are still as written. `numbers`, `labels` and `times` then parse a column as the caller requires.
"""
