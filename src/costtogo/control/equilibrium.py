"""The equilibria of a plant, and the one that is nearest to a target."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from costtogo._utils.types import FloatArray
from costtogo.control.plant import LinearPlant

RANK_TOLERANCE = 1e-7  # in scaled units; a smaller steady gain is rounding error


class Equilibria(NamedTuple):
    """Each column is a (z, y, u) at steady state."""

    z: FloatArray
    y: FloatArray
    u: FloatArray

    @property
    def signals(self) -> FloatArray:
        return np.vstack([self.y, self.u])

    def combine_columns(self, coefficients: FloatArray) -> Equilibria:
        return Equilibria(*(field @ coefficients for field in self))

    def add_columns(self, other: Equilibria) -> Equilibria:
        return Equilibria(*(left + right for left, right in zip(self, other, strict=True)))


def _build_steady_state_matrix(plant: LinearPlant) -> FloatArray:
    return np.hstack([np.eye(plant.state_count) - plant.A, -plant.B.sum(axis=0)])


def _split_solutions(plant: LinearPlant, solutions: FloatArray) -> Equilibria:
    z, u = np.split(solutions, [plant.state_count])
    return Equilibria(z, plant.C @ z, u)


def compute_equilibrium_basis(plant: LinearPlant) -> Equilibria:
    """A basis of the undisturbed equilibria that is orthonormal in (y, u). It exists for an integrator too."""
    null_space = np.linalg.svd(_build_steady_state_matrix(plant))[2][plant.state_count :].T
    basis = _split_solutions(plant, null_space)
    return basis.combine_columns(np.linalg.pinv(np.linalg.qr(basis.signals).R))


def compute_forced_equilibria(plant: LinearPlant, forcing: FloatArray) -> Equilibria:
    """Some equilibrium for each column of `forcing`, a constant that is added to z⁺."""
    return _split_solutions(plant, np.linalg.lstsq(_build_steady_state_matrix(plant), forcing)[0])


def compute_square_root(weights: FloatArray) -> FloatArray:
    """F such that F'F is the positive semidefinite matrix `weights`, scaled to a norm of 1."""
    eigenvalues, eigenvectors = np.linalg.eigh(weights)
    return np.sqrt(eigenvalues.clip(0) / eigenvalues.max())[:, None] * eigenvectors.T


def find_nearest_equilibria(
    plant: LinearPlant, start: Equilibria, target: FloatArray, weights: FloatArray
) -> Equilibria:
    """Move each equilibrium in `start` to the one that is nearest to its target.

    Args:
        plant: A plant with p outputs and m inputs.
        start: Equilibria, each under its own disturbance.
        target: The (y, u) to approach, with one column for each equilibrium.
        weights: (p + m, p + m) matrix that weights the distance. Where it leaves a choice, the unweighted
            distance decides.

    Returns:
        The nearest equilibria under the same disturbances.
    """
    basis = compute_equilibrium_basis(plant)
    factor = compute_square_root(weights)
    weighted_basis = factor @ basis.signals
    error = target - start.signals
    unweighted_move = basis.signals.T @ error
    remainder = factor @ error - weighted_basis @ unweighted_move
    correction = scipy.linalg.pinv(weighted_basis, atol=RANK_TOLERANCE) @ remainder
    return start.add_columns(basis.combine_columns(unweighted_move + correction))


def get_output_weights(weights: FloatArray, output_count: int) -> FloatArray:
    """`weights` with zeros in the rows and columns of the inputs."""
    return np.pad(weights[:output_count, :output_count], (0, len(weights) - output_count))


def compute_steady_targets(
    plant: LinearPlant, weights: FloatArray, set_points: FloatArray, forcing: FloatArray
) -> Equilibria:
    """For each column, the equilibrium under `forcing` whose outputs are nearest to `set_points`."""
    target = np.pad(set_points, [(0, plant.input_count), (0, 0)])
    start = compute_forced_equilibria(plant, forcing)
    return find_nearest_equilibria(plant, start, target, get_output_weights(weights, plant.output_count))


def compute_set_point_targets(plant: LinearPlant, weights: FloatArray) -> Equilibria:
    """The steady targets for a unit change of each set point."""
    forcing = np.zeros((plant.state_count, plant.output_count))
    return compute_steady_targets(plant, weights, np.eye(plant.output_count), forcing)
