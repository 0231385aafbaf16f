"""A Gymnasium environment whose Q-function is known."""

import gymnasium
import numpy as np
from gymnasium import spaces

#: [cell, action] at discount 0.9, by hand: moving costs 1 from cell 1 and 1.9 from cell 0; staying adds a step.
OPTIMAL_Q = [[2.71, 1.9], [1.9, 1]]
STAY = 5
MOVE = 6

#: Each observation space, with the observation of a cell.
OBSERVATIONS = {
    "discrete": (spaces.Discrete(3, start=-1), lambda cell: cell - 1),
    "tuple": (
        spaces.Tuple([spaces.Discrete(2, start=4), spaces.Discrete(2)]),
        lambda cell: (4 + cell % 2, cell // 2),
    ),
    "dict": (
        spaces.Dict(low=spaces.Discrete(2), high=spaces.Discrete(3)),
        lambda cell: {"low": cell % 2, "high": cell // 2},
    ),
    "multi": (spaces.MultiDiscrete([2, 2]), lambda cell: np.array([cell % 2, cell // 2])),
    "box": (spaces.Box(0, 1, (3, 1)), lambda cell: np.eye(3, dtype=np.float32)[:, [cell]]),
    "mixed": (
        spaces.Dict(start=spaces.Discrete(2), others=spaces.Box(0, 1, (2,))),
        lambda cell: {"start": int(cell == 0), "others": np.float32([cell == 1, cell == 2])},
    ),
}


class Corridor(gymnasium.Env):
    """Each step costs 1. The third cell terminates the episode, and the third step truncates it."""

    action_space = spaces.Discrete(2, start=STAY)

    def __init__(self, observation_type="discrete"):
        self.observation_space, self.observe_cell = OBSERVATIONS[observation_type]
        self.step_count = 0

    def get_info(self):
        return {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        self.episode_step_count = 0
        return self.observe_cell(0), self.get_info()

    def step(self, action):
        assert action in self.action_space
        self.cell += int(action) - STAY
        self.episode_step_count += 1
        self.step_count += 1
        return (
            self.observe_cell(self.cell),
            -1.0,
            self.cell == 2,
            self.episode_step_count == 3,
            self.get_info(),
        )


class BlockedCorridor(Corridor):
    """Cell 1 does not allow moving on, so the values of the allowed actions are all 1 / (1 - discount)."""

    def get_info(self):
        return {"action_mask": np.array([1, self.cell != 1], np.int8)}

    def step(self, action):
        assert self.get_info()["action_mask"][action - STAY]
        return super().step(action)
