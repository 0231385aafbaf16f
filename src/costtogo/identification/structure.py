"""The general polynomial model, of which ARX, ARMAX, output-error and Box-Jenkins models are cases.

    A y[t] = Σⱼ Bⱼ/Fⱼ wⱼ[t - 1 - delayⱼ] + offset + trend · time[t] + D⁻¹ C e[t]

wⱼ is the source of channel j, and e is the white one-step prediction error. A and C are matrix polynomials
over the model's outputs, and D is diagonal. Only a model of one output has denominators Fⱼ.
"""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import ComplexArray, FloatArray
from costtogo.core.schema import declare_record
from costtogo.identification.polynomials import compute_roots

type BlockName = tuple[str, int]

AR: BlockName = ("A", 0)
MA: BlockName = ("C", 0)
NOISE_AR: BlockName = ("D", 0)
OFFSET: BlockName = ("offset", 0)
EXTRA_OFFSETS: BlockName = ("offset", 1)
TREND: BlockName = ("trend", 0)

# A noise variance below this fraction of the signal's is rounding error.
MIN_NOISE_VARIANCE = 1e-12
# The prior standard deviation of a coefficient, in scaled units. It matters only where the log is silent.
PRIOR_STD = 10.0


@declare_record(
    "identification.channel",
    "source",
    "delay",
    "numerator_order",
    "denominator_order",
    "has_sampling_zero",
    "fixed_pole",
)
class Channel(NamedTuple):
    """The path from one source to the outputs."""

    source: int
    delay: int
    numerator_order: int  #: the number of coefficients of B
    denominator_order: int = 0
    #: B has the factor (1 + q⁻¹) / 2: the zero that sampling gives to a plant of relative degree 2.
    has_sampling_zero: bool = False
    #: The pole of a first-order lag before B that is not estimated; 0 for none.
    fixed_pole: float = 0.0

    @property
    def lag_count(self) -> int:
        return self.delay + self.numerator_order + self.has_sampling_zero


@declare_record(
    "identification.structure",
    "outputs",
    "channels",
    "ar_order",
    "ma_order",
    "noise_ar_order",
    "has_offset",
    "has_trend",
    "has_difference_basis",
    "extra_offset_count",
)
@dataclass(frozen=True)
class Structure:
    """The orders of a polynomial model. Its coefficients are a matrix with one row for each output."""

    outputs: tuple[int, ...]
    channels: tuple[Channel, ...]
    ar_order: int = 0
    ma_order: int = 0
    noise_ar_order: int = 0
    has_offset: bool = True
    has_trend: bool = False
    has_difference_basis: bool = True  #: see the module `polynomials`
    extra_offset_count: int = 0  #: each recording but the first may have its own offset

    @property
    def output_count(self) -> int:
        return len(self.outputs)

    @cached_property
    def blocks(self) -> dict[BlockName, slice]:
        """The columns of each polynomial in the coefficient matrix."""
        sizes = {
            AR: self.ar_order * self.output_count,
            OFFSET: int(self.has_offset),
            EXTRA_OFFSETS: self.extra_offset_count,
            TREND: int(self.has_trend),
        }
        for index, channel in enumerate(self.channels):
            sizes["B", index] = channel.numerator_order
            sizes["F", index] = channel.denominator_order
        sizes[NOISE_AR] = self.noise_ar_order
        sizes[MA] = self.ma_order * self.output_count
        stops = np.cumsum(list(sizes.values())).tolist()
        return {
            name: slice(stop - size, stop) for (name, size), stop in zip(sizes.items(), stops, strict=True)
        }

    @property
    def column_count(self) -> int:
        return self.blocks[MA].stop

    @property
    def parameter_count(self) -> int:
        return self.output_count * self.column_count

    @property
    def lag_count(self) -> int:
        """The number of rows that must precede a predicted row."""
        return max(self.ar_order, *(channel.lag_count for channel in self.channels))

    @property
    def denominator_order(self) -> int:
        return sum(channel.denominator_order for channel in self.channels)

    @property
    def initial_state_count(self) -> int:
        """The number of initial conditions of the predictor, which are estimated in each segment."""
        return self.denominator_order + self.output_count * max(self.ma_order, self.noise_ar_order)

    @property
    def is_linear(self) -> bool:
        """Whether the prediction is linear in the coefficients, as in an ARX model."""
        return self.initial_state_count == 0

    def replace_channel(self, index: int, channel: Channel) -> Structure:
        return dataclasses.replace(
            self, channels=(*self.channels[:index], channel, *self.channels[index + 1 :])
        )

    def get_polynomial(self, coefficients: FloatArray, name: BlockName) -> FloatArray:
        """Return the monic polynomial A, C, D or Fⱼ as [order, p, p]."""
        block = coefficients[:, self.blocks[name]]
        size = self.output_count
        if name in (AR, MA):
            return block.reshape(size, block.shape[1] // size, size).transpose(1, 0, 2)
        return block.T[:, :, None] * np.eye(size)


@dataclass(frozen=True)
class PolynomialModel:
    """A structure and its coefficients."""

    structure: Structure
    coefficients: FloatArray

    def get_polynomial(self, name: BlockName) -> FloatArray:
        return self.structure.get_polynomial(self.coefficients, name)

    def compute_poles(self) -> ComplexArray:
        """Return the poles of the transfer function from the sources to the outputs."""
        names = [AR, *(("F", index) for index in range(len(self.structure.channels)))]
        has_differences = self.structure.has_difference_basis
        return np.concatenate([compute_roots(self.get_polynomial(name), has_differences) for name in names])

    def convert_to(
        self, structure: Structure, polynomials: dict[BlockName, FloatArray] | None = None
    ) -> PolynomialModel:
        """Return a model of another structure, with the given monic polynomials.

        The other blocks are truncated or padded with zeros, which keeps their low-frequency behaviour.
        """
        coefficients = np.zeros((structure.output_count, structure.column_count))
        for name, columns in structure.blocks.items():
            if polynomials and name in polynomials:
                block = _flatten_polynomial(polynomials[name], name)
            else:
                block = self.coefficients[:, self.structure.blocks.get(name, slice(0))]
            size = min(block.shape[1], columns.stop - columns.start)
            coefficients[:, columns.start : columns.start + size] = block[:, :size]
        return PolynomialModel(structure, coefficients)


def make_zero_model(structure: Structure) -> PolynomialModel:
    return PolynomialModel(structure, np.zeros((structure.output_count, structure.column_count)))


def _flatten_polynomial(polynomial: FloatArray, name: BlockName) -> FloatArray:
    order, size, _ = polynomial.shape
    if name in (AR, MA):
        return polynomial.transpose(1, 0, 2).reshape(size, order * size)
    return polynomial.diagonal(axis1=1, axis2=2).T


@declare_record(
    "identification.polynomial_model",
    "structure",
    "coefficients",
    "noise_covariance",
    "covariance_factor",
    "row_count",
)
@dataclass(frozen=True)
class FittedModel(PolynomialModel):
    """A polynomial model with its uncertainty."""

    noise_covariance: FloatArray
    #: A factor of the covariance of L⁻¹ coefficients, where L L' = noise_covariance. Its rows are either the
    #: columns of the coefficient matrix, if all outputs share it, or all entries of that matrix.
    covariance_factor: FloatArray
    row_count: int

    @property
    def log_determinant(self) -> float:
        return float(np.linalg.slogdet(self.noise_covariance)[1])

    @property
    def whitener(self) -> FloatArray:
        return np.linalg.inv(np.linalg.cholesky(self.noise_covariance))

    @property
    def is_exact(self) -> bool:
        """Whether the prediction errors are only rounding."""
        return bool(self.noise_covariance.max() < 1e3 * MIN_NOISE_VARIANCE)


def estimate_covariance(scatter: FloatArray, row_count: int, column_count: int) -> FloatArray:
    """Estimate the noise covariance from Σ e e'. It is positive definite on short and noise-free logs too."""
    size = len(scatter)
    regularized = scatter + np.diag(abs(np.diag(scatter))) / row_count
    return regularized / max(row_count - column_count, size + 1) + MIN_NOISE_VARIANCE * np.eye(size)


def compute_inverse_factor(information: FloatArray) -> FloatArray:
    """Return R with R R' = information⁻¹."""
    scale = np.sqrt(np.diag(information))
    normalized = information / np.outer(scale, scale) + 1e-14 * len(scale) * np.eye(len(scale))
    return np.linalg.inv(np.linalg.cholesky(normalized)).T / scale[:, None]
