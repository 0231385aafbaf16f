"""Watkins' step 1/n is very slow. Zap has the 1/√n rate, with the covariance that `diagnose` predicts."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

import costtogo as ctg

mdp = ctg.problems.garnet(4, 2, rng=0)
steps = 100000
optimal_q = ctg.solve(mdp, 0.9).q
record = np.geomspace(100, steps, 10).round()
watkins = ctg.MatrixQ(discount=0.9, boost=1)
zap = ctg.ZapQ(discount=0.9, intervals=False)
figure, (curves_ax, histogram_ax) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for label, method in [("Watkins", watkins), ("Zap", zap)]:
    result = ctg.fit(method, mdp.simulator(), steps, runs=1000, rng=0, record=record)
    ctg.plots.learning_curve(result, optimal_q, curves_ax, label=label)
curves_ax.set(title="1,000 runs each", ylabel="error of Q")
_, edges, _ = histogram_ax.hist(
    steps**0.5 * (result.q[:, 0, 0] - optimal_q[0, 0]), 40, density=True, color="C1", alpha=0.6
)
histogram_ax.plot(
    edges, norm.pdf(edges, scale=ctg.diagnose(zap, mdp).covariance[0, 0] ** 0.5), "k", label="predicted"
)
histogram_ax.set(title="Zap's error in one entry", xlabel="√n · error")
histogram_ax.legend(frameon=False)
figure.savefig("watkins_and_zap.png", dpi=90)
