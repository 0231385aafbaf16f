"""Score tests: how the prediction errors would change if a source were different, once the model is refitted."""

import dataclasses

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.identification.prediction import Predictor, Sample
from costtogo.identification.structure import FittedModel, compute_inverse_factor


class SourceSensitivity:
    """A model linearised in its coefficients."""

    def __init__(self, model: FittedModel, sample: Sample) -> None:
        self.model = model
        self.sample = sample
        predictor = Predictor(model.structure, sample)
        prediction = predictor.predict(model.coefficients, model.whitener)
        self._raw_errors = predictor.get_scored_errors(prediction)
        if model.structure.is_linear:  # all outputs share these regressors
            jacobian = predictor.regressors * sample.is_scored[:, None]
        else:
            jacobian = predictor.compute_jacobian(prediction)
        information = jacobian.T @ jacobian
        self._basis = jacobian @ compute_inverse_factor(
            information + np.diag(1e-12 * np.diag(information) + 1e-12)
        )
        #: The whitened errors, as [row, output].
        self.errors = self._remove_tangent(self._raw_errors)

    def _remove_tangent(self, errors: FloatArray) -> FloatArray:
        whitened = (errors @ self.model.whitener.T).reshape(len(self._basis), -1)
        return (whitened - self._basis @ (self._basis.T @ whitened)).reshape(errors.shape)

    def compute_direction(self, source: int, change: FloatArray) -> FloatArray:
        """Return the fall of the whitened errors when `change` is added to a source, less what refitting can do."""
        sources = self.sample.series.sources.copy()
        sources[:, source] += change
        series = dataclasses.replace(self.sample.series, sources=sources)
        predictor = Predictor(self.model.structure, dataclasses.replace(self.sample, series=series))
        errors = predictor.get_scored_errors(predictor.predict(self.model.coefficients, self.model.whitener))
        return self._remove_tangent(self._raw_errors - errors)
