"""GQ descends a squared error, which squares the condition number: (1 - γ)⁻² against (1 - γ)⁻¹."""

import matplotlib.pyplot as plt
import numpy as np

import costtogo as ctg

mdp = ctg.problems.garnet(5, 2, rng=0)
horizons = np.geomspace(2, 1000, 10)
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
for method in (ctg.QLearning, ctg.GQ):
    conditions = [ctg.diagnose(method(discount=1 - 1 / horizon), mdp).condition for horizon in horizons]
    ax.loglog(horizons, conditions, ".-", label=method.__name__)
ax.set(xlabel="1 / (1 - γ)", ylabel="condition number of the mean dynamics")
ax.legend(frameon=False)
figure.savefig("gq_conditioning.png")
