"""The networks work on normalized states x, inputs u and costs, so the user's units do not matter."""

from typing import NamedTuple

import numpy as np

from costtogo._utils.types import FloatArray
from costtogo.neural.networks import Tensor
from costtogo.neural.samples import Outcome, Samples

_MIN_RELATIVE_DEVIATION = 1e-12  # a column that varies less is constant, to rounding


def compute_column_scales(rows: Tensor) -> FloatArray:
    """Return the standard deviation of each column, or 1 where the column is constant."""
    deviation = rows.std(axis=0)
    return np.where(deviation > _MIN_RELATIVE_DEVIATION * np.abs(rows).max(axis=0), deviation, 1.0)


class Normalizer(NamedTuple):
    """Each field is a vector in the user's units, and is also a field of `ActorResult`."""

    x_centre: Tensor
    x_scale: Tensor
    u_centre: Tensor
    u_scale: Tensor
    low: Tensor  #: the bounds on the inputs
    high: Tensor
    cost_scale: Tensor  #: has one entry

    @classmethod
    def from_samples(cls, samples: Samples, low: FloatArray, high: FloatArray) -> Normalizer:
        """Give the samples' states and inputs mean 0 and deviation 1, and their costs a mean magnitude of 1."""
        cost_magnitude = np.abs(samples.outcome.cost).mean(keepdims=True)
        return cls(
            x_centre=samples.state.mean(axis=0),
            x_scale=compute_column_scales(samples.state),
            u_centre=samples.action.mean(axis=0),
            u_scale=compute_column_scales(samples.action),
            low=low,
            high=high,
            cost_scale=np.where(cost_magnitude, cost_magnitude, 1.0),
        )

    def normalize_state(self, x: Tensor) -> Tensor:
        return (x - self.x_centre) / self.x_scale

    def normalize_input(self, u: Tensor) -> Tensor:
        return (u - self.u_centre) / self.u_scale

    def normalize_bounds(self) -> tuple[Tensor, Tensor]:
        return self.normalize_input(self.low), self.normalize_input(self.high)

    def normalize_outcome(self, outcome: Outcome) -> Outcome:
        return outcome._replace(
            cost=outcome.cost / self.cost_scale[0], next_state=self.normalize_state(outcome.next_state)
        )

    def normalize_samples(self, samples: Samples) -> Samples:
        return Samples(
            self.normalize_state(samples.state),
            self.normalize_input(samples.action),
            self.normalize_outcome(samples.outcome),
        )

    def denormalize_state(self, x: Tensor) -> Tensor:
        return x * self.x_scale + self.x_centre

    def denormalize_input(self, u: Tensor) -> Tensor:
        return u * self.u_scale + self.u_centre

    def as_plant_input(self, u: Tensor) -> Tensor:
        """Denormalize an input, and clip it to the bounds."""
        return self.denormalize_input(u).clip(self.low, self.high)
