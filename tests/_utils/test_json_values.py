import json

import numpy as np

from costtogo._utils.json_values import to_json_value


def test_nested_arrays_become_strict_json():
    value = {"array": np.array([[1.5, np.nan]]), "tuple": (np.int64(2), np.True_, -np.inf, "text")}
    expected = '{"array": [[1.5, null]], "tuple": [2, true, null, "text"]}'
    assert json.dumps(to_json_value(value), allow_nan=False) == expected
