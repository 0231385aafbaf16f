"""Neural HDP swings a pendulum up. It needs costtogo[neural]."""

import matplotlib.pyplot as plt
import numpy as np

import costtogo as ctg

STEP_COUNT = 120
SAMPLE_TIME = 0.05  # seconds
START_ANGLE = 3.1  # from upright, so the pendulum hangs almost straight down

plant = ctg.problems.pendulum()
result = ctg.fit(ctg.neural.HDP(updates=6000), plant, rng=0)

trajectory = [np.array([np.cos(START_ANGLE), np.sin(START_ANGLE), 0])]
for _ in range(STEP_COUNT):
    state = trajectory[-1]
    trajectory.append(plant.step(state, result.policy(state)))
cosine, sine, velocity = np.transpose(trajectory)

grid_angles, grid_velocities = np.meshgrid(np.linspace(-np.pi, np.pi, 150), np.linspace(-8, 8, 150))
values = result.value_at(np.stack([np.cos(grid_angles), np.sin(grid_angles), grid_velocities], axis=-1))

figure, (value_axes, time_axes) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
mesh = value_axes.pcolormesh(grid_angles, grid_velocities, values, vmax=np.quantile(values, 0.97))
figure.colorbar(mesh, label="cost-to-go")
value_axes.plot(np.arctan2(sine, cosine), velocity, "w.", markersize=4)
value_axes.set(title="The critic, and one swing-up", xlabel="angle from upright", ylabel="angular velocity")
times = SAMPLE_TIME * np.arange(len(trajectory))
time_axes.plot(times, np.c_[cosine, result.policy(trajectory)], label=["height", "torque"])
time_axes.set(xlabel="seconds")
time_axes.legend(frameon=False)
figure.savefig("pendulum.png")
