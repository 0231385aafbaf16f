SPEC = {
    "steps": 600,
    "runs": 4,
    "record": 3,
    "problem": {"name": "random_walk", "states": [3, 5]},
    "method": {"name": "TD", "lam": [0, 0.5], "step": [0.1, 0.2, 50]},
}


def get_shard_times(directory):
    """Return the modification time of each finished shard."""
    return {path: path.stat().st_mtime_ns for path in directory.glob("parts/*.npz")}


def write_long_spec(path):
    """Write a spec of twelve tasks, each of which takes long enough for a test to interrupt the sweep."""
    step_sizes = [index / 100 for index in range(1, 13)]
    problem = "[problem]\nname = 'random_walk'\n"
    path.write_text(
        f"steps = 200_000\nruns = 10\n{problem}[method]\nname = 'TD'\nlam = 0.5\nstep = {step_sizes}\n"
    )
    return path
