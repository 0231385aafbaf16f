"""What the neural critics reach with default settings on five seeds: python -m benchmarks.neural [SECTION...]

The section `race` needs sbx-rl; docs/performance.md says how to install it.
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import gymnasium
import numpy as np

import costtogo as ctg
from costtogo import neural
from costtogo._utils.types import Array
from costtogo.core.protocols import Source

type Policy = Callable[[Array], Array]
#: Takes a seed, and returns a source and the score of a policy on it.
type ProblemFactory = Callable[[int], tuple[Source, Callable[[Policy], float]]]

SEEDS = range(5)
CRITICS = (neural.HDP, neural.DHP, neural.ADHDP, neural.ADDHP)
PENDULUM_START_COUNT = 2000
PENDULUM_EPISODE_STEPS = 200
PLANT_START_COUNT = 50
PLANT_EPISODE_STEPS = 300
RACE_TARGET_COST = 170
RACE_STEP_INCREMENT = 1000


def compute_pendulum_cost(policy: Policy) -> float:
    """Return the mean cost of an episode in Gymnasium's environment, which can step all starts at once."""
    rng = np.random.default_rng(0)
    env = gymnasium.make("Pendulum-v1").unwrapped
    angles = rng.uniform(-np.pi, np.pi, PENDULUM_START_COUNT)
    env.state = np.array([angles, rng.uniform(-1, 1, PENDULUM_START_COUNT)])
    observations = env._get_obs()
    total_cost = 0.0
    for _ in range(PENDULUM_EPISODE_STEPS):
        observations, rewards, *_ = env.step(policy(observations.T).T)
        total_cost -= rewards.mean()
    return total_cost


def compute_cost_ratio(plant: ctg.Plant, optimal_value: Callable[[Array], float], policy: Policy) -> float:
    """Return the policy's cost from some of the plant's starts, divided by the optimal cost."""
    states = plant.starts[:: len(plant.starts) // PLANT_START_COUNT]
    optimal_cost = sum(map(optimal_value, states))
    total_cost = 0.0
    for _ in range(PLANT_EPISODE_STEPS):
        inputs = policy(states)
        total_cost += sum(map(plant.cost, states, inputs, strict=True))
        states = np.array(list(map(plant.step, states, inputs, strict=True)))
    return total_cost / optimal_cost


def make_linear_problem(seed: int) -> tuple[Source, Callable[[Policy], float]]:
    """Make plants of 2 to 6 states, with spectral radii from 1.5 down to 0.9."""
    rng = np.random.default_rng(seed)
    state_count = 2 + seed
    input_count = 1 + seed // 2
    A = rng.normal(size=(state_count, state_count))
    B = rng.normal(size=(state_count, input_count))
    A *= (1.5 - 0.15 * seed) / abs(np.linalg.eigvals(A)).max()
    source = ctg.LinearQuadratic(A, B, 1, 1).simulator()
    _, P, _ = ctg.dlqr(A, B, 1, 1)
    return source, partial(compute_cost_ratio, source.as_plant(), lambda x: x @ P @ x)


def make_constructed_problem(seed: int) -> tuple[Source, Callable[[Policy], float]]:
    """With x⁺ = drift(x) + (0, u), the cost is constructed so that V = 10|x|² is the optimal value."""

    def compute_drift(x: Array) -> Array:
        xp = x.__array_namespace__()
        return xp.stack([0.6 * xp.sin(x[0]) + 0.5 * x[1], 1.2 * xp.sin(2 * x[0]) + x[1]])

    def compute_cost(x: Array, u: Array) -> Array:
        drift = compute_drift(x)
        return 10 * (x @ x - drift[0] ** 2 - drift[1] ** 2 / 21) + u @ u / 2

    starts = np.random.default_rng(0).uniform(-2, 2, (4000, 2))
    plant = ctg.Plant(
        lambda x, u: compute_drift(x) + np.array([0, 1]) * u, compute_cost, starts, exploration=2, limit=20
    )
    return plant, partial(compute_cost_ratio, plant, lambda x: 10 * x @ x)


def make_pendulum_problem(seed: int) -> tuple[Source, Callable[[Policy], float]]:
    return ctg.problems.pendulum(), compute_pendulum_cost


def measure_quality(name: str, make_problem: ProblemFactory, method_classes: tuple[type, ...]) -> None:
    for method_class in method_classes:
        scores = []
        durations = []
        for seed in SEEDS:
            source, compute_score = make_problem(seed)
            start_time = time.perf_counter()
            result = ctg.fit(method_class(), source, rng=seed)
            durations.append(time.perf_counter() - start_time)
            scores.append(compute_score(result.policy))
        print(name, method_class.__name__, np.round(scores, 4), f"at most {max(durations):.0f} s", flush=True)


def time_adhdp(step_count: int | None, seed: int) -> tuple[float, float]:
    """Return the seconds that a run in Gymnasium's pendulum takes, and the cost of its policy."""
    start_time = time.perf_counter()
    result = ctg.fit(neural.ADHDP(), gymnasium.make("Pendulum-v1"), step_count, rng=seed)
    seconds = time.perf_counter() - start_time
    return seconds, compute_pendulum_cost(result.policy)


def time_sac(seed: int) -> tuple[float, int]:
    """Return the seconds and the steps until soft actor-critic reaches the target cost."""
    import sbx

    model = sbx.SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, seed=seed)
    seconds = 0.0
    while (
        compute_pendulum_cost(lambda states: model.predict(states, deterministic=True)[0]) > RACE_TARGET_COST
    ):
        start_time = time.perf_counter()
        model.learn(RACE_STEP_INCREMENT, reset_num_timesteps=False)
        seconds += time.perf_counter() - start_time
    return seconds, model.num_timesteps


def compare_with_sac() -> None:
    """Time both methods until they reach the target cost. Scoring is not timed."""
    for seed in SEEDS:
        # Each attempt is a whole run, since the step size decays over the run.
        for step_count in range(2000, 20_001, RACE_STEP_INCREMENT):
            seconds, cost = time_adhdp(step_count, seed)
            if cost <= RACE_TARGET_COST:
                break
        default_seconds, default_cost = time_adhdp(None, seed)
        sac_seconds, sac_step_count = time_sac(seed)
        print(
            f"ADHDP {seconds:.1f} s ({step_count} steps), and by default {default_seconds:.1f} s for "
            f"{-default_cost:.1f}; SAC {sac_seconds:.1f} s ({sac_step_count} steps)",
            flush=True,
        )


SECTIONS = {
    "linear": partial(measure_quality, "linear", make_linear_problem, CRITICS),
    "constructed": partial(measure_quality, "constructed", make_constructed_problem, CRITICS),
    "pendulum": partial(
        measure_quality, "pendulum", make_pendulum_problem, (*CRITICS, neural.BackpropagatedUtility)
    ),
    "race": compare_with_sac,
}

if __name__ == "__main__":
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
