"""Whole commands, as users run them: python -m benchmarks.scale [SECTION...]"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import scipy.signal

import costtogo as ctg

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "costtogo"]
# A child's peak memory starts at its parent's, so a small intermediate process starts the command.
LAUNCHER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:]).returncode
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""
COMPLETED_STATUSES = (0, 3)  # 3 is a result that is not trusted
ROWS_PER_BLOCK = 10**6
KILL_COUNT = 50
STARTUP_KILL_PERIOD = 5


def measure_command(label: str, *arguments: object, **environment: str) -> None:
    """Print the command's time and peak memory as a row of a Markdown table."""
    command = [sys.executable, "-c", LAUNCHER, *COMMAND, *map(str, arguments)]
    start_time = time.perf_counter()
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    seconds = time.perf_counter() - start_time
    if process.returncode not in COMPLETED_STATUSES:
        raise SystemExit(process.stderr)
    peak_megabytes = int(process.stdout.split()[-1]) // 1024
    note = " compiled |" if "Compiling" in process.stderr else ""
    print(f"| {label} | {seconds:.1f} s | {peak_megabytes} MB |{note}", flush=True)


def write_decision_log(directory: Path, million_count: int) -> None:
    """Write decisions.csv and decisions.parquet, with 500 states, 3 actions and episodes of 21 rows."""
    rng = np.random.default_rng(0)
    with open(directory / "decisions.csv", "wb") as file:
        for index in range(million_count):
            columns = {
                "s": rng.integers(500, size=ROWS_PER_BLOCK),
                "a": rng.integers(3, size=ROWS_PER_BLOCK),
                "e": (index * ROWS_PER_BLOCK + np.arange(ROWS_PER_BLOCK)) // 21,
                "c": rng.random(ROWS_PER_BLOCK).round(3),
            }
            pl.DataFrame(columns).write_csv(file, include_header=index == 0)
    pl.scan_csv(directory / "decisions.csv").sink_parquet(directory / "decisions.parquet")


def measure_decision_logs(directory: Path) -> None:
    options = ("--state=s", "--action=a", "--episode=e", "--cost=c", "--discount=0.9")
    for million_count in (1, 5, 50):
        write_decision_log(directory, million_count)
        for command, suffix in [("evaluate", "csv"), ("evaluate", "parquet"), ("improve", "csv")]:
            label = f"`{command}`, {million_count} million rows, {suffix}"
            measure_command(label, command, directory / f"decisions.{suffix}", *options)


def measure_plant_logs(directory: Path) -> None:
    path = directory / "plant.csv"
    for row_count in (10**3, 10**6, 10**7):
        rng = np.random.default_rng(0)
        inputs = rng.normal(size=(row_count, 2))
        outputs = scipy.signal.lfilter([0, 1], [1, -0.9], inputs @ [[1, 0.3], [0.2, 1]], axis=0)
        outputs += 0.1 * rng.normal(size=outputs.shape)
        table = pl.DataFrame(np.c_[np.arange(row_count), outputs, inputs], ["time", "y1", "y2", "u1", "u2"])
        table.write_csv(path, float_precision=4)
        measure_command(f"`lqr`, {row_count:,} rows", "lqr", path, "--outputs=y1,y2", "--inputs=u1,u2")


def measure_startup(directory: Path) -> None:
    """Run each command with an empty compile cache, and then again."""
    subprocess.run([sys.executable, ROOT / "examples/simulate_log.py", directory / "plant.csv"], check=True)
    write_decision_log(directory, 1)
    measure_command("`--help`", "--help")
    commands = {
        "lqr": [directory / "plant.csv", "--outputs=temperature", "--inputs=heater"],
        "evaluate": [directory / "decisions.csv", "--state=s", "--cost=c", "--discount=0.9"],
        "train": ["CartPole-v1", "--steps=10000"],
        "sweep": [ROOT / "examples/walk.toml"],
    }
    for command, arguments in commands.items():
        for attempt in ("first", "second"):
            output_options = ["--out", directory / attempt] if command == "sweep" else []
            label = f"`{command}`, {attempt} run"
            cache_directory = str(directory / command)
            measure_command(label, command, *arguments, *output_options, NUMBA_CACHE_DIR=cache_directory)


def check_kill_recovery(directory: Path) -> None:
    """Kill a sweep at a random time after its first new shard or, once in five times, during its start."""
    step_sizes = [index / 5000 for index in range(1, 1001)]
    spec_path = directory / "spec.toml"
    problem = "[problem]\nname = 'random_walk'\n"
    spec_path.write_text(f"steps = 200_000\nruns = 5\n{problem}[method]\nname = 'TD'\nstep = {step_sizes}")
    expected = ctg.sweep(spec_path, directory / "whole")

    def get_shard_times() -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in directory.glob("out/parts/*.npz")}

    shard_times: dict[Path, int] = {}
    for kill_index in range(KILL_COUNT):
        with subprocess.Popen([*COMMAND, "sweep", spec_path, "--out", directory / "out"]) as process:
            if kill_index % STARTUP_KILL_PERIOD == 0:
                time.sleep(random.uniform(0, 2))
            else:
                while process.poll() is None and len(get_shard_times()) == len(shard_times):
                    time.sleep(0.005)
                time.sleep(random.uniform(0, 0.2))
            process.kill()
        assert shard_times.items() <= get_shard_times().items()
        shard_times = get_shard_times()
    assert ctg.sweep(spec_path, directory / "out").equals(expected)
    assert shard_times.items() <= get_shard_times().items()
    print(
        f"{KILL_COUNT} kills, with {len(shard_times)} of {len(step_sizes)} shards finished by the last: "
        "none was run again, and the table is the same"
    )


def measure_task_overhead(directory: Path) -> None:
    """Time sweeps of one step per task. The smallest warms up, and the other two differ by 1,000 tasks."""
    import distributed

    spec = {"steps": 1, "runs": 1, "problem": {"name": "random_walk"}}
    with distributed.Client(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as client:
        for name, executor in [("threads", None), ("Dask", client.get_executor(pure=False))]:
            seconds = {}
            for task_count in (20, 100, 1100):
                method = {"name": "TD", "step": np.arange(1, task_count + 1) / task_count}
                start_time = time.perf_counter()
                ctg.sweep(spec | {"method": method}, directory / f"{name}{task_count}", executor=executor)
                seconds[task_count] = time.perf_counter() - start_time
            print(f"{name}: {seconds[1100] - seconds[100]:.1f} ms a task")


SECTIONS = {
    "start": measure_startup,
    "decisions": measure_decision_logs,
    "plants": measure_plant_logs,
    "tasks": measure_task_overhead,
    "kills": check_kill_recovery,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            SECTIONS[section](Path(temporary_directory))
