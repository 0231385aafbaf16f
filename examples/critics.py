"""The four critics converge on a stable plant. On an unstable one only least squares does."""

import warnings

import matplotlib.pyplot as plt
import numpy as np

import costtogo as ctg

figure, (stable_ax, unstable_ax) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")

A = [[0.8, 0.2], [0, 0.7]]
B = [[0], [1]]
plant = ctg.LinearQuadratic(A, B, 1, 1, noise=0.01).simulator()
steps = np.geomspace(100, 30000, 20).round()
for critic in (ctg.HDP, ctg.DHP, ctg.ADHDP, ctg.ADDHP):
    result = ctg.fit(critic(update="gradient"), plant, 30_000, runs=30, rng=0, record=steps)
    ctg.plots.learning_curve(result, ctg.dlqr(A, B, 1, 1)[0], stable_ax)
stable_ax.set(title="The gradient rule on a stable, noisy plant", ylabel="error of K")

rng = np.random.default_rng(0)
x, u = rng.normal(size=(2, 3000))
log = ctg.Transitions(x, x**2 + u**2, 2 * x + u, action=u)
steps = np.geomspace(10, 3000, 30).round()
optimal_P = ctg.dlqr(2, 1, 1, 1)[1].item()
for label, critic in [("gradient", ctg.ADHDP("gradient", step=0.1)), ("least squares", ctg.ADHDP())]:
    with warnings.catch_warnings(action="ignore"):  # the divergence is the point
        curve = ctg.fit(critic, log, runs=1, record=steps).curve
    unstable_ax.loglog(curve.steps[0], abs(curve.P.ravel()), ".-", label=label)
unstable_ax.axhline(optimal_P, color="0.4", linestyle=":", label="Riccati")
unstable_ax.set(title="ADHDP on x⁺ = 2x + u", xlabel="steps", ylabel="|P|")
unstable_ax.legend(frameon=False)
figure.savefig("critics.png")
