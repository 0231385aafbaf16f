"""Estimate the logged behaviour's action probabilities where states are real values or many labels."""

from typing import Protocol

import numpy as np

from costtogo._utils.types import FloatArray, IntArray
from costtogo.offline.log import DecisionBlock
from costtogo.offline.states import StateSpace

_MAX_TRAINING_CELL_COUNT = 150_000  # rows times trees in an iteration, which bounds the time
_MIN_BOOSTED_ROW_COUNT = 50
_MAX_CATEGORY_COUNT = 255  # scikit-learn's limit
_PRIOR_ROW_COUNT = 5  # shrinks the mean action of a rare label
_MIN_PROBABILITY = 1e-4


class _Classifier(Protocol):
    classes_: IntArray

    def predict_proba(self, matrix: FloatArray, /) -> FloatArray: ...


def _fit_classifier(
    space: StateSpace, training: tuple[FloatArray, IntArray], validation: tuple[FloatArray, IntArray]
) -> _Classifier:
    from sklearn.dummy import DummyClassifier
    from sklearn.ensemble import HistGradientBoostingClassifier

    matrix, actions = training
    validation_matrix, validation_actions = validation
    is_known = np.isin(validation_actions, actions)
    classifier: _Classifier
    if min(len(actions), int(is_known.sum())) < _MIN_BOOSTED_ROW_COUNT or np.ptp(actions) == 0:
        classifier = DummyClassifier().fit(matrix, actions)
        return classifier
    is_categorical = [0 < len(column.labels or ()) <= _MAX_CATEGORY_COUNT for column in space.columns]
    booster = HistGradientBoostingClassifier(
        learning_rate=0.3,
        max_iter=60,
        max_leaf_nodes=8,
        min_samples_leaf=int(np.clip(len(actions) // 50, 5, 100)),
        l2_regularization=1.0,
        categorical_features=is_categorical,
        early_stopping=True,
        n_iter_no_change=3,
        tol=1e-4,
        random_state=0,
    )
    classifier = booster.fit(
        matrix, actions, X_val=validation_matrix[is_known], y_val=validation_actions[is_known]
    )
    return classifier


class BehaviourModel:
    """Gradient-boosted classifiers, cross-fitted: rows of even batches get the one fitted to odd batches."""

    def __init__(self, space: StateSpace, sample: DecisionBlock, action_count: int) -> None:
        self._space = space
        self._action_count = action_count
        observed = np.flatnonzero(sample.is_observed)
        tree_count = 1 if action_count <= 2 else action_count
        observed = observed[:: 1 + len(observed) * tree_count // _MAX_TRAINING_CELL_COUNT]
        halves = [observed[sample.batch[observed] % 2 == parity] for parity in (1, 0)]
        self._halves = [(sample.state[rows], sample.action[rows]) for rows in halves]
        if not all(map(len, halves)):
            self._halves = [(sample.state[observed], sample.action[observed])] * 2
        self._classifiers: dict[int, _Classifier] = {}

    def _encode_states(self, matrix: FloatArray, parity: int) -> FloatArray:
        """Replace the labels of a column that has too many by their mean action in the training half."""
        training_matrix, actions = self._halves[parity]
        matrix = matrix.copy()
        for index, column in enumerate(self._space.columns):
            label_count = len(column.labels or ())
            if label_count > _MAX_CATEGORY_COUNT:
                codes = training_matrix[:, index].astype(np.intp)
                sums = np.bincount(codes, actions - actions.mean(), label_count)
                means = sums / (np.bincount(codes, minlength=label_count) + _PRIOR_ROW_COUNT)
                matrix[:, index] = means[matrix[:, index].astype(np.intp)]
        return matrix

    def _get_classifier(self, parity: int) -> _Classifier:
        if parity not in self._classifiers:
            halves = [self._halves[parity], self._halves[1 - parity]]
            training, validation = (
                (self._encode_states(matrix, parity), actions) for matrix, actions in halves
            )
            self._classifiers[parity] = _fit_classifier(self._space, training, validation)
        return self._classifiers[parity]

    def compute_probabilities(self, matrix: FloatArray, batch: IntArray) -> FloatArray:
        """Return the probabilities [row, action]."""
        if self._action_count == 1:
            return np.ones((len(matrix), 1))
        probabilities = np.zeros((len(matrix), self._action_count))
        for parity in (0, 1):
            rows = np.flatnonzero(batch % 2 == parity)
            if len(rows):
                classifier = self._get_classifier(parity)
                probabilities[rows[:, None], classifier.classes_] = classifier.predict_proba(
                    self._encode_states(matrix[rows], parity)
                )
        probabilities = probabilities.clip(_MIN_PROBABILITY)
        normalized: FloatArray = probabilities / probabilities.sum(axis=1, keepdims=True)
        return normalized
