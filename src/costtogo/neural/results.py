"""The result of a neural critic."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from costtogo._utils.types import Array, FloatArray
from costtogo.core.protocols import Algorithm
from costtogo.core.results import Result
from costtogo.core.schema import declare_record
from costtogo.core.spaces import Space
from costtogo.errors import InputError
from costtogo.neural.initialization import make_template_networks
from costtogo.neural.losses import Objective, compute_input, compute_state_value
from costtogo.neural.networks import Network, Tensor, ValueNetwork, unflatten_parameters
from costtogo.neural.normalization import Normalizer


class ActorAlgorithm(Algorithm["ActorResult"], Protocol):
    """A method that learns an actor."""

    @property
    def width(self) -> int:
        """The number of units in each hidden layer."""

    @property
    def objective(self) -> Objective:
        """What the networks are trained on."""


class _TrainedRun(NamedTuple):
    objective: Objective
    actor: Network
    critic: ValueNetwork | None
    normalizer: Normalizer

    def compute_inputs(self, states: Tensor) -> Tensor:
        return self.normalizer.as_plant_input(self.actor(self.normalizer.normalize_state(states)))

    def compute_values(self, states: Tensor) -> Tensor:
        assert self.critic is not None
        policy = partial(compute_input, self.actor, self.normalizer)
        x = self.normalizer.normalize_state(states)
        return self.normalizer.cost_scale[0] * compute_state_value(self.objective, self.critic, policy, x)


@declare_record(
    "neural.ActorResult",
    *("actor", "critic", "x_centre", "x_scale", "u_centre", "u_scale", "cost_scale", "low", "high"),
)
@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ActorResult(Result):
    """The networks' parameters and their normalization. Its methods use NumPy, and compile nothing."""

    algorithm: ActorAlgorithm
    actor: Array = field(repr=False)  #: its parameters, as one vector
    critic: Array = field(repr=False)  #: likewise; empty for `BackpropagatedUtility`
    x_centre: FloatArray = field(repr=False)  #: the networks take (state - x_centre) / x_scale
    x_scale: FloatArray = field(repr=False)
    u_centre: FloatArray = field(repr=False)  #: the input is u_centre + u_scale times the actor's output
    u_scale: FloatArray = field(repr=False)
    cost_scale: FloatArray = field(repr=False)  #: the unit of the critic's output
    low: FloatArray  #: the bounds on the inputs
    high: FloatArray

    @cached_property
    def _runs(self) -> list[_TrainedRun]:
        objective = self.algorithm.objective
        actor, critic = make_template_networks(
            self.x_scale.shape[-1], self.u_scale.shape[-1], objective, self.algorithm.width
        )
        return [
            _TrainedRun(
                objective,
                unflatten_parameters(actor, self.actor[index]),
                unflatten_parameters(critic, self.critic[index]),
                Normalizer(*(vars(self)[name][index] for name in Normalizer._fields)),
            )
            for index in np.ndindex(self.actor.shape[:-1])
        ]

    def _evaluate_runs(self, function: Callable[[_TrainedRun, Tensor], Tensor], states: ArrayLike) -> Array:
        rows, shape = Space(size=self.x_scale.shape[-1]).as_rows(states)
        outputs = np.array([function(run, rows) for run in self._runs])
        return outputs.reshape(self.actor.shape[:-1] + shape + outputs.shape[2:])

    def policy(self, states: ArrayLike) -> NDArray[np.float32]:
        """Evaluate the actor.

        Args:
            states: One state, or rows of states.

        Returns:
            The input for each state, within the bounds, in the single precision in which it was learned.
        """
        return self._evaluate_runs(_TrainedRun.compute_inputs, states).astype(np.float32)

    def value_at(self, states: ArrayLike) -> FloatArray:
        """Evaluate the critic.

        Args:
            states: One state, or rows of states.

        Returns:
            The cost-to-go of each state. DHP and ADDHP fit only its gradient, so theirs is off by a constant.
        """
        if not self.critic.size:
            raise InputError(f"{type(self.algorithm).__name__} has no critic, so it gives no values")
        return self._evaluate_runs(_TrainedRun.compute_values, states)
