"""costtogo evaluate, costtogo improve and costtogo apply"""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from costtogo._utils.extras import open_cluster
from costtogo._utils.files import check_writable
from costtogo.cli.options import (
    DecimalOption,
    Json,
    Logs,
    Report,
    Scheduler,
    Seed,
    SeparatorOption,
    SheetOption,
    TimeOption,
    announce_compilation,
    make_option,
    parse_names,
    print_and_exit,
)
from costtogo.errors import InputError

State = Annotated[str, make_option("The state column, or several.")]
Discount = Annotated[float, make_option("The weight of the next step, from 0 to 1.")]
Cost = Annotated[str | None, make_option("The column of costs.")]
Reward = Annotated[str | None, make_option("Or the column of rewards.")]
Episode = Annotated[str | None, make_option("The column that names the episodes.")]
Terminal = Annotated[str | None, make_option("The column that is true where an episode terminates.")]
Propensity = Annotated[
    str | None, make_option("The column with the probability of the action taken. Default: estimated.")
]
Horizon = Annotated[int | None, make_option("The number of steps that count. Default: all.")]
Real = Annotated[str | None, make_option("State columns to take as real values. Default: inferred.")]
Labels = Annotated[str | None, make_option("State columns to take as labels. Default: inferred.")]
Level = Annotated[float, make_option("The confidence level of the intervals; 0.95 by default.")]

_SAVED_POLICY_SUFFIX = ".npz"


def _check_outputs(out: Path | None, report: Path | None, input_paths: Sequence[Path]) -> None:
    for path in (out, report):
        check_writable(path, *input_paths)
    if out and report and out.resolve() == report.resolve():
        raise InputError(f"--out and --report are both {out}, but must be different files")


def _parse_time_option(time: str | None) -> str | bool | None:
    return False if time and time.lower() == "none" else time


def _is_saved_record(path: Path) -> bool:
    """Tell a saved policy from a table, which can be an .npz file too."""
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    with zipfile.ZipFile(path) as archive:
        return "header.npy" in archive.namelist()


def evaluate(
    logs: Logs,
    state: State,
    discount: Discount,
    cost: Cost = None,
    reward: Reward = None,
    action: Annotated[str | None, make_option("The column of actions.")] = None,
    episode: Episode = None,
    terminal: Terminal = None,
    time: TimeOption = None,
    propensity: Propensity = None,
    horizon: Horizon = None,
    policy: Annotated[
        Path | None,
        make_option("A saved policy, or a table of states, actions and perhaps 'probability', to value."),
    ] = None,
    real: Real = None,
    labels: Labels = None,
    features: Annotated[
        str | None,
        make_option("Take all state columns as real, with linear, quadratic, cubic, fourier or tiles."),
    ] = None,
    level: Level = 0.95,
    out: Annotated[Path | None, make_option("Write the values of the states here, as CSV.")] = None,
    as_json: Json = False,
    report: Report = None,
    separator: SeparatorOption = None,
    decimal: DecimalOption = None,
    sheet: SheetOption = None,
    scheduler: Scheduler = None,
) -> None:
    """Estimate the value of the logged behaviour or of another policy, with intervals."""
    from costtogo.offline import evaluation
    from costtogo.offline.policy_arguments import PolicyArgument
    from costtogo.offline.policy_tables import read_policy
    from costtogo.offline.reading import read_decisions
    from costtogo.tables.sources import expand_sources, get_paths
    from costtogo.tables.writer import write_csv

    sources = expand_sources(logs)
    _check_outputs(out, report, [*get_paths(sources), *filter(None, [policy])])
    if policy and not action:
        raise InputError("--policy needs --action, the column of the logged actions")
    if features and labels:
        raise InputError("--features takes all state columns as real values, so it cannot go with --labels")
    announce_compilation()
    with open_cluster(scheduler) as executor:
        log = read_decisions(
            sources,
            parse_names(state),
            cost=cost,
            reward=reward,
            action=action,
            episode=episode,
            terminal=terminal,
            time=_parse_time_option(time),
            propensity=propensity,
            real=True if features else parse_names(real),
            labels=parse_names(labels),
            separator=separator,
            decimal=decimal,
            sheet=sheet,
            executor=executor,
        )
    target: PolicyArgument | None = None
    if policy:
        from costtogo.cli.saved_policies import load_policy

        target = load_policy(policy) if _is_saved_record(policy) else read_policy(policy, log)
    result = evaluation.evaluate(log, discount, target, horizon, features=features, level=level)
    if out:
        write_csv(out, result.values)
    if report:
        from costtogo.offline.report import write_evaluation

        write_evaluation(result, report)
    print_and_exit(result, as_json, result.trusted)


def improve(
    logs: Logs,
    state: State,
    action: Annotated[str, make_option("The column of actions.")],
    discount: Discount,
    cost: Cost = None,
    reward: Reward = None,
    episode: Episode = None,
    terminal: Terminal = None,
    time: TimeOption = None,
    propensity: Propensity = None,
    horizon: Horizon = None,
    real: Real = None,
    labels: Labels = None,
    out: Annotated[
        Path | None,
        make_option(
            "Write the policy here if it is shown to be better: as .npz for 'apply', or else as a CSV table."
        ),
    ] = None,
    level: Level = 0.95,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
    separator: SeparatorOption = None,
    decimal: DecimalOption = None,
    sheet: SheetOption = None,
    scheduler: Scheduler = None,
) -> None:
    """Find a better policy than the logged one, and measure its gain on held-out episodes."""
    from costtogo.offline import improvement
    from costtogo.offline.reading import read_decisions
    from costtogo.tables.sources import expand_sources, get_paths
    from costtogo.tables.writer import write_csv

    sources = expand_sources(logs)
    _check_outputs(out, report, get_paths(sources))
    announce_compilation()
    with open_cluster(scheduler) as executor:
        log = read_decisions(
            sources,
            parse_names(state),
            cost=cost,
            reward=reward,
            action=action,
            episode=episode,
            terminal=terminal,
            time=_parse_time_option(time),
            propensity=propensity,
            real=parse_names(real),
            labels=parse_names(labels),
            separator=separator,
            decimal=decimal,
            sheet=sheet,
            executor=executor,
        )
    is_table = out is not None and out.suffix.lower() != _SAVED_POLICY_SUFFIX
    if is_table and log.state_matrix is None:
        raise InputError(
            f"--out is {out}, but must end in {_SAVED_POLICY_SUFFIX}: the states are not tabulated, so the policy is "
            f"a fitted function and not a table. {log.notes[0]}"
        )
    result = improvement.improve(log, discount, horizon, level=level, rng=seed)
    if out and result.trusted:
        if is_table:
            write_csv(out, result.to_frame())
        else:
            result.save(out)
        result.notes.append(f"The whole policy is in {out}.")
    elif out:
        result.notes.append(f"{out} was not written.")
    elif result.trusted:
        suffix = _SAVED_POLICY_SUFFIX if log.state_matrix is None else ".csv"
        result.notes.append(f"--out policy{suffix} writes the whole policy.")
    if report:
        from costtogo.offline.report import write_improvement

        write_improvement(result, report)
    print_and_exit(result, as_json, result.trusted)


def apply(
    policy: Annotated[Path, typer.Argument(help="A policy that 'improve --out policy.npz' saved.")],
    table: Annotated[str, typer.Argument(help="A table with the policy's state columns.")],
    out: Annotated[
        Path, make_option("Write the table here as CSV, with the policy's action in a new column.")
    ],
    separator: SeparatorOption = None,
    decimal: DecimalOption = None,
    sheet: SheetOption = None,
) -> None:
    """Apply a saved policy to a new table. An empty action means that the logged behaviour is kept."""
    from costtogo.cli.saved_policies import load_policy
    from costtogo.tables.options import ReadOptions
    from costtogo.tables.sources import copy_if_pipe
    from costtogo.tables.writer import write_csv

    check_writable(out, policy, table)
    announce_compilation()
    options = ReadOptions(separator=separator, decimal=decimal, sheet=sheet)
    frame = load_policy(policy).annotate_table(copy_if_pipe(table), options)
    write_csv(out, frame)
    actions = frame.to_series(-1)
    print(
        f"Wrote {out}. The column {actions.name!r} has an action in {actions.count():,} of {len(frame):,} rows; in "
        "the others the logged behaviour is kept."
    )
