"""Sample-by-sample methods through `fit`, sampling included, against rlax under jit, scan and vmap."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

os.environ["JAX_NUM_CPU_DEVICES"] = str(os.cpu_count())  # so that runs can be spread over all cores

import jax
import jax.numpy as jnp
import numpy as np
import rlax

import costtogo as ctg
from benchmarks.harness import Job

jax.config.update("jax_enable_x64", True)
DISCOUNT = 0.9
LAM = 0.8
BRANCHING = 5


class Sampler:
    """A Garnet problem for JAX. Uniform numbers are drawn in bulk, which is far faster than a key a step."""

    def __init__(self, state_count: int, action_count: int) -> None:
        self.mdp = ctg.problems.garnet(state_count, action_count, BRANCHING, rng=0)
        self.actions = action_count
        P = self.mdp.P
        entries = np.minimum(P.indptr[:-1, None] + np.arange(BRANCHING), P.indptr[1:, None] - 1)
        successors = P.indices[entries].astype(int)  # a short row repeats its last entry
        self.successors = jnp.array(successors)
        self.cost = jnp.array(self.mdp.cost.ravel())
        self.cumulative = jnp.array(P.data[entries].cumsum(axis=1)[:, :-1])

    def compile_runs(
        self, update: Callable[..., Any], initial: Any, step_count: int, run_count: int
    ) -> list[Callable[[], Any]]:
        def apply_transition(carry: Any, draw: Any) -> Any:
            state, parameters = carry
            action = jnp.floor(draw * self.actions).astype(int)
            pair = state * self.actions + action
            next_state = self.successors[pair, (draw * self.actions - action >= self.cumulative[pair]).sum()]
            return (next_state, update(parameters, state, action, self.cost[pair], next_state)), None

        def run_block(carry: Any, key: Any) -> Any:
            return jax.lax.scan(apply_transition, carry, jax.random.uniform(key, (1000,)))[0], None

        def run_once(key: Any) -> Any:
            return jax.lax.scan(run_block, (0, initial), jax.random.split(key, step_count // 1000))[0][1][0]

        keys = jax.random.split(jax.random.key(0), run_count)
        device_count = jax.device_count()
        if run_count == 1:
            return [partial(jax.jit(run_once), keys[0])]
        on_all_cores = partial(jax.pmap(jax.vmap(run_once)), keys.reshape(device_count, -1))
        return [partial(jax.jit(jax.vmap(run_once)), keys), on_all_cores]

    def make_job(
        self,
        name: str,
        method: Any,
        update: Any,
        initial: Any,
        step_count: int,
        run_count: int,
        to_values: Any = None,
    ) -> Job:
        simulator = self.mdp.simulator()
        size = initial[0].size
        to_values = to_values or (lambda theta: theta)

        def compute_answer(function: Callable[[], Any]) -> Any:
            return to_values(np.asarray(function()).reshape(-1, size).mean(axis=0))

        compiled = self.compile_runs(update, initial, step_count, run_count)
        labels = ["JAX"] if run_count == 1 else ["JAX vmap", "JAX pmap of vmap"]
        peers = {
            label: partial(compute_answer, function) for label, function in zip(labels, compiled, strict=True)
        }
        run_ours = partial(
            compute_answer, lambda: ctg.fit(method, simulator, step_count, run_count, rng=0).theta
        )
        label = f"{name}, {run_count} × {step_count:,} steps"
        return Job(label, run_ours, peers, 2 if run_count == 1 else 4, tolerance=0.1)


def make_random_features(state_count: int, d: int) -> Any:
    return np.c_[
        np.ones(state_count), np.random.default_rng(0).normal(size=(state_count, d - 1)) / np.sqrt(d)
    ]


def make_td_job(d: int, step_count: int, run_count: int) -> Job:
    features = make_random_features(1000, d)
    step = 0.002
    table = jnp.array(features)

    def update(parameters: Any, state: Any, action: Any, cost: Any, next_state: Any) -> Any:
        theta, trace = parameters
        trace = DISCOUNT * LAM * trace + table[state]
        return theta + step * rlax.td_learning(
            table[state] @ theta, cost, DISCOUNT, table[next_state] @ theta
        ) * trace, trace

    method = ctg.TD(features, discount=DISCOUNT, lam=LAM, step=step)
    return Sampler(1000, 1).make_job(
        f"TD(λ), d = {d}", method, update, (jnp.zeros(d),) * 2, step_count, run_count, features.dot
    )


def make_tdc_job(d: int, step_count: int, run_count: int) -> Job:
    features = make_random_features(1000, d)
    step = 0.01
    table = jnp.array(features)

    def update(parameters: Any, state: Any, action: Any, cost: Any, next_state: Any) -> Any:
        theta, omega = parameters
        features_now = table[state]
        next_features = table[next_state]
        td_error = cost + DISCOUNT * next_features @ theta - features_now @ theta
        predicted_error = features_now @ omega
        return theta + step * (
            td_error * features_now - DISCOUNT * predicted_error * next_features
        ), omega + 4 * step * (td_error - predicted_error) * features_now

    method = ctg.TDC(features, discount=DISCOUNT, step=step, ratio=4)
    return Sampler(1000, 1).make_job(
        f"TDC, d = {d}", method, update, (jnp.zeros(d),) * 2, step_count, run_count, features.dot
    )


def make_q_learning_job(state_count: int, action_count: int, step_count: int, run_count: int) -> Job:
    def update(parameters: Any, state: Any, action: Any, cost: Any, next_state: Any) -> Any:
        q = parameters[0]  # of rewards, as rlax expects
        return (
            q.at[state, action].add(0.1 * rlax.q_learning(q[state], action, -cost, DISCOUNT, q[next_state])),
        )

    method = ctg.QLearning(discount=DISCOUNT, step=0.1)
    initial = (jnp.zeros((state_count, action_count)),)
    return Sampler(state_count, action_count).make_job(
        f"Q-learning, {state_count} × {action_count}", method, update, initial, step_count, run_count, abs
    )


def make_gq_job(step_count: int, run_count: int) -> Job:
    def update(parameters: Any, state: Any, action: Any, cost: Any, next_state: Any) -> Any:
        q, omega = parameters
        best = parameters[0][next_state].argmin()
        td_error = cost + DISCOUNT * q[next_state, best] - q[state, action]
        predicted_error = omega[state, action]
        q = (
            q.at[state, action]
            .add(0.05 * td_error)
            .at[next_state, best]
            .add(-0.05 * DISCOUNT * predicted_error)
        )
        return q, omega.at[state, action].add(0.5 * (td_error - predicted_error))

    return Sampler(20, 3).make_job(
        "GQ, 20 × 3",
        ctg.GQ(discount=DISCOUNT, step=0.05),
        update,
        (jnp.zeros((20, 3)),) * 2,
        step_count,
        run_count,
    )


def make_zap_job(step_count: int, run_count: int) -> Job:
    def update(parameters: Any, state: Any, action: Any, cost: Any, next_state: Any) -> Any:
        q, inverse, n = parameters
        pair = 3 * state + action
        best = 3 * next_state + q.reshape(-1, 3)[next_state].argmin()
        fraction = (n + 2) ** (-0.85)
        column = inverse[:, pair]
        row = inverse[pair] - DISCOUNT * inverse[best]
        inverse = (inverse - jnp.outer(column, row) * fraction / (1 - fraction + fraction * row[pair])) / (
            1 - fraction
        )
        return q + inverse[:, pair] * (cost + DISCOUNT * q[best] - q[pair]) / (n + 2), inverse, n + 1

    return Sampler(6, 3).make_job(
        "Zap Q, 6 × 3",
        ctg.ZapQ(discount=DISCOUNT),
        update,
        (jnp.zeros(18), jnp.eye(18), 0.0),
        step_count,
        run_count,
    )


def make_hiive_job() -> Job:
    from hiive.mdptoolbox.mdp import QLearning

    mdp = ctg.problems.garnet(10, 3, rng=0)
    P = mdp.P.toarray().reshape(10, 3, 10).swapaxes(0, 1)

    def run_peer() -> Any:
        peer = QLearning(P, -mdp.cost, 0.5, alpha=0.05, alpha_decay=1, epsilon_decay=1, n_iter=20_000)
        peer.run()
        return -peer.Q

    def run_ours() -> Any:
        return ctg.fit(ctg.QLearning(discount=0.5, step=0.05), mdp.simulator(), 2_000_000, rng=0).q

    return Job("Q-learning, 10 × 3, 2M steps", run_ours, {"mdptoolbox-hiive": run_peer}, 1000, 0.1, 0.01)


def make_jobs(is_quick: bool) -> Iterator[Job]:
    for step_count, run_count in (
        [(300_000, 1), (20_000, 200)] if is_quick else [(1_000_000, 1), (50_000, 200)]
    ):
        for d in (8, 64) if is_quick else (8, 37, 64, 512):
            yield make_td_job(d, step_count // (1 + 4 * (d > 100 and run_count > 1)), run_count)
        yield make_tdc_job(64, step_count, run_count)
        yield make_q_learning_job(100, 4, step_count, run_count)
        if not is_quick:
            yield make_q_learning_job(30, 37, step_count, run_count)
        yield make_gq_job(step_count, run_count)
        yield make_zap_job(step_count // 5, run_count)
    yield make_hiive_job()
