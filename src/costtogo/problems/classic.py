"""Ports of Gymnasium's mountain car, cart-pole and pendulum. Costs are the negatives of its rewards."""

import math
from typing import NamedTuple

import numpy as np

from costtogo._compiler.random import RngState, draw_uniform
from costtogo._utils.arguments import check_integer
from costtogo._utils.types import FloatArray, IntArray
from costtogo.core.readers import CompiledSource
from costtogo.core.spaces import Space, Spaces
from costtogo.core.state import RunState
from costtogo.core.value_function import PolicyLike
from costtogo.models.plant import Plant

# The constants of MountainCar-v0.
_MIN_POSITION = -1.2
_MAX_POSITION = 0.6
_GOAL_POSITION = 0.5
_MAX_SPEED = 0.07
_ENGINE_ACCELERATION = 0.001
_HILL_ACCELERATION = 0.0025

# The constants of CartPole-v1.
_GRAVITY = 9.8
_POLE_MASS = 0.1
_TOTAL_MASS = 1.1
_POLE_HALF_LENGTH = 0.5
_CART_FORCE = 10.0
_CART_TIME_STEP = 0.02
_MAX_CART_POSITION = 2.4
_MAX_POLE_ANGLE = math.radians(12.0)

# The constants of Pendulum-v1.
_PENDULUM_TIME_STEP = 0.05
_MAX_ANGULAR_VELOCITY = 8
_MAX_TORQUE = 2


class MountainCarSimulator(NamedTuple):
    max_episode_steps: int
    state: FloatArray
    episode_step_count: IntArray
    rng_state: RngState

    def get_observation(self) -> tuple[float, ...]:
        return self.state[0], self.state[1]

    def reset_episode(self) -> None:
        self.state[0] = -0.6 + 0.2 * draw_uniform(self.rng_state)
        self.state[1] = 0.0
        self.episode_step_count[0] = 0

    def apply_action(self, action: int) -> tuple[float, bool, bool]:
        velocity = (
            self.state[1]
            + (action - 1) * _ENGINE_ACCELERATION
            - _HILL_ACCELERATION * math.cos(3 * self.state[0])
        )
        velocity = min(max(velocity, -_MAX_SPEED), _MAX_SPEED)
        position = min(max(self.state[0] + velocity, _MIN_POSITION), _MAX_POSITION)
        self.state[0] = position
        self.state[1] = 0.0 if position == _MIN_POSITION and velocity < 0 else velocity
        self.episode_step_count[0] += 1
        terminated = position >= _GOAL_POSITION and velocity >= 0
        return 1.0, terminated, self.episode_step_count[0] == self.max_episode_steps


class CartPoleSimulator(NamedTuple):
    max_episode_steps: int
    state: FloatArray
    episode_step_count: IntArray
    rng_state: RngState

    def get_observation(self) -> tuple[float, ...]:
        return self.state[0], self.state[1], self.state[2], self.state[3]

    def reset_episode(self) -> None:
        for index in range(4):
            self.state[index] = 0.1 * draw_uniform(self.rng_state) - 0.05
        self.episode_step_count[0] = 0

    def apply_action(self, action: int) -> tuple[float, bool, bool]:
        x = self.state
        cosine = math.cos(x[2])
        sine = math.sin(x[2])
        force = 2 * _CART_FORCE * action - _CART_FORCE
        pole_moment = _POLE_MASS * _POLE_HALF_LENGTH
        free_acceleration = (force + pole_moment * x[3] ** 2 * sine) / _TOTAL_MASS
        effective_length = _POLE_HALF_LENGTH * (4 / 3 - _POLE_MASS * cosine**2 / _TOTAL_MASS)
        angular_acceleration = (_GRAVITY * sine - cosine * free_acceleration) / effective_length
        acceleration = free_acceleration - pole_moment * angular_acceleration * cosine / _TOTAL_MASS
        x[0] += _CART_TIME_STEP * x[1]
        x[1] += _CART_TIME_STEP * acceleration
        x[2] += _CART_TIME_STEP * x[3]
        x[3] += _CART_TIME_STEP * angular_acceleration
        self.episode_step_count[0] += 1
        terminated = abs(x[0]) > _MAX_CART_POSITION or abs(x[2]) > _MAX_POLE_ANGLE
        return -1.0, terminated, self.episode_step_count[0] == self.max_episode_steps


class ClassicSimulator(CompiledSource):
    """What `mountain_car` and `cart_pole` return."""

    def __init__(
        self,
        simulator_class: type[MountainCarSimulator | CartPoleSimulator],
        low: FloatArray,
        high: FloatArray,
        action_count: int,
        policy: PolicyLike,
        limit: int,
    ) -> None:
        self._simulator_class = simulator_class
        self.limit = check_integer("limit", limit)
        state_space = Space(size=len(low), low=low, high=high, example=(low + high) / 2)
        self.spaces = Spaces(state_space, Space.of_indices(action_count), policy=policy, is_interactive=True)

    def make_simulator(
        self, seed: np.random.SeedSequence, state: RunState
    ) -> MountainCarSimulator | CartPoleSimulator:
        return self._simulator_class(
            max_episode_steps=self.limit,
            state=state.declare_array("state", self.spaces.state.size),
            episode_step_count=state.declare_array("episode_step_count", 1, np.int64),
            rng_state=state.declare_rng(seed),
        )

    def get_identity(self) -> object:
        return self.spaces.state.low, self.spaces.state.high, self.spaces.policy, self.limit


def mountain_car(policy: PolicyLike = None, limit: int = 200) -> ClassicSimulator:
    """Make a compiled MountainCar-v0. A state is (position, velocity); the actions push left, not at all or right.

    Args:
        policy: The behaviour. By default the method chooses it.
        limit: The number of steps after which an episode is truncated.

    Returns:
        A source for `fit`.
    """
    low = np.array([_MIN_POSITION, -_MAX_SPEED])
    high = np.array([_MAX_POSITION, _MAX_SPEED])
    return ClassicSimulator(MountainCarSimulator, low, high, 3, policy, limit)


def cart_pole(policy: PolicyLike = None, limit: int = 500) -> ClassicSimulator:
    """Make a compiled CartPole-v1.

    A state is (position, velocity, angle, angular velocity); the actions push left or right.

    Args:
        policy: The behaviour. By default the method chooses it.
        limit: The number of steps after which an episode is truncated.

    Returns:
        A source for `fit`.
    """
    high = np.array([_MAX_CART_POSITION, 3.0, 0.21, 3.5])  # the states of an episode mostly stay within this
    return ClassicSimulator(CartPoleSimulator, -high, high, 2, policy, limit)


def _step_pendulum(x: FloatArray, u: FloatArray) -> FloatArray:
    xp = x.__array_namespace__()  # NumPy or JAX
    angle = xp.atan2(x[1], x[0])
    acceleration = 15 * xp.sin(angle) + 3 * u[0]
    velocity = xp.clip(
        x[2] + _PENDULUM_TIME_STEP * acceleration, -_MAX_ANGULAR_VELOCITY, _MAX_ANGULAR_VELOCITY
    )
    next_angle = angle + _PENDULUM_TIME_STEP * velocity
    return xp.stack([xp.cos(next_angle), xp.sin(next_angle), velocity])


def _compute_pendulum_cost(x: FloatArray, u: FloatArray) -> FloatArray:
    angle = x.__array_namespace__().atan2(x[1], x[0])
    return angle**2 + 0.1 * x[2] ** 2 + 0.001 * u[0] ** 2


def pendulum() -> Plant:
    """Make Pendulum-v1. A state is (cos, sin, velocity) of the angle from upright, and the input is a torque.

    Returns:
        A source for `fit`.
    """
    angle, velocity = np.meshgrid(np.linspace(-np.pi, np.pi, 256, endpoint=False), np.linspace(-1, 1, 33))
    starts = np.c_[np.cos(angle).ravel(), np.sin(angle).ravel(), velocity.ravel()]
    return Plant(_step_pendulum, _compute_pendulum_cost, starts, bounds=(-_MAX_TORQUE, _MAX_TORQUE))
