"""Arrays as strict JSON."""

import numpy as np

from costtogo._utils.types import JSONValue


def to_json_value(value: object) -> JSONValue:
    """Convert arrays and containers to lists, dicts and scalars. NaN and infinity become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, float) and not np.isfinite(value):
        return None
    return value
