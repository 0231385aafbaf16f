"""Simulated decision processes with known values, and their logs as analysts export them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit

type State = dict[str, np.ndarray]
#: From states to the probability of action 1. NaN keeps the logged behaviour.
type Rule = Callable[[pl.DataFrame], np.ndarray]


class Outcome(NamedTuple):
    mean_reward: np.ndarray
    hazard: np.ndarray
    next_state: State


class Process(NamedTuple):
    """A process with the actions 0 and 1. State columns whose names start with _ are not logged."""

    start: Callable[[np.random.Generator, int], State]
    behaviour: Callable[[State], np.ndarray]
    step: Callable[[State, np.ndarray, np.random.Generator], Outcome]
    rule: Rule  #: a good policy
    reward_noise: float
    discount: float

    @property
    def state_columns(self) -> list[str]:
        return _make_frame(self.start(np.random.default_rng(0), 1)).columns


def _make_frame(state: State) -> pl.DataFrame:
    return pl.DataFrame({name: values for name, values in state.items() if not name.startswith("_")})


def simulate_log(process: Process, episode_count: int, month_count: int, seed: int) -> pl.DataFrame:
    """Return a panel, sorted by month, whose episodes start together and are censored after `month_count` months."""
    rng = np.random.default_rng(seed)
    state = process.start(rng, episode_count)
    ids = np.arange(episode_count)
    frames = []
    for month in range(month_count):
        probability = process.behaviour(state)
        action = (rng.random(len(ids)) < probability).astype(int)
        outcome = process.step(state, action, rng)
        has_ended = rng.random(len(ids)) < outcome.hazard
        columns = {
            "id": ids,
            "date": np.full(
                len(ids), (np.datetime64("2020-01") + np.timedelta64(month, "M")).astype("datetime64[D]")
            ),
            "action": action,
            "propensity": np.where(action, probability, 1 - probability),
            "reward": outcome.mean_reward + process.reward_noise * rng.normal(size=len(ids)),
            "ended": has_ended,
        }
        frames.append(_make_frame(state | columns))
        state = {name: values[~has_ended] for name, values in outcome.next_state.items()}
        ids = ids[~has_ended]
    return pl.concat(frames)


def compute_true_value(process: Process, rule: Rule | None = None, episode_count: int = 20_000) -> float:
    """Return the Monte Carlo value. All policies see the same random numbers, so differences are more precise."""
    rng = np.random.default_rng(0)
    state = process.start(rng, episode_count)
    weights = np.ones(episode_count)
    total = 0.0
    while weights.mean() > 1e-3:
        probability = process.behaviour(state)
        if rule:
            chosen = rule(_make_frame(state))
            probability = np.where(np.isnan(chosen), probability, chosen)
        outcome = process.step(state, (rng.random(episode_count) < probability).astype(int), rng)
        total += np.mean(weights * outcome.mean_reward)
        weights = weights * process.discount * (1 - outcome.hazard)
        state = outcome.next_state
    return float(total)


def _advance_autoregression(values: np.ndarray, correlation: float, rng: np.random.Generator) -> np.ndarray:
    return correlation * values + np.sqrt(1 - correlation**2) * rng.normal(size=len(values))


def make_accounts(noise_column_count: int = 1) -> Process:
    """Text, integer and real columns. A call costs 6, and retains accounts whose health is low."""

    def start(rng: np.random.Generator, count: int) -> State:
        state = {
            "tier": rng.choice(["bronze", "gold", "silver"], count),
            "branch": rng.integers(10, 18, count),
            "health": rng.normal(size=count),
        }
        return state | {f"other_{index}": rng.exponential(size=count) for index in range(noise_column_count)}

    def step(state: State, action: np.ndarray, rng: np.random.Generator) -> Outcome:
        health = state["health"]
        fee = 20 + 25 * (state["tier"] == "gold") + 10 * (state["tier"] == "silver")
        hazard = expit(
            -2.2 - health + 0.4 * (state["branch"] % 3 == 0) - 1.6 * action * expit(-4 * health - 1)
        )
        return Outcome(
            fee - 6.0 * action, hazard, state | {"health": _advance_autoregression(health, 0.8, rng)}
        )

    def choose_action(states: pl.DataFrame) -> np.ndarray:
        return 1.0 * (states["health"] < 0).to_numpy()

    return Process(start, lambda state: expit(state["health"] / 2 - 0.5), step, choose_action, 4, 0.92)


def make_interaction() -> Process:
    """The action helps where two columns have the same sign, and harms elsewhere."""

    def start(rng: np.random.Generator, count: int) -> State:
        return {
            "demand": rng.normal(size=count),
            "season": rng.uniform(-1, 1, count),
            "size": rng.normal(size=count),
        }

    def step(state: State, action: np.ndarray, rng: np.random.Generator) -> Outcome:
        effect = action * np.sign(state["demand"] * state["season"])
        next_state = state | {"demand": _advance_autoregression(state["demand"], 0.7, rng)}
        return Outcome(10 + state["size"] + 4 * effect, expit(-2 - 0.3 * effect), next_state)

    def choose_action(states: pl.DataFrame) -> np.ndarray:
        return 1.0 * (states["demand"] * states["season"] > 0).to_numpy()

    return Process(start, lambda state: expit(state["size"] / 2), step, choose_action, 3, 0.9)
