"""State-space forms of a control law, with its delays as shift registers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import BoolArray, ComplexArray, FloatArray, IntArray
from costtogo.control.frequency_response import DelaySystem
from costtogo.control.linear import Controller, InputLimits
from costtogo.control.plant import LinearPlant
from costtogo.identification.model import PlantModel


class _Realization(NamedTuple):
    """s⁺ = A s + B v,  u = C s + D v, where v ends with the applied input and s with the stored past of v."""

    A: FloatArray
    B: FloatArray
    C: FloatArray
    D: FloatArray
    lags: IntArray  #: of each stored value
    sources: IntArray  #: its index in v


def _expand_delays(system: DelaySystem) -> _Realization:
    is_used = system.B.any(axis=1) | system.D.any(axis=1)
    is_stored = np.logical_or.accumulate(is_used[::-1])[::-1]
    is_stored[0] = False
    lags, sources = np.nonzero(is_stored)
    shift = (lags[:, None] == lags + 1) & (sources[:, None] == sources)
    entry = (lags[:, None] == 1) & (sources[:, None] == np.arange(is_used.shape[1]))
    A = np.block([[system.A, system.B[lags, :, sources].T], [np.zeros((len(lags), len(system.A))), shift]])
    C = np.hstack([system.C, system.D[lags, :, sources].T])
    return _Realization(A, np.vstack([system.B[0], entry]), C, system.D[0], lags, sources)


def _find_active_states(law: DelaySystem) -> BoolArray:
    """The states that the signals reach and that reach the input, by the pattern of zeros alone."""
    is_reached = law.B.any(axis=(0, 2))
    is_observed = law.C.any(axis=0)
    for _ in law.A:
        is_reached = is_reached | law.A[:, is_reached].any(axis=1)
        is_observed = is_observed | law.A[is_observed].any(axis=0)
    return np.asarray(is_reached & is_observed)


def compute_closed_loop_poles(plant: LinearPlant, law: DelaySystem) -> ComplexArray:
    """The poles of the loop, slowest first. The plant and the law share one register of past inputs."""
    p = plant.output_count
    m = plant.input_count
    law = _select_states(law, _find_active_states(law))
    lag_count = max(plant.lag_count, len(law.B))

    def pad_lags(taps: FloatArray) -> FloatArray:
        return np.pad(taps, [(0, lag_count - len(taps)), (0, 0), (0, 0)])

    joint = DelaySystem(
        A=np.block(
            [[plant.A, np.zeros((plant.state_count, len(law.A)))], [law.B[0, :, :p] @ plant.C, law.A]]
        ),
        B=np.concatenate([pad_lags(plant.B), pad_lags(law.B[..., -m:])], axis=1),
        C=np.hstack([law.D[0, :, :p] @ plant.C, law.C]),
        D=pad_lags(law.D[..., -m:]),
    )
    loop = _expand_delays(joint)
    poles = np.linalg.eigvals(loop.A + loop.B @ loop.C).astype(complex)
    return poles[np.argsort(-abs(poles), kind="stable")]


def _select_states(law: DelaySystem, is_kept: BoolArray) -> DelaySystem:
    return DelaySystem(law.A[is_kept][:, is_kept], law.B[:, is_kept], law.C[:, is_kept], law.D)


def build_controller(
    law: DelaySystem,
    model: PlantModel,
    operating_point: FloatArray,
    limits: InputLimits,
    transfer_decay: float,
    state_names: Sequence[str] = (),
) -> Controller:
    """Express a law in the units of the log.

    Args:
        law: The control law, in scaled units.
        model: Gives the scaling, the names and the sample time.
        operating_point: The scaled (y, u).
        limits: Of the inputs.
        transfer_decay: See `Controller`.
        state_names: Of the law's states; numbered by default.

    Returns:
        The controller. The law's own states stay scaled, and stored signals have the units of the log.
    """
    scaling = model.scaling
    names = model.names
    p = len(names.outputs)
    m = len(names.inputs)
    is_active = _find_active_states(law)
    system = _expand_delays(_select_states(law, is_active))
    signal_names = [*names.outputs, *names.outputs, *names.disturbances, *names.inputs]
    signal_scale = np.r_[
        scaling.output_scale, scaling.output_scale, scaling.disturbance_scale, scaling.input_scale
    ]
    state_scale = np.r_[np.ones(is_active.sum()), signal_scale[system.sources]][:, None]
    B, Br, Bd, Bu = np.hsplit(state_scale * system.B / signal_scale, [p, 2 * p, len(signal_scale) - m])
    D, Dr, Dd, _ = np.hsplit(
        scaling.input_scale[:, None] * system.D / signal_scale, [p, 2 * p, len(signal_scale) - m]
    )
    C = scaling.input_scale[:, None] * system.C / state_scale.T
    states = [str(name) for name in np.compress(is_active, state_names)] if state_names else []
    states = states or [f"filter state {index + 1}" for index in range(is_active.sum())]
    states += [
        f"{signal_names[source]}[t-{lag}]" for lag, source in zip(system.lags, system.sources, strict=True)
    ]
    return Controller(
        A=state_scale * system.A / state_scale.T + Bu @ C,
        B=B + Bu @ D,
        C=C,
        D=D,
        y0=scaling.output_center + scaling.output_scale * operating_point[:p],
        u0=scaling.input_center + scaling.input_scale * operating_point[p:],
        Br=Br + Bu @ Dr,
        Dr=Dr,
        Bd=Bd + Bu @ Dd,
        Dd=Dd,
        d0=scaling.disturbance_center.copy(),
        Bu=Bu,
        low=limits.low,
        high=limits.high,
        rate=limits.rate,
        dt=model.dt,
        names=names,
        states=states,
        transfer_decay=transfer_decay,
    )
