"""Check that both sides compute the same thing, and then time them in turn."""

import time
import tracemalloc
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

TABLE_HEADER = (
    "| Job | Ours | Fastest peer | Its time | Ratio | Target | Our peak MB |\n|---|--:|---|--:|--:|--:|--:|"
)
_PAUSE_SECONDS = 0.15  # lets one side's idle BLAS threads stop spinning before the other side runs
_MIN_MEASUREMENT_SECONDS = 0.05
_UNITS = [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]

type Computation = Callable[[], ArrayLike]


@dataclass
class Job:
    name: str
    ours: Computation
    peers: Mapping[str, Computation]
    target: float  #: the least ratio of the fastest peer's time to ours
    tolerance: float = 1e-7  #: between the answers, relative to the peer's
    peer_fraction: float = 1.0  #: of the job that the peers do, where all of it would take too long


def _measure_seconds(computation: Computation, call_count: int) -> float:
    time.sleep(_PAUSE_SECONDS)
    start_time = time.perf_counter()
    for _ in range(call_count):
        computation()
    return (time.perf_counter() - start_time) / call_count


def _measure_peak_megabytes(computation: Computation) -> float:
    tracemalloc.start()
    computation()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 2**20


def _format_seconds(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= size), ("ns", 1e-9))
    return f"{seconds / size:.3g} {unit}"


def _compare_answers(job: Job) -> None:
    our_answer = np.asarray(job.ours())
    for name, computation in job.peers.items():
        answer = np.asarray(computation())
        difference = np.linalg.norm(our_answer - answer) / np.linalg.norm(answer)
        if not difference <= job.tolerance:
            raise SystemExit(f"{job.name}: our answer and that of {name} differ by {difference:.3g}")


def measure_job(job: Job, repetition_count: int) -> str:
    """Return one row of the table, from each side's best time. Peers that are far behind are not repeated."""
    _compare_answers(job)
    sides = {"ours": job.ours, **job.peers}
    best = {name: _measure_seconds(computation, 1) for name, computation in sides.items()}
    for _ in range(repetition_count):
        for name, computation in sides.items():
            if name == "ours" or best[name] < 2 * min(best[peer] for peer in job.peers):
                call_count = int(_MIN_MEASUREMENT_SECONDS / best[name]) + 1
                best[name] = min(best[name], _measure_seconds(computation, call_count))
    peer = min(job.peers, key=best.__getitem__)
    peer_seconds = best[peer] / job.peer_fraction
    ratio = peer_seconds / best["ours"]
    cells = [
        job.name,
        _format_seconds(best["ours"]),
        peer,
        _format_seconds(peer_seconds),
        f"{ratio:.3g}" if ratio < 1000 else f"{ratio:,.0f}",
        f"{job.target:g} (missed)" if ratio < job.target else f"{job.target:g}",
        f"{_measure_peak_megabytes(job.ours):.1f}",
    ]
    return f"| {' | '.join(cells)} |"
