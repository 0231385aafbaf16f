"""What `costtogo train` reaches on ten seeds: python -m benchmarks.training"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import gymnasium
import numpy as np

import costtogo as ctg

STEP_COUNTS = {
    "CartPole-v1": 3e5,
    "MountainCar-v0": 5e5,
    "Acrobot-v1": 3e5,
    "FrozenLake-v1": 2e6,
    "Taxi-v4": 2e6,
}


def compute_mean_return(name: str, seed: int) -> float:
    """Exact under the time limit for finitely many states; else over 50 fresh episodes."""
    env = gymnasium.make(name)
    result = ctg.train(env, int(STEP_COUNTS[name]), rng=[seed, 0])
    if not result.basis.state_count:
        return ctg.returns(result, env, 50, rng=[seed, 1]).mean()
    mdp = ctg.FiniteMDP.from_gymnasium(env)
    value = np.zeros(mdp.states)
    greedy_pairs = (np.arange(mdp.states), result.q.argmin(axis=1))
    for _ in range(mdp.limit):
        value = (mdp.cost + (mdp.continuing @ value).reshape(mdp.cost.shape))[greedy_pairs]
    return -mdp.start @ value


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        for name in STEP_COUNTS:
            print(
                name,
                np.sort(list(pool.map(partial(compute_mean_return, name), range(10)))).round(4),
                flush=True,
            )
