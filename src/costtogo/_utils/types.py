"""Type aliases that all packages share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.integer]
type BoolArray = NDArray[np.bool_]
type ComplexArray = NDArray[np.complex128]
#: An array whose dtype depends on the data, such as states that are indices or real vectors.
type Array = NDArray[Any]
type SparseMatrix = scipy.sparse.csr_array
type Matrix = FloatArray | SparseMatrix
#: What `numpy.random.default_rng` accepts.
type Seed = int | np.integer | Sequence[int] | np.random.SeedSequence | np.random.Generator | None
#: A value that `json` reads or writes. A recursive union would need a cast at every access.
type JSONValue = Any
type JSONObject = dict[str, JSONValue]
