"""Gymnasium environments as sources. Costs are the negatives of their rewards."""

from collections.abc import Iterator, Mapping
from typing import Any, Protocol, cast, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.extras import import_optional
from costtogo._utils.memory import check_memory
from costtogo.core.protocols import Action, Learner, Source, TransitionReader
from costtogo.core.readers import StepOutcome, SteppedReader
from costtogo.core.spaces import Spaces
from costtogo.core.state import RunState
from costtogo.errors import InputError
from costtogo.sources.gymnasium_spaces import (
    convert_action_space,
    convert_space,
    make_action_converter,
    make_state_converter,
)

MASK_KEY = "action_mask"

type Info = Mapping[str, Any]


@runtime_checkable
class GymnasiumEnvironment(Protocol):
    """An `Env` or a `VectorEnv`."""

    @property
    def observation_space(self) -> object: ...


class Environment(Source):
    """Several runs use the environment in turn, each from a reset with its own seed."""

    is_shareable = False

    def __init__(self, env: GymnasiumEnvironment) -> None:
        self.env = cast(Any, env)  # Gymnasium is optional, and its two classes have no common base
        self.is_vector = isinstance(env, import_optional("gymnasium.vector", "gym").VectorEnv)
        observation_space = (
            self.env.single_observation_space if self.is_vector else self.env.observation_space
        )
        self.action_space = self.env.single_action_space if self.is_vector else self.env.action_space
        states = convert_space(observation_space)
        actions = convert_action_space(self.action_space)
        self._to_state = make_state_converter(observation_space, states)
        self._to_env_action = make_action_converter(self.action_space, actions)
        self.spaces = Spaces(states, actions, is_interactive=True)
        if actions.cardinality and MASK_KEY in self.env.reset(seed=0)[1]:
            shape = (states.cardinality or 1, actions.cardinality)
            check_memory("the action masks", 2 * shape[0] * shape[1], "make the observation space a Box")
            allowed = np.ones(shape, bool) if states.cardinality else None
            self.spaces = Spaces(states, actions, allowed, is_interactive=True, action_mask=np.zeros(shape))

    def convert_action(self, action: Action) -> Action:
        """Convert a learner's action to the environment's."""
        return self._to_env_action(action) if self._to_env_action else action

    def process_observation(self, observation: ArrayLike, mask: ArrayLike | None) -> ArrayLike:
        """Convert an observation to a state, and publish its action mask in `spaces`."""
        state = self._to_state(observation) if self._to_state else observation
        action_mask = self.spaces.action_mask
        if action_mask is None:
            return state
        # A terminal state may allow no action.
        is_allowed = (
            np.asarray(mask, bool)
            if mask is not None and np.any(mask)
            else np.ones(action_mask.shape[1], bool)
        )
        if is_allowed.shape != action_mask.shape[1:]:
            raise InputError(
                f"info[{MASK_KEY!r}] has shape {is_allowed.shape}, expected {action_mask.shape[1:]}"
            )
        row = 0
        if self.spaces.allowed is not None:
            row = int(np.asarray(state))
            if not 0 <= row < len(action_mask):
                raise InputError(f"the observation {observation!r} is outside the observation space")
            self.spaces.allowed[row] = is_allowed
        action_mask[row] = np.where(is_allowed, 0, np.inf)
        return state

    def open_reader(self, seed: np.random.SeedSequence, state: RunState) -> TransitionReader:
        return self.open_seeded_reader(int(seed.generate_state(1)[0]))

    def open_seeded_reader(self, seed: int) -> TransitionReader:
        """Start a run whose first reset has this seed."""
        if self.is_vector:
            return _VectorReader(self, seed)
        seeds = iter([seed])
        step_env = self.env.step
        to_env_action = self._to_env_action
        is_state = self._to_state is None and self.spaces.action_mask is None

        def reset() -> ArrayLike:
            observation, info = self.env.reset(seed=next(seeds, None))
            return self.process_observation(observation, info.get(MASK_KEY))

        def step(action: Action) -> StepOutcome:
            observation, reward, terminated, truncated, info = step_env(
                to_env_action(action) if to_env_action else action
            )
            state = observation if is_state else self.process_observation(observation, info.get(MASK_KEY))
            return state, -reward, terminated, truncated

        return SteppedReader(reset, step)


class _VectorReader(TransitionReader):
    """Gives the learner one trajectory for each environment. A step that only resets is not a transition."""

    def __init__(self, source: Environment, seed: int) -> None:
        self._source = source
        self._seed = seed
        self._vector = import_optional("gymnasium.vector", "gym")
        self._transitions: Iterator[None] | None = None

    def feed_learner(self, learner: Learner, max_step_count: int) -> int:
        if self._transitions is None:
            self._transitions = self._generate_transitions(learner)
        for _ in range(max_step_count):
            next(self._transitions)
        return max_step_count

    def _split_batch(self, batch: object) -> list[ArrayLike]:
        return list(self._vector.utils.iterate(self._source.env.observation_space, batch))

    def _read_state(self, observations: list[ArrayLike], info: Info, index: int) -> ArrayLike:
        mask = info[MASK_KEY][index] if MASK_KEY in info else None
        return self._source.process_observation(observations[index], mask)

    def _generate_transitions(self, learner: Learner) -> Iterator[None]:
        """Yield after each transition."""
        env = self._source.env
        modes = self._vector.AutoresetMode
        mode = modes(getattr(env, "autoreset_mode", env.metadata.get("autoreset_mode", modes.NEXT_STEP)))
        callbacks = [learner.make_step_callback() for _ in range(env.num_envs)]
        actions: list[Action] = [0] * env.num_envs
        batch, info = env.reset(seed=self._seed)
        observations = self._split_batch(batch)
        is_starting = np.ones(env.num_envs, bool)
        is_resetting = np.zeros(env.num_envs, bool)  # in the coming step
        while True:
            for index in np.flatnonzero(is_starting).tolist():
                actions[index] = callbacks[index](
                    self._read_state(observations, info, index), 0.0, False, False
                )
            batch, rewards, terminated, truncated, info = env.step(
                np.array(list(map(self._source.convert_action, actions)))
            )
            observations = self._split_batch(batch)
            has_ended = terminated | truncated
            for index in np.flatnonzero(~is_resetting).tolist():
                if has_ended[index] and mode is modes.SAME_STEP:
                    state = self._read_state(info["final_obs"], info["final_info"], index)
                else:
                    state = self._read_state(observations, info, index)
                action = callbacks[index](state, -rewards[index], terminated[index], truncated[index])
                if not has_ended[index]:
                    actions[index] = action
                yield
            if mode is modes.NEXT_STEP:
                is_starting = is_resetting
                is_resetting = has_ended
            else:
                is_starting = has_ended
            if mode is modes.DISABLED and has_ended.any():
                batch, info = env.reset(options={"reset_mask": has_ended.copy()})
                observations = self._split_batch(batch)
