"""What `diagnose` returns."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from costtogo._utils.arguments import check_positive
from costtogo._utils.text import format_bullets
from costtogo._utils.types import ComplexArray, FloatArray
from costtogo.diagnostics.sample_count import SampleCounter


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Diagnosis:
    """Whether a method converges on a source, to what, and how fast. Print it for advice."""

    name: str  #: of the method
    converges: bool  #: on average, near the fixed point and for small enough step sizes
    A: FloatArray  #: near the fixed point, the mean update is A (θ - fixed_point)
    fixed_point: FloatArray | None  #: None if none was found
    condition: float  #: the condition number of A, on the span of the features
    safe_step: float  #: a constant step size that does not overshoot; 0 if there is none
    least_gain: float  #: step sizes g/n give the rate 1/√n for g above this
    #: Of √n times the error in θ, for the method's own step sizes. Infinite if the error falls more slowly.
    covariance: FloatArray
    #: The least eigenvalue of the features' correlation matrix: 1 is best, and 0 means that it is singular.
    coverage: float
    #: From a model, the fixed point's root-mean-square distance from the true values, for each λ.
    approximation_error: dict[float, float] = field(default_factory=dict)
    value_variance: float = math.nan  #: the limit of n times the mean-square error of the values
    _findings: list[str] = field(default_factory=list)  # all but the one that needs a sample count
    _sample_counter: SampleCounter | None = None

    @cached_property
    def findings(self) -> list[str]:
        """The advice that is printed, one sentence or two in each entry."""
        if self._sample_counter is None:
            return self._findings
        return [*self._findings, *self._sample_counter.describe_count()]

    @property
    def eigenvalues(self) -> FloatArray | ComplexArray:
        """The eigenvalues of A, in descending order of their real parts."""
        eigenvalues = np.linalg.eigvals(self.A)
        return eigenvalues[np.argsort(-eigenvalues.real)]

    def samples_for(self, error: float) -> float:
        """Estimate how many samples bring the values within `error` of their limit, and keep them there.

        The count includes the transient from the method's `initial`, under its own step sizes. It is predicted
        from the mean dynamics and their noise. If a few seconds suffice, it is then measured in seeded runs.

        Args:
            error: The root-mean-square error, over runs and over the steady state, in the units of the values.

        Returns:
            The number of samples. It is infinite if the error levels off above `error` or the method does not
            converge, and NaN for a quadratic critic.
        """
        error = check_positive("error", error)
        if self._sample_counter is None:
            return self.value_variance  # infinite without convergence, and NaN for a critic
        return self._sample_counter.estimate_count(error)

    def __repr__(self) -> str:
        verdict = "converges" if self.converges else "does not converge"
        return f"{self.name} {verdict} here.\n{format_bullets(self.findings)}"
