"""Diagnose a linear method from the mean update of its rule."""

import math
from collections.abc import Iterator

import numpy as np

from costtogo.algorithms.linear.method import LinearMethod
from costtogo.diagnostics.diagnosis import Diagnosis
from costtogo.diagnostics.linearization import Linearization
from costtogo.diagnostics.sample_count import SampleCounter
from costtogo.diagnostics.stability import compute_condition_number, compute_least_correlation_eigenvalue
from costtogo.diagnostics.steady_state import SteadyState
from costtogo.diagnostics.true_values import compute_approximation_errors
from costtogo.models.finite import FiniteMDP
from costtogo.sources.conversion import SourceLike

# Beyond these, the slowest direction needs over a thousand times the samples of the fastest.
_HIGH_CONDITION_NUMBER = 1000
_LOW_COVERAGE = 1e-3


def diagnose_linear(method: LinearMethod, source: FiniteMDP | SourceLike) -> Diagnosis:
    """Diagnose a method with linear features on a finite model or a log."""
    steady_state = SteadyState(method, source)
    linearization = Linearization(steady_state)
    covariance = linearization.covariance
    findings: list[str] = []
    diagnosis = Diagnosis(
        name=type(method).__name__,
        converges=linearization.converges,
        A=linearization.A,
        fixed_point=linearization.root,
        condition=compute_condition_number(linearization.reduced_A),
        safe_step=linearization.compute_safe_step(),
        least_gain=linearization.stability.min_step_gain,
        covariance=np.full(linearization.A.shape, np.inf) if covariance is None else covariance,
        coverage=compute_least_correlation_eigenvalue(steady_state.gram),
        approximation_error=compute_approximation_errors(steady_state, linearization.root),
        value_variance=math.inf if covariance is None else float(np.vdot(covariance, steady_state.gram)),
        _findings=findings,
        _sample_counter=SampleCounter(linearization) if linearization.converges else None,
    )
    if diagnosis.converges:
        findings.extend(_describe_convergence(diagnosis, linearization))
    else:
        findings.append(_describe_failure(diagnosis, linearization))
    findings.extend(_describe_features(diagnosis, linearization))
    return diagnosis


def _get_alternatives(method: LinearMethod) -> str:
    if method.is_control:
        return "LSPI or GQ"
    return "LSTDQ" if method.learns_q_function else "LSTD or TDC"


def _describe_failure(diagnosis: Diagnosis, linearization: Linearization) -> str:
    method = linearization.method
    if diagnosis.fixed_point is None:
        remedy = "Use richer ones, or GQ, which needs none." if method.is_control else "Use richer ones."
        return f"No fixed point was found with these features. {remedy}"
    if linearization.update.instability_hint:
        return linearization.update.instability_hint
    remedy = _get_alternatives(method)
    target = linearization.equations.terms.target
    if method.lam and target.probabilities is not None and (target.trace_coefficients == 1).all():
        remedy += ", or the default correction"
    return (
        f"Its mean dynamics have an eigenvalue of real part {diagnosis.eigenvalues[0].real:+.4g}, so no step size "
        f"is small enough. Use {remedy}."
    )


def _describe_convergence(diagnosis: Diagnosis, linearization: Linearization) -> Iterator[str]:
    method = linearization.method
    schedule = linearization.steps.schedule
    has_matrix_gain = bool(method.count_matrices(linearization.steady_state.problem))
    conditioning = f"The mean dynamics have condition number {diagnosis.condition:.3g}."
    if diagnosis.condition > _HIGH_CONDITION_NUMBER and not has_matrix_gain:
        conditioning += (
            " That is high, so convergence is slow; least-squares and Zap methods are not affected."
        )
    yield conditioning

    required_gain = f"g > {diagnosis.least_gain:.3g}"
    if not (diagnosis.safe_step or linearization.update.is_least_squares):
        yield "It converges only because the default step scales each feature; with a scalar step size it diverges."
    elif not (has_matrix_gain or schedule.per_visit):
        yield f"A constant step of {diagnosis.safe_step:.2g} is safe. Steps g/n need {required_gain}."
    if linearization.covariance is None:
        is_harmonic = schedule.exponent == 1 and not method.has_default_step()
        yield (
            "With these step sizes the error falls more slowly than 1/√n. "
            f"Use {required_gain if is_harmonic else 'the default step'}, average=True, or {_get_alternatives(method)}."
        )


def _describe_features(diagnosis: Diagnosis, linearization: Linearization) -> Iterator[str]:
    nullity = linearization.steady_state.parameter_count - linearization.rank
    expected_nullity = (
        1 if linearization.method.is_average_cost else 0
    )  # relative values have a free constant
    if nullity > expected_nullity:
        yield (
            f"The data do not determine {nullity} directions of θ: features are linearly dependent, "
            "or never occur."
        )
    elif diagnosis.coverage < _LOW_COVERAGE:
        yield f"The features are nearly collinear here (coverage {diagnosis.coverage:.1g}). Explore more widely."
    if diagnosis.approximation_error:
        errors = ", ".join(
            f"{error:.3g} at λ = {lam:g}" for lam, error in diagnosis.approximation_error.items()
        )
        yield f"The fixed point's distance from the true values is {errors}."
