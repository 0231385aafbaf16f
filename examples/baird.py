"""Baird's example: off-policy TD diverges, as `diagnose` predicts, and TDC does not."""

import matplotlib.pyplot as plt
import numpy as np

import costtogo as ctg

mdp, discount, features, policy, behaviour = ctg.problems.baird()
source = mdp.simulator(behaviour)
settings = {"discount": discount, "policy": policy, "initial": [1] * 6 + [10, 1]}
figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for ax, method in zip(
    axes, [ctg.TD(features, step=0.01, **settings), ctg.TDC(features, step=0.005, **settings)], strict=True
):
    print(ctg.diagnose(method, source))
    curve = ctg.fit(method, source, 1000, rng=0, record=np.arange(0, 1001, 10)).curve
    ax.plot(curve.steps, curve.theta)
    ax.set(title=type(method).__name__, xlabel="steps", ylabel="the entries of θ")
figure.savefig("baird.png")
