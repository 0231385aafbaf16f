"""costtogo lqr"""

import math
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from costtogo.cli.identify import parse_dead_time, parse_limit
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
from costtogo.errors import InputError, UntrustedError

_PID_SETTING_COUNT = 3


def _parse_pid(option: str, input_count: int) -> list[list[float]]:
    """The gains, the integral times and the derivative times."""
    values = parse_numbers("--compare-pid", option)
    if not isinstance(values, list) or len(values) != _PID_SETTING_COUNT * input_count:
        raise InputError(
            f"--compare-pid is {option!r}, but must be KP,TI,TD for each input: "
            f"{_PID_SETTING_COUNT * input_count} numbers"
        )
    return [values[index::_PID_SETTING_COUNT] for index in range(_PID_SETTING_COUNT)]


def lqr(
    logs: Logs,
    outputs: Annotated[str, make_option("The measured columns, such as T1,T2.")],
    inputs: Annotated[str, make_option("The columns that the controller will set.")],
    disturbances: Annotated[str | None, make_option("Measured columns to feed forward.")] = None,
    integral: Annotated[bool, make_option("Remove steady-state errors.", "--integral")] = False,
    pid: Annotated[bool, make_option("One PID for each input. Implies --integral.", "--pid")] = False,
    compare_pid: Annotated[
        str | None,
        make_option("KP,TI,TD of your present PID in ISA form, for each input. Implies --integral."),
    ] = None,
    static: Annotated[bool, make_option("A gain without memory.", "--static")] = False,
    q: Annotated[str | None, make_option("A weight for each output. Default: 1 / its variance.")] = None,
    r: Annotated[str | None, make_option("A weight for each input. Default: 1 / its variance.")] = None,
    cost: Annotated[str | None, make_option("Learn the weights from this column.")] = None,
    max_sensitivity: Annotated[
        float, make_option("The limit on the peak sensitivity; 2 by default, inf for the plain optimum.")
    ] = 2.0,
    critic: Annotated[str, make_option("hdp (the default), dhp, adhdp or addhp.")] = "hdp",
    y0: Annotated[str | None, make_option("The outputs at the operating point.")] = None,
    u0: Annotated[str | None, make_option("The inputs at the operating point.")] = None,
    low: Annotated[str | None, make_option("Each input's lower limit.")] = None,
    high: Annotated[str | None, make_option("Each input's upper limit.")] = None,
    rate: Annotated[str | None, make_option("Each input's largest change in one step.")] = None,
    order: Annotated[int | None, make_option("The model's order. Default: chosen from the log.")] = None,
    dead_time: Annotated[str | None, make_option("The dead times in samples. Default: estimated.")] = None,
    input_shift: Annotated[int, make_option("The input of row t acted in row t plus this.")] = 0,
    aligned: Annotated[
        bool, make_option("The rows' timing is checked: a delay is real.", "--aligned")
    ] = False,
    validate: Annotated[
        list[str] | None, make_option("Another log of the plant, which the model must also fit.")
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
    export: Annotated[
        Path | None, make_option("Write the controller to a .json file or a C header (.h).")
    ] = None,
    float32: Annotated[bool, make_option("Make the C header compute in float.", "--float32")] = False,
    force: Annotated[bool, make_option("Export even if it is not trusted.", "--force")] = False,
) -> None:
    """Learn a controller from plant logs. In each row the outputs are measured, then the inputs applied."""
    from costtogo._utils.files import check_writable
    from costtogo.control.learn import learn_controller
    from costtogo.control.result import check_export_path
    from costtogo.identification.logs import read_logs
    from costtogo.tables.options import ReadOptions
    from costtogo.tables.sources import expand_sources, get_paths

    sources = expand_sources(logs)
    validation_sources = expand_sources(validate) if validate else []
    for path in (report, export):
        check_writable(path, *get_paths([*sources, *validation_sources]))
    if report and export and report.resolve() == export.resolve():
        raise InputError(f"--report and --export are both {report}; give two paths")
    if export:
        check_export_path(export, float32)
    elif float32:
        raise InputError("--float32 applies to an exported C header; add --export NAME.h")
    names = [parse_names(outputs), parse_names(inputs), parse_names(disturbances)]
    if not (names[0] and names[1]):
        raise InputError("name at least one column each in --outputs and --inputs")
    present_pid = None if compare_pid is None else _parse_pid(compare_pid, len(names[1]))
    columns = [name for group in names for name in group]
    read_options = ReadOptions(separator=separator, decimal=decimal, sheet=sheet, time_unit=time_unit)
    log = read_logs(sources, columns + parse_names(cost), time=time, dt=dt, options=read_options)
    other_log = (
        read_logs(validation_sources, columns, time=time, dt=dt, options=read_options) if validate else None
    )
    announce_compilation()
    fit = learn_controller(
        log.get_signals(names[0]) or [],
        log.get_signals(names[1]) or [],
        parse_numbers("--q", q),
        parse_numbers("--r", r),
        critic,
        static,
        cost=log.get_signals(parse_names(cost)),
        time=log.times,
        dt=dt,
        disturbances=log.get_signals(names[2]),
        y0=parse_numbers("--y0", y0),
        u0=parse_numbers("--u0", u0),
        integral=integral or present_pid is not None,
        low=parse_limit("--low", low, -math.inf),
        high=parse_limit("--high", high, math.inf),
        rate=parse_limit("--rate", rate, math.inf),
        aligned=aligned,
        names=names,
        max_sensitivity=max_sensitivity,
        structure="pid" if pid else "lqg",
        order=order,
        dead_time=parse_dead_time(dead_time),
        input_shift=input_shift,
        rng=seed,
    )
    fit = replace(fit, notes=log.notes + fit.notes)
    if other_log:
        other_y, other_u, other_d = map(other_log.get_signals, names)
        fit = fit.validate(other_y or [], other_u or [], other_d, other_log.times)
    if present_pid:
        fit = fit.compare_pid(*present_pid)
    if report:
        fit.report(report)
    is_trusted = fit.trusted
    if export:
        try:
            fit.export(export, force, float32=float32)
        except UntrustedError as error:
            print(error, file=sys.stderr)
            is_trusted = False
    print_and_exit(fit, as_json, is_trusted)
