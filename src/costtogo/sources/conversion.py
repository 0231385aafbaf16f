"""Convert the argument `source` to a `Source`."""

from collections.abc import Iterable

import numpy as np

from costtogo.core.protocols import Source
from costtogo.core.transitions import Transitions
from costtogo.errors import InputError
from costtogo.models.finite import FiniteMDP
from costtogo.models.linear_quadratic import LinearQuadratic
from costtogo.sources.datasets import MinariDataset, from_minari
from costtogo.sources.environments import Environment, GymnasiumEnvironment
from costtogo.sources.logs import LogSource

type SourceLike = Source | Transitions | Iterable[Transitions] | GymnasiumEnvironment | MinariDataset


def as_source(source: SourceLike) -> Source:
    """Wrap a log, a Gymnasium environment or a Minari data set. A `Source` is returned unchanged."""
    if isinstance(source, Transitions):
        return LogSource([source])
    if isinstance(source, Source):
        return source
    if isinstance(source, MinariDataset):
        return LogSource([from_minari(source)])
    if isinstance(source, GymnasiumEnvironment):
        return Environment(source)
    if isinstance(source, Iterable) and not isinstance(source, str | np.ndarray):
        return LogSource(source)
    remedy = "; call its .simulator()" if isinstance(source, FiniteMDP | LinearQuadratic) else ""
    raise InputError(
        f"source must be a simulator, Transitions or an iterable of them, but is a {type(source).__name__}{remedy}"
    )


def collect_log(source: SourceLike) -> Transitions:
    """Return all rows of a source that is a log."""
    log = as_source(source)
    if not isinstance(log, LogSource):
        raise InputError("this needs a model or a log; with any other simulator, record a log first")
    return log.collect_rows()
