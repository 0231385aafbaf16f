"""Small decision logs whose values are known in closed form, and a direct solution of a log's counts."""

import numpy as np
import polars as pl

COLUMNS = {"reward": "reward", "action": "action", "episode": "id", "terminal": "ended"}


def simulate_panel(episode_count, month_count, hazards, seed=0, offer_cost=0.0):
    """Customers pay 30 a month and leave with their own hazard, which the log does not show. An offer does nothing."""
    rng = np.random.default_rng(seed)
    lifetimes = rng.geometric(np.resize(hazards, episode_count))
    lengths = np.minimum(lifetimes, month_count)
    ids = np.arange(episode_count).repeat(lengths)
    months = np.arange(len(ids)) - (lengths.cumsum() - lengths)[ids]
    actions = rng.integers(2, size=len(ids))
    return pl.DataFrame(
        {
            "id": ids,
            "date": (np.datetime64("2020-01") + months.astype("timedelta64[M]")).astype("datetime64[D]"),
            "plan": rng.choice(["basic", "pro"], episode_count)[ids],
            "action": actions,
            "reward": 30 - offer_cost * actions,
            "ended": months + 1 == lifetimes[ids],
        }
    )


def compute_panel_value(hazards, discount, horizon=np.inf):
    """The mean over the hazards of a geometric series."""
    ratios = discount * (1 - np.array(hazards))
    return np.mean(30 * (1 - ratios**horizon) / (1 - ratios))


def make_random_log(row_count, episode_count, seed=0):
    """Independent states, actions and rewards. Half of the episodes terminate. The rows are sorted by episode."""
    rng = np.random.default_rng(seed)
    ids = np.sort(rng.integers(episode_count, size=row_count))
    frame = pl.DataFrame(
        {
            "id": ids,
            "state": rng.integers(4, size=row_count),
            "action": rng.integers(2, size=row_count),
            "reward": rng.normal(size=row_count),
            "ended": (np.diff(ids, append=-1) != 0) & (ids % 2 == 0),
        }
    )
    return frame.with_columns(t=pl.int_range(pl.len()).over("id"))


def solve_counts(frame, discount):
    """The values of the counted chain, whose survival comes from all rows and whose successors from linked ones."""
    rows = frame.with_columns(next_state=pl.col("state").shift(-1).over("id"))
    linked = rows.drop_nulls("next_state")
    state_count = frame["state"].max() + 1
    successors = np.zeros((state_count, state_count))
    np.add.at(successors, (linked["state"], linked["next_state"]), 1)
    visits = np.bincount(frame["state"])
    survival = np.bincount(frame["state"], ~frame["ended"]) / visits
    chain = survival[:, None] * successors / successors.sum(axis=1, keepdims=True).clip(1)
    return np.linalg.solve(
        np.eye(state_count) - discount * chain, np.bincount(frame["state"], frame["reward"]) / visits
    )


def sample_mdp_log(mdp, row_count, seed=0):
    """Uniform actions on a `FiniteMDP`, in complete episodes."""
    rows = mdp.simulator().sample(row_count, rng=seed)
    rows = rows[: np.flatnonzero(rows.terminated)[-1] + 1]
    ids = np.append(0, rows.terminated[:-1].cumsum())
    return pl.DataFrame(
        {
            "id": ids,
            "state": rows.state,
            "action": rows.action,
            "reward": -rows.cost,
            "ended": rows.terminated,
        }
    )
