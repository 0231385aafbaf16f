"""Checkpoints: a directory with a label, and the latest declared state of each run. docs/files.md has the format."""

import hashlib
import json
import time
from pathlib import Path

import numpy as np

from costtogo._utils.types import Array, JSONObject, JSONValue
from costtogo.core.archives import (
    make_header,
    open_archive,
    parse_header,
    prepare_output_directory,
    write_archive,
)
from costtogo.core.protocols import Algorithm, RunPlan
from costtogo.core.schema import Encoder
from costtogo.core.state import add_prefix, select_prefix
from costtogo.errors import InputError
from costtogo.runtime.runs import Run

CHECKPOINT_FORMAT = 2
_MIN_SAVE_INTERVAL_SECONDS = 5.0
_MAX_SAVING_FRACTION = 0.05  # of a run's time


def _describe_value(value: object) -> JSONObject:
    """Encode a value by the schema, with one digest in place of its arrays."""
    encoder = Encoder()
    tree = encoder.encode_value(value)
    digest = hashlib.sha256()
    for array in encoder.arrays.values():
        digest.update(repr((array.dtype.str, array.shape)).encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return {"tree": tree, "arrays": digest.hexdigest()}


def _hash_value(value: object) -> str:
    return hashlib.sha256(json.dumps(_describe_value(value)).encode()).hexdigest()


def check_resumable[R](algorithm: Algorithm[R], plan: RunPlan[R]) -> None:
    """Raise an error unless a checkpoint can hold all of a run's state."""
    if not (plan.source.is_resumable and algorithm.is_resumable(plan.source)):
        raise InputError(
            "this fit cannot be checkpointed, since its state lies in Python code: an environment, a step "
            "function, or a simulator that has to be stepped from Python for this method"
        )


def prepare_checkpoint[R](
    directory: Path,
    algorithm: Algorithm[R],
    plan: RunPlan[R],
    recorded_steps: list[int],
    entropy: int,
    is_seeded: bool,
) -> int:
    """Label a locked directory for this fit, or check that it has been. Return the entropy to run with.

    A fit without a seed continues with the entropy with which it began.
    """
    identity: dict[str, JSONValue] = {
        "algorithm": _describe_value(algorithm),
        "function": _hash_value(algorithm.evaluate_functions(plan.source)),
        "source": _hash_value(plan.source.get_identity()),
        "steps": plan.step_count,
        "record": recorded_steps,
        "rng": entropy if is_seeded else None,
    }

    def migrate_label(stored: JSONObject) -> JSONObject:
        # Format 1 stored private attributes, and hashes of them. Its runs are computed again from its seed.
        comparable = {key: stored["checkpoint"][key] for key in ("steps", "record", "rng")}
        return make_header(CHECKPOINT_FORMAT, checkpoint=identity | comparable, seed=stored["seed"])

    label = make_header(CHECKPOINT_FORMAT, checkpoint=identity, seed=entropy)
    return int(prepare_output_directory(directory, "checkpoint", label, migrate_label)["seed"])


def get_save_interval(saving_seconds: float) -> float:
    """Return the seconds until the next save, if the last one took `saving_seconds`."""
    return max(_MIN_SAVE_INTERVAL_SECONDS, saving_seconds / _MAX_SAVING_FRACTION)


class CheckpointWriter:
    """Restores a new run from its file, if there is one, and saves the run from then on."""

    def __init__(self, directory: Path, run_index: int, run: Run) -> None:
        self._path = directory / f"state-{run_index}.npz"
        self._run = run
        if self._path.exists():
            self._restore_run()
        run.reader.resume_from_state()
        self._saved_step_count = run.step_count
        self._next_save_time = time.monotonic() + get_save_interval(0)

    def _restore_run(self) -> None:
        run = self._run
        with open_archive(self._path, "a checkpoint") as arrays:
            header = parse_header(arrays["header"].item(), self._path, CHECKPOINT_FORMAT)
            run.state.restore_arrays(select_prefix("state", arrays))
            run.learner.set_extra_state(select_prefix("extra", arrays))
            run.step_count = header["steps"]
            for index in range(header["recorded"]):
                run.curve.append(
                    {name: value[()] for name, value in select_prefix(f"curve/{index}", arrays).items()}
                )

    def save_if_due(self) -> None:
        if time.monotonic() >= self._next_save_time:
            self.save()

    def save(self) -> None:
        run = self._run
        if run.step_count == self._saved_step_count:
            return
        start_time = time.monotonic()
        header = make_header(CHECKPOINT_FORMAT, steps=run.step_count, recorded=len(run.curve))
        arrays: dict[str, Array] = {"header": np.array(json.dumps(header))}
        arrays |= add_prefix("state", run.state.get_arrays())
        arrays |= add_prefix("extra", run.learner.get_extra_state())
        for index, estimate in enumerate(run.curve):
            arrays |= add_prefix(
                f"curve/{index}", {name: np.asarray(value) for name, value in estimate.items()}
            )
        write_archive(self._path, arrays)
        self._saved_step_count = run.step_count
        self._next_save_time = time.monotonic() + get_save_interval(time.monotonic() - start_time)
