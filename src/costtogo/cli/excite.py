"""costtogo excite"""

from pathlib import Path
from typing import Annotated

from costtogo.cli.options import Seed, make_option, parse_names, parse_numbers
from costtogo.errors import InputError

_TIME_TITLE = "time (s)"


def excite(
    inputs: Annotated[str, make_option("The inputs to move, such as Q1,Q2.")],
    amplitude: Annotated[str, make_option("How far each moves either way.")],
    rows: Annotated[int, make_option("The number of samples; 1000 by default.")] = 1000,
    hold: Annotated[
        int, make_option("Samples between switches: about a tenth of the plant's slowest time constant.")
    ] = 1,
    centre: Annotated[
        str, make_option("What each moves about. With the default of 0, add the signal to the input.")
    ] = "0",
    dt: Annotated[float | None, make_option("The sample time in seconds, for a time column.")] = None,
    out: Annotated[Path, make_option("The CSV file; excitation.csv by default.")] = Path("excitation.csv"),
    seed: Seed = 0,
) -> None:
    """Write a random test signal for the next experiment."""
    import numpy as np

    from costtogo._utils.arguments import check_positive
    from costtogo.identification.excitation import excitation
    from costtogo.tables.writer import write_csv

    names = parse_names(inputs)
    if not names or len({_TIME_TITLE, *names}) <= len(names):
        raise InputError(f"--inputs is {inputs!r}, but must name each input once, and none {_TIME_TITLE!r}")
    amplitudes = np.ravel(parse_numbers("--amplitude", amplitude) or 0)
    if len(amplitudes) not in (1, len(names)):
        raise InputError(f"--amplitude has {len(amplitudes)} values, but must have 1 or {len(names)}")
    signal = excitation(
        rows, np.resize(amplitudes, len(names)), hold, parse_numbers("--centre", centre) or 0, rng=seed
    )
    time_column = {} if dt is None else {_TIME_TITLE: (check_positive("dt", dt) * np.arange(rows)).round(12)}
    write_csv(out, time_column | dict(zip(names, signal.T, strict=True)))
    print(f"Wrote {rows:,} rows to {out}")
