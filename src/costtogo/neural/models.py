"""Differentiable models. Each maps a normalized state x and input u to a normalized `Outcome`; z = (x, u)."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from costtogo._utils.memory import check_memory
from costtogo.errors import PoorDataError
from costtogo.models.plant import PlantFunction
from costtogo.neural.networks import Network, Tensor, make_zero_layer
from costtogo.neural.normalization import Normalizer, compute_column_scales
from costtogo.neural.samples import Outcome, Samples

_RANK_TOLERANCE = 1e-5  # relative; about 100 roundings in the single precision of training
_MIN_RESIDUAL_SCALE = 1e-3  # so that the network can still correct a baseline that fits the first samples
_MIN_ROWS_PER_VARIABLE = 10
# The layout of an outcome as one vector.
_COST = 0
_NOT_TERMINATED = 1
_NEXT_STATE = slice(2, None)


class AnalyticModel(eqx.Module):
    """The functions of a `Plant`."""

    step: PlantFunction
    cost: PlantFunction
    normalizer: Normalizer

    def __call__(self, x: Tensor, u: Tensor) -> Outcome:
        x = self.normalizer.denormalize_state(x)
        u = self.normalizer.denormalize_input(u)
        cost = jnp.asarray(self.cost(x, u)).reshape(())
        return self.normalizer.normalize_outcome(Outcome(cost, jnp.asarray(self.step(x, u)), jnp.ones(())))


def _compute_regressors(z: Tensor) -> Tensor:
    """Return 1, z and the distinct products of two entries of z, for one vector or rows of them."""
    xp = z.__array_namespace__()
    rows, columns = np.triu_indices(z.shape[-1])
    return xp.concat([xp.ones_like(z[..., :1]), z, z[..., rows] * z[..., columns]], axis=-1)


def _pack_outcome(outcome: Outcome) -> Tensor:
    xp = outcome.next_state.__array_namespace__()
    columns = [outcome.cost[..., None], outcome.not_terminated[..., None], outcome.next_state]
    return xp.concat(columns, axis=-1)


def check_excitation(log: Samples) -> None:
    """Raise an error unless a log is long enough, and its inputs vary independently of its states."""
    z = np.hstack([log.state, log.action])
    min_row_count = _MIN_ROWS_PER_VARIABLE * z.shape[1]
    if len(z) < min_row_count:
        raise PoorDataError(f"the log has {len(z)} rows, and at least {min_row_count} are needed")
    z = (z - z.mean(axis=0)) / compute_column_scales(z)
    state_rank = np.linalg.matrix_rank(z[:, : log.state.shape[1]], rtol=_RANK_TOLERANCE)
    if np.linalg.matrix_rank(z, rtol=_RANK_TOLERANCE) < state_rank + log.action.shape[1]:
        raise PoorDataError(
            "the log's actions are constant or linearly dependent on its states, so their effect is not "
            "identifiable; add exploration"
        )


class LinearBaseline(eqx.Module):
    """Linear dynamics and a quadratic cost, fitted by least squares."""

    coefficients: Tensor
    residual_scale: Tensor  #: the deviation of what they leave unexplained, for each entry of an outcome

    def __init__(self, samples: Samples) -> None:
        z = np.hstack([samples.state, samples.action])
        outcomes = _pack_outcome(samples.outcome)
        check_memory("the model", 3 * len(z) * z.shape[1] ** 2, "use ADHDP, or fewer rows")
        regressors = _compute_regressors(z)
        affine_terms = slice(z.shape[1] + 1)
        coefficients = np.zeros((regressors.shape[1], outcomes.shape[1]))
        coefficients[affine_terms] = np.linalg.lstsq(regressors[:, affine_terms], outcomes, _RANK_TOLERANCE)[
            0
        ]
        coefficients[:, _COST] = np.linalg.lstsq(regressors, outcomes[:, _COST], _RANK_TOLERANCE)[0]
        self.coefficients = coefficients
        self.residual_scale = (outcomes - regressors @ coefficients).std(axis=0).clip(_MIN_RESIDUAL_SCALE)

    def make_correction(self, input_count: int, width: int, rng: np.random.Generator) -> Network:
        """Make the initial network of a `ResidualModel`, whose output is zero."""
        return Network(make_zero_layer(input_count, len(self.residual_scale)), width, rng)


class ResidualModel(eqx.Module):
    """The baseline, corrected by a network."""

    baseline: LinearBaseline
    correction: Network

    def _predict_packed(self, x: Tensor, u: Tensor) -> Tensor:
        z = jnp.concatenate([x, u])
        prediction = _compute_regressors(z) @ self.baseline.coefficients
        return prediction + self.baseline.residual_scale * self.correction(z)

    def __call__(self, x: Tensor, u: Tensor) -> Outcome:
        prediction = self._predict_packed(x, u)
        return Outcome(prediction[_COST], prediction[_NEXT_STATE], prediction[_NOT_TERMINATED].clip(0, 1))


def compute_model_loss(correction: Network, baseline: LinearBaseline, batch: Samples) -> jax.Array:
    """Return the mean square of the model's prediction errors, relative to those of the baseline."""
    predictions = jax.vmap(ResidualModel(baseline, correction)._predict_packed)(batch.state, batch.action)
    errors = predictions - _pack_outcome(batch.outcome)
    return jnp.mean((errors / baseline.residual_scale) ** 2)
