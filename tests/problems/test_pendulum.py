import gymnasium
import numpy as np

import costtogo as ctg


def test_the_pendulum_has_the_dynamics_and_the_cost_of_gymnasiums():
    env = gymnasium.make("Pendulum-v1").unwrapped
    plant = ctg.problems.pendulum()
    for angle, velocity, torque in np.random.default_rng(0).uniform([-7, -8, -2], [7, 8, 2], (200, 3)):
        env.state = np.array([angle, velocity])
        x = np.array([np.cos(angle), np.sin(angle), velocity])
        u = np.array([torque])
        next_state, reward, *_ = env.step(u)
        np.testing.assert_allclose([*plant.step(x, u), plant.cost(x, u)], [*next_state, -reward], atol=1e-6)
