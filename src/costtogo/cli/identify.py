"""costtogo identify"""

import dataclasses
import math
from pathlib import Path
from typing import Annotated

from costtogo.cli.options import (
    DecimalOption,
    Json,
    Logs,
    Report,
    SampleTimeOption,
    Seed,
    SeparatorOption,
    SheetOption,
    TimeOption,
    TimeUnitOption,
    announce_compilation,
    make_option,
    parse_names,
    parse_numbers,
    print_and_exit,
)
from costtogo.errors import InputError


def parse_dead_time(option: str | None) -> float | list[float] | None:
    """Parse one dead time for all inputs, one for each input, or one for each channel, output by output."""
    return parse_numbers("--dead-time", option)


def parse_limit(flag: str, option: str | None, default: float) -> float | list[float]:
    values = parse_numbers(flag, option)
    return default if values is None else values


def identify(
    logs: Logs,
    outputs: Annotated[str, make_option("The measured columns, such as T1,T2.")],
    inputs: Annotated[str, make_option("The columns that act on the plant, and that can be set.")],
    disturbances: Annotated[
        str | None, make_option("Measured columns that act on the plant, but cannot be set.")
    ] = None,
    order: Annotated[
        int | None, make_option("The poles of each channel. Default: chosen from the log.")
    ] = None,
    dead_time: Annotated[
        str | None,
        make_option(
            "In samples: one for all inputs, for each input, or for each input of each output. Default: estimated."
        ),
    ] = None,
    input_shift: Annotated[int, make_option("The input of row t acted in row t plus this.")] = 0,
    low: Annotated[str | None, make_option("Each input's lower limit; it saturated there.")] = None,
    high: Annotated[str | None, make_option("Each input's upper limit.")] = None,
    validate: Annotated[
        list[str] | None, make_option("Another log of the plant, which the model must simulate.")
    ] = None,
    time: TimeOption = None,
    dt: SampleTimeOption = None,
    time_unit: TimeUnitOption = None,
    separator: SeparatorOption = None,
    decimal: DecimalOption = None,
    sheet: SheetOption = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
    out: Annotated[
        Path | None, make_option("Save the model as a .npz file, which costtogo.load reads.")
    ] = None,
) -> None:
    """Identify a model from plant logs: gains, time constants and dead times, with intervals."""
    from costtogo._utils.files import check_writable
    from costtogo.identification.identify import identify_plant
    from costtogo.identification.logs import read_logs
    from costtogo.tables.options import ReadOptions
    from costtogo.tables.sources import expand_sources, get_paths

    sources = expand_sources(logs)
    validation_sources = expand_sources(validate) if validate else []
    for path in (report, out):
        check_writable(path, *get_paths([*sources, *validation_sources]))
    if report and out and report.resolve() == out.resolve():
        raise InputError(f"--report and --out are both {report}; give two paths")
    names = [parse_names(outputs), parse_names(inputs), parse_names(disturbances)]
    if not (names[0] and names[1]):
        raise InputError("name at least one column each in --outputs and --inputs")
    columns = [name for group in names for name in group]
    options = ReadOptions(separator=separator, decimal=decimal, sheet=sheet, time_unit=time_unit)
    log = read_logs(sources, columns, time=time, dt=dt, options=options)
    other_log = (
        read_logs(validation_sources, columns, time=time, dt=dt, options=options) if validate else None
    )
    announce_compilation()
    model = identify_plant(
        log.get_signals(names[0]) or [],
        log.get_signals(names[1]) or [],
        dt=dt,
        time=log.times,
        disturbances=log.get_signals(names[2]),
        order=order,
        dead_time=parse_dead_time(dead_time),
        input_shift=input_shift,
        low=parse_limit("--low", low, -math.inf),
        high=parse_limit("--high", high, math.inf),
        names=names,
        rng=seed,
    )
    model = dataclasses.replace(model, notes=log.notes + model.notes)
    if other_log:
        y, u, measured = map(other_log.get_signals, names)
        model = model.validate(y or [], u or [], measured, other_log.times)
    if out:
        model.save(out)
    if report:
        model.report(report)
    print_and_exit(model, as_json, model.trusted)
