"""The prediction-error method: maximum likelihood by Levenberg-Marquardt steps."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from costtogo._utils.types import BoolArray, FloatArray
from costtogo.identification.polynomials import compute_root_radius, limit_roots
from costtogo.identification.prediction import Prediction, Predictor, Sample
from costtogo.identification.structure import (
    MA,
    MIN_NOISE_VARIANCE,
    NOISE_AR,
    PRIOR_STD,
    BlockName,
    FittedModel,
    PolynomialModel,
    Structure,
    compute_inverse_factor,
    estimate_covariance,
)

# The least number of time constants that the log must span, for each kind of polynomial. A predictor that
# remembers most of the log fits its drift, and cancels the plant's slow poles to do so.
_MIN_TIME_CONSTANTS = {"C": 10.0, "D": 3.0, "F": 1.0}
LINEAR_BLOCKS = ("A", "B", "offset", "trend")
# A, B and C may have a nearly common factor, which the log leaves free. The Gaussian approximation holds only
# while C changes little, so the covariance includes a prior of this relative size on that change.
_MAX_MA_CHANGE = 0.03
_WHITENER_TOLERANCE = 0.3
# An unstable step of a polynomial is multiplied by these in turn.
_SHORTENING_FACTORS = (0.5, 0.5, 0.5, 0.25, 0.25, 0.0)
_DAMPINGS = (1e-9, 1e-6, 1e-4, 1e-3, 1e-2, 1e-1, 1.0, 10.0)
# The iteration stops when -2 log likelihood falls by less than this, plus the second for each parameter.
_TOLERANCE = 0.2
_TOLERANCE_PER_PARAMETER = 0.01
# A fit is abandoned when this many more steps like its last would not reach its target.
_EXTRAPOLATED_STEP_COUNT = 4
_MAX_QUADRATIC_DECREASE = 0.1  # for one row; the quadratic model underestimates a larger decrease


@dataclass(frozen=True)
class Estimate(PolynomialModel):
    """A model and its errors on a sample."""

    errors: FloatArray  #: zero in unscored rows
    loss: float  #: -2 log likelihood, up to a constant


def compute_loss(errors: FloatArray, row_count: int) -> float:
    """Return -2 log likelihood of Gaussian errors of unknown covariance, up to a constant."""
    covariance = errors.T @ errors / row_count
    if not np.isfinite(covariance).all():
        return math.inf
    floor = 100 * MIN_NOISE_VARIANCE * (1 + np.diag(covariance))
    return row_count * float(np.linalg.slogdet(covariance + np.diag(floor))[1])


def get_radius_limits(structure: Structure, row_count: int) -> dict[BlockName, float]:
    """Return the largest allowed root of each polynomial that must be stable."""
    names = [MA, NOISE_AR, *(("F", index) for index in range(len(structure.channels)))]
    return {
        name: max(0.5, 1 - _MIN_TIME_CONSTANTS[name[0]] / row_count)
        for name in names
        if structure.blocks[name].stop > structure.blocks[name].start
    }


def mark_columns(structure: Structure, kinds: tuple[str, ...]) -> BoolArray:
    """Mark the coefficients in the blocks of these kinds, in the flattened coefficient matrix."""
    mask = np.zeros((structure.output_count, structure.column_count), bool)
    for (kind, _), columns in structure.blocks.items():
        mask[:, columns] = kind in kinds
    return mask.ravel()


class _Iterate(NamedTuple):
    prediction: Prediction
    errors: FloatArray
    loss: float


class _NormalEquations(NamedTuple):
    information: FloatArray
    gradient: FloatArray  #: of minus half the loss
    whitener: FloatArray


class Estimator:
    """Fits models of one structure to one sample. If `is_constrained`, the predictor is kept stable."""

    def __init__(self, structure: Structure, sample: Sample, is_constrained: bool = True) -> None:
        self._structure = structure
        self._sample = sample
        self._predictor = Predictor(structure, sample)
        self._limits = get_radius_limits(structure, len(sample.rows)) if is_constrained else {}

    def fit(
        self,
        start: PolynomialModel,
        max_iterations: int,
        *,
        first_blocks: tuple[str, ...] = (),
        target: float = math.inf,
    ) -> Estimate:
        """Minimise the loss.

        Args:
            start: The initial coefficients.
            max_iterations: The largest number of steps in all coefficients.
            first_blocks: Kinds of blocks that are solved for first. The errors must be linear in them.
            target: The fit is abandoned when it is unlikely to reach this loss.

        Returns:
            The best model found.
        """
        structure = self._structure
        stable = {
            name: limit_roots(start.get_polynomial(name), limit) for name, limit in self._limits.items()
        }
        current = self._evaluate(
            start.convert_to(structure, stable).coefficients, np.eye(structure.output_count)
        )
        if first_blocks:
            current = self._solve_blocks(current, first_blocks)
        tolerance = _TOLERANCE + _TOLERANCE_PER_PARAMETER * structure.parameter_count
        is_free = np.ones(structure.parameter_count, bool)
        damping_index = 0
        for iteration in range(max_iterations if math.isfinite(current.loss) else 0):
            equations = self._compute_normal_equations(current)
            step = _solve_conditional(
                equations.information, equations.gradient, np.zeros(len(is_free)), is_free
            )
            expected_decrease = equations.gradient @ step
            is_near_optimum = expected_decrease < _MAX_QUADRATIC_DECREASE * len(current.errors)
            if is_near_optimum and current.loss - _EXTRAPOLATED_STEP_COUNT * (expected_decrease + 2) > target:
                break
            previous = current
            current, damping_index = self._find_descent(current, equations, max(damping_index - 2, 0))
            decrease = previous.loss - current.loss
            is_hopeless = iteration > 0 and current.loss - _EXTRAPOLATED_STEP_COUNT * decrease > target
            if decrease < tolerance or is_hopeless:
                break
        return Estimate(structure, current.prediction.coefficients, current.errors, current.loss)

    def _find_descent(
        self, current: _Iterate, equations: _NormalEquations, first_index: int
    ) -> tuple[_Iterate, int]:
        """Raise the damping until a step lowers the loss. Return the new iterate and the index of its damping."""
        information, gradient, whitener = equations
        for index in range(first_index, len(_DAMPINGS)):
            damped = information + _DAMPINGS[index] * np.diag(np.diag(information))
            trial = self._evaluate(self._take_stable_step(current, damped, gradient), whitener)
            if trial.loss < current.loss:
                return trial, index
        return current, first_index

    def _solve_blocks(self, current: _Iterate, kinds: tuple[str, ...]) -> _Iterate:
        """Take one Gauss-Newton step in the blocks of these kinds."""
        if not math.isfinite(current.loss):
            return current
        information, gradient, whitener = self._compute_normal_equations(current)
        is_free = mark_columns(self._structure, kinds)
        step = _solve_conditional(information, gradient, np.zeros(len(gradient)), is_free)
        coefficients = current.prediction.coefficients
        return self._evaluate(coefficients + step.reshape(coefficients.shape), whitener)

    def add_uncertainty(self, model: PolynomialModel) -> FittedModel:
        """Return the model with its noise covariance and the asymptotic covariance of its coefficients."""
        structure = self._structure
        current = self._evaluate(model.coefficients, np.eye(structure.output_count))
        current = self._evaluate(model.coefficients, self._compute_whitener(current))
        information = self._compute_normal_equations(current).information
        if structure.ar_order:
            is_ma = mark_columns(structure, ("C",))
            information[np.ix_(is_ma, is_ma)] *= 1 + 1 / (_MAX_MA_CHANGE**2 * self._sample.row_count)
        factor = compute_inverse_factor(information)
        whitened = self._compute_whitener(current) @ factor.reshape(structure.output_count, -1)
        covariance = self._estimate_covariance(current)
        return FittedModel(
            structure, model.coefficients, covariance, whitened.reshape(factor.shape), self._sample.row_count
        )

    def _evaluate(self, coefficients: FloatArray, whitener: FloatArray) -> _Iterate:
        prediction = self._predictor.predict(coefficients, whitener)
        errors = self._predictor.get_scored_errors(prediction)
        return _Iterate(prediction, errors, compute_loss(errors, self._sample.row_count))

    def _estimate_covariance(self, current: _Iterate) -> FloatArray:
        structure = self._structure
        initial_count = len(self._sample.segments) * structure.initial_state_count // structure.output_count
        scatter = current.errors.T @ current.errors
        return estimate_covariance(scatter, self._sample.row_count, structure.column_count + initial_count)

    def _compute_whitener(self, current: _Iterate) -> FloatArray:
        return np.linalg.inv(np.linalg.cholesky(self._estimate_covariance(current)))

    def _compute_normal_equations(self, current: _Iterate) -> _NormalEquations:
        whitener = self._compute_whitener(current)
        prediction = current.prediction
        # The initial conditions depend on the whitener. A small change of it is not worth their recomputation.
        has_changed = abs(whitener - prediction.whitener).max() > _WHITENER_TOLERANCE * whitener.max()
        if self._structure.output_count > 1 and has_changed:
            prediction = self._predictor.predict(prediction.coefficients, whitener)
        jacobian = self._predictor.compute_jacobian(prediction._replace(whitener=whitener))
        information = jacobian.T @ jacobian + np.eye(jacobian.shape[1]) / PRIOR_STD**2
        gradient = (
            current.errors @ whitener.T
        ).ravel() @ jacobian - prediction.coefficients.ravel() / PRIOR_STD**2
        return _NormalEquations(information, gradient, whitener)

    def _take_stable_step(
        self, current: _Iterate, information: FloatArray, gradient: FloatArray
    ) -> FloatArray:
        """Solve for a step. Shorten it in each polynomial that would be unstable, and solve again for the rest."""
        structure = self._structure
        coefficients = current.prediction.coefficients
        step = np.zeros(coefficients.shape)
        is_free = np.ones(coefficients.shape, bool)
        is_feasible = False
        while not is_feasible:
            step = _solve_conditional(information, gradient, step.ravel(), is_free.ravel()).reshape(
                step.shape
            )
            is_feasible = True
            for name, limit in self._limits.items():
                columns = structure.blocks[name]
                if not is_free[:, columns].any():
                    continue
                for factor in _SHORTENING_FACTORS:
                    if compute_root_radius(structure.get_polynomial(coefficients + step, name)) <= limit:
                        break
                    step[:, columns] *= factor
                    is_free[:, columns] = False
                    is_feasible = False
        return coefficients + step


def _solve_conditional(
    information: FloatArray, gradient: FloatArray, step: FloatArray, is_free: BoolArray
) -> FloatArray:
    """Minimise the quadratic model over the free entries of `step`."""
    solution = np.where(is_free, 0, step)
    free_information = information[is_free][:, is_free]
    scale = np.sqrt(np.diag(free_information))
    normalized = free_information / np.outer(scale, scale) + 1e-13 * np.eye(len(scale))
    solution[is_free] = (
        np.linalg.solve(normalized, (gradient - information @ solution)[is_free] / scale) / scale
    )
    return solution
