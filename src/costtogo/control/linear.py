"""A linear controller in the units of the log, ready to run."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array, as_float_array, check_range
from costtogo._utils.extras import import_optional
from costtogo._utils.json_values import to_json_value
from costtogo._utils.types import FloatArray, JSONObject
from costtogo.errors import InputError
from costtogo.identification.time_series import SignalNames

#: The slowest decay of the offset that makes a transfer bumpless: a time constant of ten samples.
MAX_TRANSFER_DECAY = 0.9

_MATRIX_NAMES = ("A", "B", "C", "D", "Br", "Dr", "Bd", "Dd", "Bu")
_POINT_NAMES = ("y0", "u0", "d0")
_ABSENT_LIMITS = {"low": -np.inf, "high": np.inf, "rate": np.inf}


def as_vector(name: str, value: ArrayLike, size: int) -> FloatArray:
    array = as_float_array(name, value).reshape(-1)
    if len(array) != size:
        raise InputError(f"{name} must have {size} entries, but has {len(array)}")
    return array


def broadcast_vector(name: str, value: ArrayLike, size: int) -> FloatArray:
    """Accept one number for all entries, or one for each."""
    array = as_float_array(name, value)
    return np.full(size, array.item()) if array.size == 1 else as_vector(name, array, size)


class InputLimits(NamedTuple):
    low: FloatArray
    high: FloatArray
    rate: FloatArray

    @classmethod
    def from_arguments(cls, low: ArrayLike, high: ArrayLike, rate: ArrayLike, input_count: int) -> Self:
        limits = cls(
            broadcast_vector("low", low, input_count),
            broadcast_vector("high", high, input_count),
            broadcast_vector("rate", rate, input_count),
        )
        if not (limits.low < limits.high).all():
            raise InputError(
                f"low must be below high for each input, but low={limits.low} and high={limits.high}"
            )
        if not (limits.rate > 0).all():
            raise InputError(f"rate must be positive for each input, but is {limits.rate}")
        return limits


@dataclass(eq=False)
class Controller:
    """s⁺ = A s + B (y - y0),  u = u0 + C s + D (y - y0).

    A set point r adds Br (r - y0) and Dr (r - y0), and measured disturbances d add Bd (d - d0) and
    Dd (d - d0). If the limits clip u, then Bu (applied input - u) is added to s⁺, which prevents windup.
    """

    A: FloatArray
    B: FloatArray
    C: FloatArray
    D: FloatArray
    y0: FloatArray
    u0: FloatArray
    Br: FloatArray
    Dr: FloatArray
    Bd: FloatArray
    Dd: FloatArray
    d0: FloatArray
    Bu: FloatArray
    low: FloatArray  #: input limits
    high: FloatArray
    rate: FloatArray  #: the largest change of each input in one step
    dt: float | None  #: the sample time in seconds, if known
    names: SignalNames
    states: list[str]  #: what each entry of s holds
    transfer_decay: float = (
        MAX_TRANSFER_DECAY  #: the factor on the offset of a bumpless transfer in each step
    )
    s: FloatArray = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.reset()

    @property
    def K(self) -> FloatArray:
        """The gain of a controller without memory: u = u0 - K (y - y0)."""
        if self.A.size:
            raise InputError(
                "this controller has memory, so no K describes it; use A, B, C and D, or static=True"
            )
        return -self.D

    @property
    def settle(self) -> FloatArray:
        """The steady state s of a loop that is at its set point, as a map of (y - y0, d - d0, u - u0)."""
        from_y = self.B + self.Br - self.Bu @ (self.D + self.Dr)
        forcing = np.hstack([from_y, self.Bd - self.Bu @ self.Dd, self.Bu])
        matrix = np.eye(len(self.A)) - self.A + self.Bu @ self.C
        # The entries of s differ in their units, so no singular value is negligible.
        return np.asarray(
            scipy.linalg.lstsq(matrix, forcing, cond=np.finfo(float).tiny, lapack_driver="gelsy")[0]
        )

    def reset(self, u: ArrayLike | None = None) -> None:
        """Clear the state.

        Args:
            u: The input that is on the plant now. The next step then starts from it (bumpless transfer).
        """
        if u is None:
            self._last_input = self.u0.clip(self.low, self.high)
        else:
            self._last_input = as_finite_array("u", as_vector("u", u, len(self.u0))).copy()
        self.s = np.zeros(len(self.A))
        self._transfer_offset = np.zeros(len(self.u0))
        self._is_transferring = u is not None

    @np.errstate(over="ignore", invalid="ignore")
    def step(self, y: ArrayLike, r: ArrayLike | None = None, d: ArrayLike | None = None) -> FloatArray:
        """Advance one sample. If a value is NaN or infinite, the last input is held.

        Args:
            y: The measured outputs.
            r: The set points; `y0` by default.
            d: The measured disturbances; `d0` by default.

        Returns:
            The input to apply, within its limits.
        """
        dy = as_vector("y", y, len(self.y0)) - self.y0
        dr = as_vector("r", self.y0 if r is None else r, len(self.y0)) - self.y0
        dd = as_vector("d", self.d0 if d is None else d, len(self.d0)) - self.d0
        if not np.isfinite(np.concatenate([dy, dr, dd])).all():
            return self._last_input.clip(self.low, self.high)
        if self._is_transferring:
            self.s = self.settle @ np.concatenate([dy, dd, self._last_input - self.u0])
        requested = self.u0 + self.C @ self.s + self.D @ dy + self.Dr @ dr + self.Dd @ dd
        if not np.isfinite(requested).all():  # a huge measurement has overflowed the state
            self.reset(self._last_input.clip(self.low, self.high))
            return self._last_input.copy()
        if self._is_transferring:
            self._transfer_offset = self._last_input - requested
        u = (requested + self._transfer_offset).clip(
            self._last_input - self.rate, self._last_input + self.rate
        )
        u = u.clip(self.low, self.high)
        self.s = self.A @ self.s + self.B @ dy + self.Br @ dr + self.Bd @ dd + self.Bu @ (u - requested)
        self._transfer_offset = self.transfer_decay * self._transfer_offset
        self._last_input = u
        self._is_transferring = False
        return u.copy()

    def to_dict(self) -> JSONObject:
        """The "controller" entry of an exported JSON file. None stands for an absent limit."""
        fields = vars(self)
        keys = [*_MATRIX_NAMES, *_POINT_NAMES, *_ABSENT_LIMITS, "dt", "states", "transfer_decay"]
        return dict(to_json_value({key: fields[key] for key in keys} | self.names._asdict()))

    @classmethod
    def from_dict(cls, saved: JSONObject) -> Self:
        """Rebuild a controller.

        Args:
            saved: The "controller" entry of an exported JSON file.

        Returns:
            The controller, in its reset state.
        """
        required = [*_MATRIX_NAMES, *_POINT_NAMES, *_ABSENT_LIMITS, "dt", "states", *SignalNames._fields]
        missing = [key for key in required if key not in saved]
        if missing:
            raise InputError(
                f'saved lacks the keys {", ".join(missing)}; pass the file\'s "controller" entry'
            )
        n, p, m, q = (len(saved[key]) for key in ("states", *_POINT_NAMES))
        shapes = [(n, n), (n, p), (m, n), (m, p), (n, p), (m, p), (n, q), (m, q), (n, m), (p,), (m,), (q,)]
        arrays = {}
        for key, shape in zip([*_MATRIX_NAMES, *_POINT_NAMES], shapes, strict=True):
            arrays[key] = as_finite_array(key, as_vector(key, saved[key], int(np.prod(shape)))).reshape(shape)
        low, high, rate = (
            [absent if value is None else value for value in saved[key]]
            for key, absent in _ABSENT_LIMITS.items()
        )
        return cls(
            **arrays,
            **InputLimits.from_arguments(low, high, rate, m)._asdict(),
            dt=saved["dt"],
            names=SignalNames(*(tuple(saved[key]) for key in SignalNames._fields)),
            states=saved["states"],
            transfer_decay=check_range(
                "transfer_decay", saved.get("transfer_decay", MAX_TRANSFER_DECAY), 0, 1, "[)"
            ),
        )

    def to_statespace(self) -> Any:
        """A python-control system from y - y0 to u - u0. The sign is inside: close the loop with sign=+1."""
        return import_optional("control", "control").ss(self.A, self.B, self.C, self.D, self.dt or True)
