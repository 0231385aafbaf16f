"""The state and the result of one run."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from costtogo._utils.arguments import make_generator
from costtogo._utils.types import Seed
from costtogo.core.protocols import Algorithm, Estimate, Learner, TransitionReader
from costtogo.core.results import DIVERGED, FINISHED
from costtogo.core.schema import RestoredSubclass
from costtogo.core.state import RunState
from costtogo.errors import CostToGoError, DivergenceError, InputError


def check_algorithm(algorithm: object) -> None:
    """Raise an error unless the argument `algorithm` can be run."""
    if not isinstance(algorithm, Algorithm) or isinstance(algorithm, type):
        raise InputError(f"the first argument must be an algorithm, such as HDP(), but is {algorithm!r}")
    if isinstance(algorithm, RestoredSubclass):
        raise InputError(
            f"this {type(algorithm).__name__} was loaded from a file, which holds its settings but not its code; "
            "construct it again from your own class"
        )


def draw_entropy(rng: Seed) -> int:
    """Draw the number from which the seeds of all runs derive."""
    return int.from_bytes(make_generator(rng).bytes(16))


def take_snapshot(learner: Learner, step_count: int, is_final: bool = True) -> Estimate:
    """Return all fields of a run's result."""
    return {"steps": step_count, "status": FINISHED, **learner.compute_estimate(is_final)}


@dataclass
class Run:
    """A run in progress."""

    state: RunState
    learner: Learner
    reader: TransitionReader
    step_count: int = 0
    curve: list[Estimate] = field(default_factory=list)


class RunResult(NamedTuple):
    final: Estimate
    curve: list[Estimate]
    error: CostToGoError | None

    def select_run(self, run_index: int) -> RunResult:
        """Extract one run from the result of a learner that vectorises several."""
        final, *curve = (
            {
                name: np.asarray(value)[run_index] if np.ndim(value) else value
                for name, value in estimate.items()
            }
            for estimate in [self.final, *self.curve]
        )
        error = self.error
        if error is None and final["status"] == DIVERGED:
            error = DivergenceError("the run diverged; try a smaller step")
        return RunResult(final, curve, error)
