"""costtogo sweep"""

from pathlib import Path
from typing import Annotated

import typer

from costtogo._utils.extras import open_cluster
from costtogo.cli.options import Scheduler, announce_compilation, make_option


def sweep(
    spec: Annotated[Path, typer.Argument(help="A TOML file of problems, methods and settings.")],
    out: Annotated[Path, make_option("A new directory, or that of the same sweep, to resume it.")],
    scheduler: Scheduler = None,
) -> None:
    """Run a grid of problems, methods and settings on many seeds."""
    from costtogo.sweeps import run

    announce_compilation()
    with open_cluster(scheduler) as executor:
        table = run.sweep(spec, out, executor=executor)
    print(f"{table['cell'].n_unique():,} settings, {table['run'].n_unique():,} runs each")
    print(f"The table is {out / 'results.parquet'}, and the report {out / 'report.html'}")
