"""Where transitions are random, the mean-square temporal difference has the wrong minimum."""

import matplotlib.pyplot as plt
import numpy as np

import costtogo as ctg

mdp, discount, features, *_ = ctg.problems.msbe_versus_mstd()
exact = ctg.project(mdp, features, discount=discount)
thetas = np.linspace(1, 8, 100)[:, None]
figure, (loss_ax, runs_ax) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for method, loss, minimizer in [
    (ctg.MSBE(features, auxiliary="counts", discount=discount), exact.msbe, exact.msbe_theta),
    (ctg.MSTD(features, discount=discount), exact.mstd, exact.mstd_theta),
]:
    (line,) = loss_ax.plot(thetas, loss(thetas), label=type(method).__name__)
    loss_ax.plot(minimizer, loss(minimizer), "o", color=line.get_color())
    curve = ctg.fit(
        method, mdp.simulator(), 10**5, 10, rng=0, record=np.geomspace(1, 10**5, 50).round()
    ).curve
    runs_ax.semilogx(curve.steps.T, curve.theta[..., 0].T, color=line.get_color(), alpha=0.4)
loss_ax.set(title="The two losses; the true value is θ = 5", xlabel="θ")
loss_ax.legend(frameon=False)
runs_ax.set(title="Ten runs of descent on each", xlabel="steps", ylabel="θ")
figure.savefig("msbe_and_mstd.png")
