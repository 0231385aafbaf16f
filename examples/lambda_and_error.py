"""A larger λ has a better limit, but a larger variance."""

import matplotlib.pyplot as plt
import numpy as np

import costtogo as ctg

mdp = ctg.problems.random_walk().mdp
features = np.eye(3)[np.arange(21) // 7]
lams = np.linspace(0, 1, 11)  # three groups of states
limits = [ctg.project(mdp, features, discount=1, lam=lam) for lam in lams]
figure, ax = plt.subplots(figsize=(6, 4), layout="constrained")
for steps in (1000, 4000, 16_000):
    fits = [
        ctg.fit(ctg.LSTD(features, discount=1, lam=lam), mdp.simulator(), steps, 200, rng=0) for lam in lams
    ]
    ax.plot(lams, [np.median(limits[0].distance(fit.theta)) for fit in fits], ".-", label=f"{steps:,} steps")
ax.plot(lams, [limit.distance(limit.theta) for limit in limits], "k--", label="the limit")
ax.set(title="LSTD(λ) on the 19-state walk", xlabel="λ", ylabel="distance from the true value")
ax.legend(frameon=False)
figure.savefig("lambda_and_error.png")
