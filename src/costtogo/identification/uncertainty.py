"""The set of plants that fit a log."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.core.schema import declare_record
from costtogo.identification.polynomials import compute_roots
from costtogo.identification.realization import build_state_spaces
from costtogo.identification.state_space import StateSpace
from costtogo.identification.structure import NOISE_AR, FittedModel, Structure

_MAX_HALVING_COUNT = 20


@declare_record("identification.uncertain_plant", "models", "noise_covariance")
@dataclass(frozen=True)
class UncertainPlant:
    """Fitted models that together cover all outputs. Their parameter errors are taken as independent."""

    models: tuple[FittedModel, ...]
    noise_covariance: FloatArray

    @cached_property
    def nominal(self) -> StateSpace:
        return self._build_systems([model.coefficients[None] for model in self.models])[0]

    @cached_property
    def drift(self) -> FloatArray:
        """The change of `nominal.offset` from the start of the log to its end."""
        return (
            self._build_systems([model.coefficients[None] for model in self.models], 1.0)[0].offset
            - self.nominal.offset
        )

    def _build_systems(self, coefficients: list[FloatArray], time: float = 0.0) -> list[StateSpace]:
        return build_state_spaces(
            [model.structure for model in self.models], coefficients, self.noise_covariance, time
        )

    @property
    def has_noise_filter(self) -> bool:
        """Whether this is more than an ARX model. Its samples are then a Gaussian approximation."""
        return not all(model.structure.is_linear for model in self.models)

    @property
    def has_offset(self) -> bool:
        return any(model.structure.has_offset for model in self.models)

    @property
    def has_extra_offsets(self) -> bool:
        """Whether the recordings differ in their offsets. The state space has their mean."""
        return bool(self.models[0].structure.extra_offset_count)

    @property
    def row_count(self) -> int:
        return self.models[0].row_count

    def sample(self, count: int, rng: np.random.Generator) -> list[StateSpace]:
        """Draw plausible plants, in antithetic pairs and in the state coordinates of `nominal`."""
        return self._build_systems([sample_coefficients(model, count, rng) for model in self.models])

    def compute_prediction_variance(self) -> FloatArray:
        """Return V: (z, v)' V (z, v) is the variance of the predicted output, as a fraction of the noise's."""
        nominal = self.nominal
        output_count = nominal.output_count
        size = sum(nominal.B.shape)
        variance = np.zeros((size, size))
        for index, model in enumerate(self.models):
            regressors = self._compute_regressor_map(index)
            factors = model.covariance_factor.reshape(-1, len(regressors), model.covariance_factor.shape[1])
            covariance = (factors @ factors.swapaxes(1, 2)).mean(axis=0)
            variance += regressors.T @ covariance @ regressors * model.structure.output_count / output_count
        return variance

    def _compute_regressor_map(self, index: int) -> FloatArray:
        """Return the map from (z, v) to the regressors of a model. The prediction is linear in its coefficients."""
        structure = self.models[index].structure
        shape = structure.output_count, structure.column_count
        # In each perturbed plant, each output carries the perturbation of another column.
        perturbations = np.array([np.eye(*shape, start) for start in range(0, shape[1], shape[0])])
        batches = [np.repeat(model.coefficients[None], len(perturbations), axis=0) for model in self.models]
        batches[index] += perturbations
        nominal = np.hstack([self.nominal.A, self.nominal.B])
        changes = [np.hstack([system.A, system.B]) - nominal for system in self._build_systems(batches)]
        return np.vstack([change[list(structure.outputs)] for change in changes])[: structure.column_count]


def sample_coefficients(model: FittedModel, count: int, rng: np.random.Generator) -> FloatArray:
    """Draw from the posterior, a Student distribution, and keep stable the denominators that must be."""
    structure = model.structure
    output_count, column_count = model.coefficients.shape
    factor = model.covariance_factor
    pair_count = (count + 1) // 2
    shifts = rng.normal(size=(pair_count, model.coefficients.size // len(factor), factor.shape[1])) @ factor.T
    freedom = max(model.row_count - column_count - output_count, 3)
    shifts *= np.sqrt((freedom + output_count) / rng.chisquare(freedom, (pair_count, 1, 1)))
    shifts = np.linalg.cholesky(model.noise_covariance) @ shifts.reshape(-1, output_count, column_count)
    shifts = np.concatenate([shifts, -shifts])[:count]
    # A whole shift is halved, since moving only a pole would part it from a zero that cancels it.
    for _ in range(_MAX_HALVING_COUNT):
        is_unstable = _compute_radii(model.coefficients + shifts, structure, "F") >= 1 - 0.1 / model.row_count
        if not is_unstable.any():
            break
        shifts[is_unstable] /= 2
    samples = model.coefficients + shifts
    is_unstable = _compute_radii(samples, structure, "D") >= 1
    samples[is_unstable, :, structure.blocks[NOISE_AR]] = model.coefficients[:, structure.blocks[NOISE_AR]]
    return samples


def _compute_radii(samples: FloatArray, structure: Structure, kind: str) -> FloatArray:
    """Return for each sample the largest root of its scalar polynomials of one kind."""
    blocks = [columns for (name, _), columns in structure.blocks.items() if name == kind]
    radii = [
        abs(compute_roots(samples[:, :, columns, None, None])).max(axis=(1, 2), initial=0)
        for columns in blocks
    ]
    return np.max(radii, axis=0)


def compute_wald_statistic(model: FittedModel, source: int) -> tuple[float, int]:
    """Return Wald's statistic for a source having no effect, and its degrees of freedom."""
    structure = model.structure
    indices = np.arange(structure.column_count)
    channels = [index for index, channel in enumerate(structure.channels) if channel.source == source]
    columns = np.concatenate([indices[structure.blocks["B", index]] for index in channels])
    whitened = np.linalg.solve(np.linalg.cholesky(model.noise_covariance), model.coefficients[:, columns])
    size = model.covariance_factor.shape[1]
    factor = model.covariance_factor.reshape(-1, structure.column_count, size)[:, columns].reshape(-1, size)
    whitened = whitened.reshape(-1, len(factor)).T
    return float(np.square(np.linalg.lstsq(factor, whitened)[0]).sum()), whitened.size


def to_z_score(statistic: float, freedom: int) -> float:
    """Convert a chi-square statistic to a conservative number of standard deviations."""
    return float(np.sqrt(max(statistic, 0)) - np.sqrt(freedom))
