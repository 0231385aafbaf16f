"""The four critics in their general form, and back-propagation of utility."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import jax

from costtogo._utils.arguments import check_integer
from costtogo._utils.memory import check_memory
from costtogo.core.protocols import LearnerFactory, RunPlan, Source
from costtogo.core.schema import declare_record
from costtogo.core.spaces import Space, Spaces
from costtogo.models.linear_quadratic import LinearSimulator
from costtogo.models.plant import Plant
from costtogo.neural.learners import (
    PLANT_BUFFER_CAPACITY,
    CompiledLearner,
    InteractiveLearner,
    PlaceholderSource,
)
from costtogo.neural.losses import Objective
from costtogo.neural.models import check_excitation
from costtogo.neural.results import ActorResult
from costtogo.neural.samples import as_samples
from costtogo.neural.settings import CriticSettings, TrainingSetup
from costtogo.neural.vectorized_plant import VectorizedPlant, collect_warmup_samples
from costtogo.sources.logs import LogSource

_DEFAULT_STEPS_PER_UPDATE = 32  # on a plant; stepping this many copies costs little beside the update
_DEFAULT_ENVIRONMENT_STEPS = 20_000
_ACCELERATOR_RUN_COUNT = 16  # on a CPU, threads are faster than vectorizing


@declare_record(
    "neural.Critic",
    *(
        "discount",
        "iteration",
        "period",
        "bounds",
        "equilibrium",
        "updates",
        "step",
        "width",
        "batch",
        "together",
    ),
)
class Critic(CriticSettings):
    """The settings of the neural critics. r is the cost of a step, f the plant, g the actor, and z = (x, u).

    A `Plant` is differentiated. From any other source, f and r are learned if the method needs them. Each update
    draws a batch from a replay buffer, moves the critic towards one backup of a target network, and moves the
    actor down the critic's gradient. Nothing guarantees convergence: score the policy on the plant.

    Args:
        discount: γ, from 0 to 1.
        iteration: "greedy" improves the policy at every update. "policy" evaluates each policy for `period` updates.
        period: The number of updates for each policy, with `iteration="policy"`.
        bounds: (low, high) for the inputs. By default the source's bounds, or the range of a log's actions.
        equilibrium: (x, u), an equilibrium of a `Plant` at which its cost is least. Training starts from the
            linear-quadratic solution there.
        updates: The number of updates. By default 25,000, but at most one per transition of a simulator; in an
            environment, one per transition. `Online` makes one per transition, and this is the length of the
            step size's decay.
        step: Adam's initial step size, which decays linearly over the run. By default 0.01, or 0.003 where the
            targets are gradients.
        width: The number of units in each of the two hidden layers.
        batch: The number of transitions in an update.
        together: The number of runs that one compiled loop vectorizes, on a plant or a log. By default 1 on a
            CPU, and otherwise 16.
    """

    _default_update_count: ClassVar[int] = 25_000

    def _get_input_space(self, spaces: Spaces) -> Space:
        if spaces.state.cardinality or not spaces.action or spaces.action.cardinality:
            raise self.make_requirement_error(
                "states and actions that are real numbers, of a floating-point type"
            )
        return spaces.action

    def _reject_equilibrium(self) -> None:
        if self.equilibrium is not None:
            raise self.make_requirement_error("a Plant to start from an equilibrium")

    def prepare_learners(self, spaces: Spaces, step_count: int | None) -> LearnerFactory[ActorResult]:
        self._get_input_space(spaces)
        self._reject_equilibrium()
        if (self.together or 1) > 1:
            raise self.make_requirement_error(
                f"a plant or a log to vectorize runs, but together is {self.together}"
            )
        return LearnerFactory(partial(InteractiveLearner, self, spaces, step_count), ActorResult)

    def plan_runs(self, source: Source, requested_steps: int | None) -> RunPlan[ActorResult]:
        if not isinstance(source, Plant | LinearSimulator | LogSource):
            return super().plan_runs(
                source, _DEFAULT_ENVIRONMENT_STEPS if requested_steps is None else requested_steps
            )
        if not isinstance(source, Plant):
            self._reject_equilibrium()
        with jax.enable_x64(False):
            if isinstance(source, LogSource):
                return self._plan_on_log(source, requested_steps)
            return self._plan_on_plant(source, requested_steps)

    def _plan_on_log(self, source: LogSource, requested_steps: int | None) -> RunPlan[ActorResult]:
        input_space = self._get_input_space(source.spaces)
        log = source.collect_rows()
        log = log[: LogSource([log]).resolve_step_count(requested_steps)]
        samples = as_samples(log)
        check_excitation(samples)
        if self.bounds is None:
            assert log.action is not None
            input_space = Space(None, input_space.size, log.action.min(axis=0), log.action.max(axis=0))
        update_count = self.updates or self._default_update_count
        setup = self.prepare_training(
            samples, self.resolve_bounds(input_space), update_count, is_whole_log=True
        )
        return self._make_compiled_plan(LogSource([log]), setup, update_count, len(log))

    def _plan_on_plant(
        self, source: Plant | LinearSimulator, requested_steps: int | None
    ) -> RunPlan[ActorResult]:
        update_count = self.updates or self._default_update_count
        step_count = update_count * _DEFAULT_STEPS_PER_UPDATE
        if requested_steps is not None:
            step_count = check_integer("steps", requested_steps)
        copy_count = math.ceil(step_count / update_count)
        if self.updates is None:
            copy_count = min(copy_count, _DEFAULT_STEPS_PER_UPDATE)
            update_count = math.ceil(step_count / copy_count)
        if copy_count > PLANT_BUFFER_CAPACITY:
            raise self.make_requirement_error(
                f"at most {PLANT_BUFFER_CAPACITY:,} steps per update, but steps is {step_count:,} and updates is "
                f"{update_count:,}"
            )
        plant = source if isinstance(source, Plant) else source.as_plant()
        vectorized_plant = VectorizedPlant(plant, copy_count)
        low, high = self.resolve_bounds(self._get_input_space(plant.spaces))
        samples = collect_warmup_samples(
            vectorized_plant, Space(None, len(low), low, high), plant.exploration
        )
        setup = self.prepare_training(
            samples,
            (low, high),
            update_count,
            plant=vectorized_plant,
            last_copy_fraction=step_count / update_count - (copy_count - 1) if self.updates else 1.0,
            is_model_known=plant is source,
        )
        return self._make_compiled_plan(source, setup, update_count, step_count)

    def _make_compiled_plan(
        self, source: Source, setup: TrainingSetup, update_count: int, step_count: int
    ) -> RunPlan[ActorResult]:
        run_count = self.together or (1 if jax.default_backend() == "cpu" else _ACCELERATOR_RUN_COUNT)
        make_learner = partial(CompiledLearner, self, setup, update_count / step_count, run_count)
        factory = LearnerFactory(make_learner, ActorResult)
        return RunPlan(factory, PlaceholderSource(source), step_count, run_count)

    def is_resumable(self, source: Source) -> bool:
        return isinstance(source, PlaceholderSource)


@declare_record("neural.HDP")
class HDP(Critic):
    """Heuristic dynamic programming (21 to 24).

        V(x) ≈ r(x, g(x)) + γV(f(x, g(x))),    g descends r + γV(f)

    It needs f and r, or samples to learn them from. See `Critic` for settings and convergence.

    >>> import costtogo as ctg
    >>> result = ctg.fit(ctg.neural.HDP(), ctg.problems.pendulum(), rng=0)  # doctest: +SKIP
    """


@declare_record("neural.DHP")
class DHP(Critic):
    """Dual heuristic programming (32 to 35).

        ∇V(x) ≈ ∇[r(x, g(x)) + γV(f(x, g(x)))],    g descends r + γV(f)

    It needs what HDP needs. It cannot represent a discontinuity of V, so it suits smooth problems best. See
    `Critic`.

    >>> import costtogo as ctg
    >>> result = ctg.fit(ctg.neural.DHP(), ctg.problems.pendulum(), rng=0)  # doctest: +SKIP
    """

    fits_gradient = True


@declare_record("neural.ADHDP")
class ADHDP(Critic):
    """Action-dependent HDP (43, 44).

        Q(z) ≈ r + γQ(x⁺, g(x⁺)),    g descends Q

    It needs only samples (x, u, r, x⁺) with exploration. See `Critic`.

    >>> import costtogo as ctg, gymnasium
    >>> result = ctg.fit(ctg.neural.ADHDP(), gymnasium.make("Pendulum-v1"), rng=0)  # doctest: +SKIP
    """

    action_dependent = True


@declare_record("neural.ADDHP")
class ADDHP(Critic):
    """Action-dependent DHP (54 to 58).

        ∇Q(z) ≈ ∇[r(z) + γQ(f(z), g(f(z)))],    g descends Q

    It needs what HDP needs. See `Critic`.

    >>> import costtogo as ctg
    >>> result = ctg.fit(ctg.neural.ADDHP(), ctg.problems.pendulum(), rng=0)  # doctest: +SKIP
    """

    action_dependent = True
    fits_gradient = True


@declare_record("neural.BackpropagatedUtility", "horizon")
@dataclass(frozen=True, eq=False, kw_only=True)
class BackpropagatedUtility(Critic):
    """Back-propagation of utility (4), which has no critic.

        g descends Σ γᵏ r(xₖ, g(xₖ)) over `horizon` steps of f

    It needs what HDP needs. It finds a local minimum of the truncated sum, and on an unstable plant the gradients
    grow with the horizon. By default it makes 3,000 updates on batches of 64.

    Args:
        horizon: The number of steps in the sum.

    >>> import costtogo as ctg
    >>> result = ctg.fit(ctg.neural.BackpropagatedUtility(), ctg.problems.pendulum(), rng=0)  # doctest: +SKIP
    """

    horizon: int = 50
    batch: int = 64

    _default_update_count = 3000

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "horizon", check_integer("horizon", self.horizon))
        if self.iteration != "greedy":
            raise self.make_requirement_error(
                "iteration='greedy', since it has no critic to evaluate a policy"
            )
        check_memory("the rollouts", self.horizon * self.batch * self.width, "lower horizon, batch or width")

    @property
    def objective(self) -> Objective:
        return super().objective._replace(horizon=self.horizon)
