"""The results of `fit`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.types import Array, FloatArray, IntArray
from costtogo.core.protocols import Algorithm
from costtogo.core.schema import declare_record, save_record

#: The samples ran out. This says nothing about how close the estimate is to its limit.
FINISHED = "finished"
#: A batch method solved its equations for the samples that it had.
CONVERGED = "converged"
#: Policy iteration returned to an earlier policy.
CYCLING = "cycling"
#: Policy iteration reached its maximum number of iterations.
MAX_ITERATIONS = "capped"
DIVERGED = "diverged"
FAILED = "failed"

_MAX_PRINTED_ENTRIES = 40


@declare_record("Result", "algorithm", "steps", "status", "curve")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """What `fit` returns. With `runs=n` every field has a leading axis of runs, and a failed run holds NaN."""

    algorithm: Algorithm[Result]
    steps: int | IntArray  #: the number of transitions used
    status: str | Array  #: "finished", "converged", "cycling", "capped", "diverged" or "failed"
    curve: Self | None = None  #: the result at each recorded step, along one more axis after that of the runs

    def save(self, path: str | Path) -> None:
        """Write the result as one file, which `costtogo.load` opens.

        Args:
            path: The file to write, by convention with the suffix .npz.
        """
        save_record(self, path)

    def iterate_estimates(self) -> Iterator[FloatArray]:
        """Yield the learned arrays that can be compared with exact ones, in order of preference."""
        yield from ()

    def _get_printed_fields(self) -> dict[str, object]:
        common_names = {field.name for field in fields(Result)}
        names = [field.name for field in fields(self) if field.repr and field.name not in common_names]
        return {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        status = self.status
        if np.ndim(status):
            run_counts = Counter(np.ravel(status).tolist())
            status = ", ".join(f"{run_count} {name}" for name, run_count in run_counts.items())
        lines = [f"{type(self.algorithm).__name__} after {np.max(self.steps):,} steps: {status}"]
        for name, value in self._get_printed_fields().items():
            if value is not None:
                label = f"  {name} = "
                text = np.array2string(
                    np.asarray(value), precision=5, threshold=_MAX_PRINTED_ENTRIES, prefix=label
                )
                lines.append(label + text)
        return "\n".join(lines)


@declare_record("CriticResult", "K", "P", "H")
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CriticResult(Result):
    """The result of a quadratic critic."""

    K: FloatArray  #: the feedback gain, for u = -Kx
    P: FloatArray  #: the cost-to-go is x'Px
    H: FloatArray  #: the Q-function is z'Hz, for z = (x, u)

    def policy(self, state: ArrayLike) -> FloatArray:
        """Compute u = -Kx.

        Args:
            state: One state, or rows of states.

        Returns:
            The input for each state.
        """
        return -np.atleast_1d(state) @ self.K.swapaxes(-1, -2)

    def iterate_estimates(self) -> Iterator[FloatArray]:
        yield self.K
        yield self.P
