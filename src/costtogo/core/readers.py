"""The readers of simulators: compiled ones, and ones that Python steps."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from costtogo._compiler.dispatch import compile_for
from costtogo.core.protocols import Action, Learner, Source, StepCallback, TransitionReader
from costtogo.core.simulators import (
    CompiledSimulator,
    DiscreteActionSimulator,
    Observation,
    apply_action,
    get_observation,
    reset_episode,
)
from costtogo.core.state import RunState
from costtogo.errors import InputError

#: (next_state, cost, terminated, truncated)
type StepOutcome = tuple[ArrayLike, float, bool, bool]


@dataclass
class SimulatorReader(TransitionReader):
    """Lets the learner run a compiled simulator inside its own loop."""

    simulator: CompiledSimulator

    def feed_learner(self, learner: Learner, max_step_count: int) -> int:
        learner.run_simulator(self.simulator, max_step_count)
        return max_step_count


class CompiledSource(Source):
    """A source with a compiled simulator."""

    is_resumable = True

    @abstractmethod
    def make_simulator(self, seed: np.random.SeedSequence, state: RunState) -> CompiledSimulator:
        """Declare one run's state, and return the component that holds it."""

    def open_reader(self, seed: np.random.SeedSequence, state: RunState) -> TransitionReader:
        return SimulatorReader(self.make_simulator(seed, state))


class SteppedReader(TransitionReader):
    """Steps a simulator from Python. `reset()` returns the first state of an episode."""

    def __init__(self, reset: Callable[[], ArrayLike], step: Callable[[Action], StepOutcome]) -> None:
        self._reset = reset
        self._step = step
        self._on_step: StepCallback | None = None
        self._action: Action = 0
        self._has_episode_ended = True

    def feed_learner(self, learner: Learner, max_step_count: int) -> int:
        if self._on_step is None:
            self._on_step = learner.make_step_callback()
        # Local names, since attribute lookups are a measurable part of a step.
        on_step = self._on_step
        step = self._step
        action = self._action
        has_episode_ended = self._has_episode_ended
        for _ in range(max_step_count):
            if has_episode_ended:
                action = on_step(self._reset(), 0.0, False, False)
            next_state, cost, terminated, truncated = step(action)
            action = on_step(next_state, cost, terminated, truncated)
            has_episode_ended = terminated or truncated
        self._action = action
        self._has_episode_ended = has_episode_ended
        return max_step_count


def _reset_simulator(simulator: DiscreteActionSimulator) -> Observation:
    reset_episode(simulator)
    return get_observation(simulator)


def _step_simulator(simulator: DiscreteActionSimulator, action: int) -> tuple[Observation, float, bool, bool]:
    cost, terminated, truncated = apply_action(simulator, action)
    return get_observation(simulator), cost, terminated, truncated


def make_stepped_reader(simulator: CompiledSimulator) -> SteppedReader:
    """Step a compiled simulator from Python, for a learner whose own step is not compiled."""
    if not isinstance(simulator, DiscreteActionSimulator):
        raise InputError("this simulator has real-valued inputs; it suits HDP, DHP, ADHDP and ADDHP")
    compiled_reset = compile_for(_reset_simulator, simulator)
    compiled_step = compile_for(_step_simulator, simulator)

    def step(action: Action) -> StepOutcome:
        observation, cost, terminated, truncated = compiled_step(simulator, int(action))
        return np.array(observation), cost, terminated, truncated

    return SteppedReader(lambda: np.array(compiled_reset(simulator)), step)
