"""Open saved results, plant models and policies."""

import importlib
from pathlib import Path
from typing import Any

from costtogo.core.archives import open_archive, parse_header
from costtogo.core.migrations import migrate_record
from costtogo.core.schema import RECORD_FORMAT, Decoder

#: The module that declares the records with each prefix. Only one is imported, since some are slow or optional.
_MODULES_BY_PREFIX = {
    "": "costtogo.algorithms.catalogue",
    "neural": "costtogo.neural",
    "identification": "costtogo.identification.model",
    "offline": "costtogo.offline.improvement",
}


def load(path: str | Path, features: object = None) -> Any:
    """Open a file that a `save` method wrote.

    Args:
        path: The .npz file.
        features: The Python function that the result needs, since functions are not stored: its features of
            real-valued states, or the function that a neural TD method fitted.

    Returns:
        An object of the class that was saved.
    """
    with open_archive(path, "a result") as arrays:
        header = parse_header(arrays["header"].item(), path, RECORD_FORMAT)
        tree = migrate_record(header["result"], header["format"])
        prefix, _, _ = tree["class"].rpartition(".")
        importlib.import_module(_MODULES_BY_PREFIX[prefix])
        return Decoder(arrays, features).decode_node(tree)
