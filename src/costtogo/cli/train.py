"""costtogo train"""

import os
from pathlib import Path
from typing import Annotated

import typer

from costtogo._utils.extras import import_optional
from costtogo._utils.files import check_writable
from costtogo.cli.options import Seed, announce_compilation, make_option
from costtogo.errors import InputError


def train(
    env_id: Annotated[str, typer.Argument(help="A Gymnasium environment, such as CartPole-v1.")],
    steps: Annotated[
        int | None,
        typer.Option(
            min=1, help="Transitions to learn from: by default 300,000, or 50,000 for real actions."
        ),
    ] = None,
    episodes: Annotated[int, typer.Option(min=2, help="Fresh episodes to score the policy on.")] = 100,
    seed: Seed = 0,
    out: Annotated[Path | None, make_option("Save the result, for costtogo.load.")] = None,
) -> None:
    """Learn to act in an environment, with a method chosen from its spaces."""
    from costtogo.runtime import presets

    check_writable(out)
    gymnasium = import_optional("gymnasium", "gym")
    try:
        env = gymnasium.make(env_id)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"cannot make {env_id!r}: {error}") from None
    announce_compilation()
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(typer.get_app_dir("costtogo"), "compiled")))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    with env:
        steps = steps or presets.get_default_step_count(env)
        result = presets.train(env, steps, rng=[seed, 0])
        if out:
            result.save(out)
        totals = presets.returns(result, env, episodes, rng=[seed, 1])
    print(f"{type(result.algorithm).__name__} on {env_id}, {steps:,} steps")
    standard_error = totals.std(ddof=1) / episodes**0.5
    print(
        f"Mean return in {episodes} fresh, greedy episodes: {totals.mean():.4g} (standard error {standard_error:.2g})"
    )
    if out:
        print(f"Saved to {out}")
