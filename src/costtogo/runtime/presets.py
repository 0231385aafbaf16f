"""Learn to act in an environment, with features and a method that are chosen from its spaces alone."""

from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import check_integer, make_generator
from costtogo._utils.types import FloatArray, Seed
from costtogo.algorithms.linear.q_learning import QLearning, Sarsa
from costtogo.algorithms.linear.result import ValueResult
from costtogo.core.protocols import Action, Algorithm, Estimate, Learner, StepCallback
from costtogo.core.spaces import UNBOUNDED_WIDTH, flatten_observation
from costtogo.errors import InputError
from costtogo.features import Tiles
from costtogo.runtime.fit import fit
from costtogo.sources.environments import MASK_KEY, Environment, GymnasiumEnvironment

# `python -m benchmarks.training` measures what these settings reach.
_DISCOUNT = 0.99
_LAMBDA = 0.8
_TILING_COUNT = 16
_CELLS_PER_TILING = 4096
_MIN_BINS = 2
_MAX_BINS = 8
_MAX_STATE_SIZE = 12  # two bins for each variable reach the number of cells
_DISCRETE_ACTION_STEPS = 300_000
_REAL_ACTION_STEPS = 50_000
_MAX_WARMUP_STEPS = 2000
_RANGE_MARGIN = 0.1
_MAX_EPISODE_STEPS = 10_000


class PolicyResult(Protocol):
    """A result that can choose actions."""

    @property
    def algorithm(self) -> object: ...

    def policy(self, state: ArrayLike, /) -> ArrayLike: ...

    def save(self, path: str | Path) -> None: ...


class _StateRecorder(Learner):
    """Takes random allowed actions, and keeps the states in which it does so."""

    def __init__(self, source: Environment) -> None:
        self.source = source
        self.states: list[FloatArray] = []

    def make_step_callback(self) -> StepCallback:
        return self._record_step

    def _record_step(self, state: ArrayLike, cost: float, terminated: bool, truncated: bool) -> int:
        if terminated or truncated:
            return 0
        self.states.append(np.array(state, float))
        action_mask = self.source.spaces.action_mask
        mask = None if action_mask is None else (action_mask[0] == 0).astype(np.int8)
        return int(self.source.action_space.sample(mask) - self.source.action_space.start)

    def compute_estimate(self, is_final: bool) -> Estimate:
        return {"low": np.min(self.states, axis=0), "high": np.max(self.states, axis=0)}

    def make_nan_estimate(self, is_final: bool) -> Estimate:
        return {"low": np.nan, "high": np.nan}


def _estimate_range(source: Environment, step_count: int, seed: int) -> tuple[FloatArray, FloatArray]:
    """Return the range of the states that random actions reach, with a margin."""
    source.action_space.seed(seed)
    recorder = _StateRecorder(source)
    source.open_seeded_reader(seed).feed_learner(recorder, step_count)
    low, high = map(np.asarray, recorder.compute_estimate(is_final=True).values())
    margin = np.where(high > low, _RANGE_MARGIN * (high - low), 1)
    return low - margin, high + margin


def _choose_method(
    source: Environment, step_count: int, rng: np.random.Generator
) -> tuple[Algorithm[PolicyResult], int]:
    """Return the method, and the number of steps that choosing it took."""
    states = source.spaces.state
    if not (source.spaces.action and source.spaces.action.cardinality):
        from costtogo.neural import ADHDP

        return ADHDP(discount=_DISCOUNT), 0
    if states.low is None or states.high is None:
        return QLearning(discount=_DISCOUNT), 0
    if states.size > _MAX_STATE_SIZE:
        raise InputError(
            f"an observation has {states.size} variables, and tile coding is of use up to {_MAX_STATE_SIZE}"
        )
    seed = int(rng.integers(2**32))
    low = states.low
    high = states.high
    warmup_count = 0
    if not (abs(np.r_[low, high]) < UNBOUNDED_WIDTH).all():
        warmup_count = min(_MAX_WARMUP_STEPS, max(step_count // 10, 1))
        reached_low, reached_high = _estimate_range(source, warmup_count, seed)
        low = np.where(low > -UNBOUNDED_WIDTH, low, reached_low)
        high = np.where(high < UNBOUNDED_WIDTH, high, reached_high)
    bin_count = int(np.clip(round(_CELLS_PER_TILING ** (1 / states.size)), _MIN_BINS, _MAX_BINS))
    method = Sarsa(Tiles(low, high, tilings=_TILING_COUNT, bins=bin_count), discount=_DISCOUNT, lam=_LAMBDA)
    return method, warmup_count


def get_default_step_count(env: GymnasiumEnvironment) -> int:
    """Return the number of steps that `train` takes by default."""
    actions = Environment(env).spaces.action
    return _DISCRETE_ACTION_STEPS if actions and actions.cardinality else _REAL_ACTION_STEPS


def train(env: GymnasiumEnvironment, steps: int | None = None, *, rng: Seed = None) -> PolicyResult:
    """Learn a policy with a method that suits the environment's spaces.

    That is tabular Q-learning for discrete observations, Sarsa(0.8) on 16 tilings for real-valued ones, and
    neural ADHDP for real-valued actions.

    Args:
        env: A Gymnasium `Env` or `VectorEnv`.
        steps: The number of transitions. By default 300,000, or 50,000 for real-valued actions.
        rng: A seed or a NumPy generator.

    Returns:
        A `ValueResult`, or for real-valued actions an `ActorResult`.
    """
    source = Environment(env)
    generator = make_generator(rng)
    step_count = get_default_step_count(env) if steps is None else check_integer("steps", steps)
    method, warmup_count = _choose_method(source, step_count, generator)
    return fit(method, source, max(step_count - warmup_count, 1), rng=generator)


def _choose_action(
    result: PolicyResult, source: Environment, observation: ArrayLike, mask: ArrayLike | None
) -> Action:
    if isinstance(result, ValueResult):
        return result.policy(observation, mask)  # type: ignore[return-value]
    return source.convert_action(np.asarray(result.policy(flatten_observation(observation))))


def returns(
    result: PolicyResult, env: GymnasiumEnvironment, episodes: int = 100, *, rng: Seed = None
) -> FloatArray:
    """Run `result.policy` in new episodes, each truncated at 10,000 steps.

    Args:
        result: The result of one run.
        env: A Gymnasium `Env`.
        episodes: The number of episodes.
        rng: A seed or a NumPy generator.

    Returns:
        The total reward of each episode.
    """
    source = Environment(env)
    if source.is_vector:
        raise InputError("returns needs one environment, but env is a VectorEnv; use gymnasium.make")
    totals = np.zeros(check_integer("episodes", episodes))
    seed = int(make_generator(rng).integers(2**32))
    for episode in range(len(totals)):
        observation, info = source.env.reset(seed=None if episode else seed)
        for _ in range(_MAX_EPISODE_STEPS):
            action = _choose_action(result, source, observation, info.get(MASK_KEY))
            observation, reward, terminated, truncated, info = source.env.step(action)
            totals[episode] += reward
            if terminated or truncated:
                break
    return totals
