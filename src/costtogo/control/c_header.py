"""A controller as one C99 header."""

import re
import zlib
from dataclasses import replace

import numpy as np
import scipy.sparse

from costtogo._utils.templates import render_template
from costtogo._utils.types import FloatArray
from costtogo.control.analysis import LoopAnalysis
from costtogo.control.linear import Controller
from costtogo.identification.time_series import Scaling

_TEST_STEP_COUNT = 20
_TEST_AMPLITUDE = 0.3  # in scaled units
_PERTURBATION = 1e-8  # a relative change of the coefficients that is far above rounding and still linear
_PERTURBATION_COUNT = 4
_TOLERANCE_FACTOR = (
    64  # on the measured effect of rounding, which varies with the compiler's order of operations
)
_MAX_ROUNDING_EFFECT = 0.01  # of single precision on a response, relative to its peak
# `double` has 32 bits on some targets, so every constant must be within the range of a normal float.
_MAX_CONSTANT = 1e38
_MIN_CONSTANT = 2e-38
_MAX_SHORT_INDEX = 2**16 - 1


def make_identifier(name: str) -> str:
    """A C identifier for a file name. A character outside ASCII becomes its code point."""
    spelled = "".join(
        character.lower() if character.isascii() else f"u{ord(character):04x}" for character in name
    )
    return re.sub(r"^(?![a-z])", "controller_", re.sub(r"[^a-z0-9]", "_", spelled))


def check_single_precision(analysis: LoopAnalysis) -> str | None:
    """Why the controller cannot run in 32-bit arithmetic, or None if it can."""
    scale = analysis.problem.model.scaling.output_scale
    exact = analysis.response.y / scale
    rounded = analysis.simulate_steps(len(exact), precision=np.float32).y / scale
    effect = abs(rounded - exact).max() / abs(exact).max()
    if effect <= _MAX_ROUNDING_EFFECT:
        return None
    return f"32-bit arithmetic changes the step responses by {effect:.1%}; use double or a longer sample time"


def _run_test(controller: Controller, start: FloatArray, signals: FloatArray) -> FloatArray:
    p = len(controller.y0)
    controller.reset(start)
    return np.array([controller.step(*np.split(row, [p, 2 * p])) for row in signals])


def _build_test_vectors(controller: Controller, scaling: Scaling) -> dict[str, FloatArray]:
    """The tolerance is in units of the machine epsilon: the effect of a relative change of every number."""
    rng = np.random.default_rng(0)
    center = np.r_[controller.y0, controller.y0, controller.d0]
    scale = np.r_[scaling.output_scale, scaling.output_scale, scaling.disturbance_scale]
    signals = center + _TEST_AMPLITUDE * scale * rng.normal(size=(_TEST_STEP_COUNT, len(center)))
    start = (controller.u0 + _TEST_AMPLITUDE * scaling.input_scale).clip(controller.low, controller.high)
    expected = _run_test(replace(controller), start, signals)

    def perturb_array(array: FloatArray) -> FloatArray:
        return array * (1 + _PERTURBATION * rng.normal(size=array.shape))

    # Without limits, since a clipped input would hide the effect on the steps where it is not clipped.
    unlimited = replace(
        controller, low=controller.u0 - np.inf, high=controller.u0 + np.inf, rate=controller.u0 + np.inf
    )
    reference = _run_test(unlimited, start, signals)
    effect = abs(expected).max(axis=0)
    for _ in range(_PERTURBATION_COUNT):
        c = unlimited
        perturbed = replace(
            c,
            A=perturb_array(c.A),
            B=perturb_array(c.B),
            C=perturb_array(c.C),
            D=perturb_array(c.D),
            u0=perturb_array(c.u0),
        )
        change = abs(_run_test(perturbed, start, perturb_array(signals)) - reference).max(axis=0)
        effect = np.maximum(effect, change / _PERTURBATION)
    return {
        "test_start": start,
        "test_in": signals,
        "test_out": expected,
        "test_tolerance": _TOLERANCE_FACTOR * effect,
    }


def _format_numbers(array: FloatArray, is_float32: bool) -> list[str]:
    values = np.where(abs(array) < _MIN_CONSTANT, 0.0, array.clip(-_MAX_CONSTANT, _MAX_CONSTANT)).ravel()
    if is_float32:
        return [f"{value!s}f" for value in values.astype(np.float32)]
    return [str(value) for value in values]


def render_header(
    controller: Controller, scaling: Scaling, name: str, is_trusted: bool, is_float32: bool
) -> str:
    """The header's text. Its matrix is sparse, so a dead time costs time and memory in proportion to its length."""
    c = controller
    p = len(c.y0)
    q = len(c.d0)
    from_y, from_d, from_u = np.hsplit(c.settle, [p, p + q])
    # Its columns are (y, r, d, s, u) and its rows the requested inputs, the next state and the steady state.
    matrix = scipy.sparse.csr_array(
        np.block(
            [
                [c.D, c.Dr, c.Dd, c.C, np.zeros((len(c.u0), len(c.u0)))],
                [c.B, c.Br, c.Bd, c.A, c.Bu],
                [from_y, np.zeros_like(from_y), from_d, np.zeros_like(c.A), from_u],
            ]
        )
    )
    arrays = {"y0": c.y0, "u0": c.u0, "d0": c.d0, "low": c.low, "high": c.high, "rate": c.rate}
    arrays |= {"transfer_decay": np.array([c.transfer_decay]), "values": matrix.data}
    arrays |= _build_test_vectors(c, scaling)
    identifier = make_identifier(name)
    return render_template(
        "controller.h",
        id=identifier,
        ID=identifier.upper(),
        name_hash=f"{zlib.crc32(name.encode(errors='surrogatepass')):08X}",
        real="float" if is_float32 else "double",
        index="unsigned short" if max(matrix.nnz, *matrix.shape) <= _MAX_SHORT_INDEX else "unsigned long",
        n=len(c.A),
        p=p,
        m=len(c.u0),
        q=q,
        test_count=_TEST_STEP_COUNT,
        dt=float(c.dt or 0),
        is_trusted=is_trusted,
        names=[name for group in c.names for name in group],
        arrays={key: _format_numbers(array, is_float32) for key, array in arrays.items()},
        indices={"row_starts": matrix.indptr.tolist(), "columns": matrix.indices.tolist()},
    )
