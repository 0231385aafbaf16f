"""The settings that the neural critics share, and the training setup that follows from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import check_choice, check_integer, check_positive, check_range
from costtogo._utils.memory import check_memory
from costtogo._utils.types import FloatArray
from costtogo.core.spaces import Space
from costtogo.models.plant import Bounds, as_input_bounds
from costtogo.neural.initialization import (
    InitialParameters,
    make_default_parameters,
    solve_linearized_problem,
)
from costtogo.neural.losses import Objective
from costtogo.neural.models import AnalyticModel, LinearBaseline
from costtogo.neural.normalization import Normalizer
from costtogo.neural.results import ActorAlgorithm
from costtogo.neural.samples import Samples
from costtogo.neural.training import Trainer
from costtogo.neural.vectorized_plant import VectorizedPlant

# Tuned on the problems of benchmarks/neural.py.
_VALUE_STEP_SIZE = 0.01
_GRADIENT_STEP_SIZE = 0.003
_DEFAULT_PERIOD = 500

_ARRAYS_PER_LAYER = 20  # its weights and activations, their gradients and moments, in each network


def put_on_device[T](tree: T) -> T:
    """Convert the arrays of a pytree to JAX arrays in single precision."""
    with jax.enable_x64(False):
        return jax.tree.map(lambda leaf: jax.device_put(leaf) if eqx.is_array(leaf) else leaf, tree)


class TrainingSetup(NamedTuple):
    """What the runs of a fit start from."""

    trainer: Trainer
    normalizer: Normalizer  #: in double precision, unlike the trainer's
    parameters: InitialParameters
    samples: Samples  #: normalized


@dataclass(frozen=True, eq=False, kw_only=True)
class CriticSettings(ActorAlgorithm):
    """The fields of `Critic`, which documents them."""

    discount: float = 0.995
    iteration: str = "greedy"
    period: int = _DEFAULT_PERIOD
    bounds: Bounds | None = None
    equilibrium: Sequence[ArrayLike] | None = None
    updates: int | None = None
    step: float | None = None
    width: int = 64
    batch: int = 256
    together: int | None = None

    action_dependent: ClassVar[bool] = False  #: whether the critic is Q, and not V
    fits_gradient: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_range("discount", self.discount, 0, 1)
        check_choice("iteration", self.iteration, ("greedy", "policy"))
        default_step = _GRADIENT_STEP_SIZE if self.fits_gradient else _VALUE_STEP_SIZE
        step = check_positive("step", default_step if self.step is None else self.step)
        object.__setattr__(self, "step", step)
        counts = {"period": self.period, "width": self.width, "batch": self.batch}
        optional_counts = {"updates": self.updates, "together": self.together}
        counts |= {name: count for name, count in optional_counts.items() if count is not None}
        for name, count in counts.items():
            object.__setattr__(self, name, check_integer(name, count))
        if self.iteration != "policy" and self.period != _DEFAULT_PERIOD:
            raise self.make_requirement_error(f"iteration='policy' to use period={self.period}")
        number_count = _ARRAYS_PER_LAYER * self.width * (self.width + self.batch) * (self.together or 1)
        check_memory("the networks", number_count, "lower width, batch or together")

    @property
    def objective(self) -> Objective:
        return Objective(self.action_dependent, self.fits_gradient, float(self.discount))

    def resolve_bounds(self, input_space: Space) -> tuple[FloatArray, FloatArray]:
        """Return the intersection of the setting `bounds` with the bounds of the source."""
        source_low = -np.inf if input_space.low is None else input_space.low
        source_high = np.inf if input_space.high is None else input_space.high
        bounds = (source_low, source_high) if self.bounds is None else self.bounds
        low, high = as_input_bounds(bounds, input_space.size)
        return as_input_bounds((low.clip(source_low, source_high), high.clip(source_low, source_high)))

    def prepare_training(
        self,
        samples: Samples,
        bounds: tuple[FloatArray, FloatArray],
        update_count: float,
        *,
        plant: VectorizedPlant | None = None,
        last_copy_fraction: float = 1.0,
        is_model_known: bool = False,
        is_whole_log: bool = False,
    ) -> TrainingSetup:
        """Choose the normalization, the model and the initial networks.

        Args:
            samples: The first transitions, in the user's units.
            bounds: Those of the inputs.
            update_count: The number of updates over which the step size decays. It may be infinite.
            plant: A plant for the compiled loop to step.
            last_copy_fraction: The fraction of updates that step the last copy of `plant`.
            is_model_known: Whether the method may differentiate the functions of `plant`.
            is_whole_log: Whether no samples will follow `samples`.

        Returns:
            The setup.
        """
        objective = self.objective
        normalizer = Normalizer.from_samples(samples, *bounds)
        samples = normalizer.normalize_samples(samples)
        parameters = make_default_parameters(samples.state.shape[1], samples.action.shape[1], objective)
        model: AnalyticModel | LinearBaseline | None = None
        if plant is not None and is_model_known:
            model = AnalyticModel(plant.step, plant.cost, normalizer)
            if self.equilibrium is not None:
                parameters = solve_linearized_problem(model, self.equilibrium, objective)
        elif objective.uses_model:
            model = LinearBaseline(samples)
        trainer = Trainer(
            objective=objective,
            batch_size=self.batch,
            policy_period=self.period if self.iteration == "policy" else 1,
            step_size=np.array(self.step),
            planned_update_count=np.array(float(update_count)),
            normalizer=normalizer,
            model=model if objective.uses_model else None,
            plant=plant,
            last_copy_fraction=np.array(last_copy_fraction),
            log=samples if is_whole_log else None,
        )
        trainer = put_on_device(trainer)
        return TrainingSetup(trainer, normalizer, parameters, trainer.log or samples)
