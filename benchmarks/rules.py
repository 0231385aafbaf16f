"""The other sample-by-sample methods, on one run, against the same rule in JAX."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import costtogo as ctg
from benchmarks.harness import Job
from benchmarks.streaming import DISCOUNT, LAM, Sampler, jnp, make_random_features

STEP = 0.002
TRACE_DECAY = DISCOUNT * LAM

# Each takes its state, the current and the next features, and the TD error.


def update_true_online(
    theta: Any, trace: Any, old_value: Any, features_now: Any, next_features: Any, td_error: Any
) -> Any:
    trace = TRACE_DECAY * trace + STEP * (1 - TRACE_DECAY * trace @ features_now) * features_now
    value_change = features_now @ theta - old_value
    return (
        theta + (td_error + value_change) * trace - STEP * value_change * features_now,
        trace,
        next_features @ theta,
    )


def update_emphatic(
    theta: Any, trace: Any, follow_on: Any, features_now: Any, next_features: Any, td_error: Any
) -> Any:
    follow_on = 1 + DISCOUNT * follow_on
    trace = TRACE_DECAY * trace + (LAM + (1 - LAM) * follow_on) * features_now
    return theta + STEP * td_error * trace, trace, follow_on


def update_gtd2(theta: Any, omega: Any, features_now: Any, next_features: Any, td_error: Any) -> Any:
    predicted_error = omega @ features_now
    return theta + 10 * STEP * predicted_error * (
        features_now - DISCOUNT * next_features
    ), omega + 20 * STEP * (td_error - predicted_error) * features_now


def update_tdrc(theta: Any, omega: Any, features_now: Any, next_features: Any, td_error: Any) -> Any:
    predicted_error = omega @ features_now
    return theta + STEP * (
        td_error * features_now - DISCOUNT * predicted_error * next_features
    ), omega + STEP * ((td_error - predicted_error) * features_now - omega)


def update_mstd(theta: Any, features_now: Any, next_features: Any, td_error: Any) -> Any:
    return (theta + STEP * td_error * (features_now - DISCOUNT * next_features),)


def update_recursive_lstd(
    theta: Any, inverse: Any, features_now: Any, next_features: Any, td_error: Any
) -> Any:
    column = inverse @ features_now
    row = (features_now - DISCOUNT * next_features) @ inverse
    gain = column / (1 + row @ features_now)
    return theta + gain * td_error, inverse - jnp.outer(gain, row)


def update_lspe(
    theta: Any, inverse: Any, A: Any, b: Any, features_now: Any, next_features: Any, td_error: Any
) -> Any:
    difference = features_now - DISCOUNT * next_features
    column = inverse @ features_now
    inverse = inverse - jnp.outer(column, column) / (1 + column @ features_now)
    A = A + jnp.outer(features_now, difference)
    b = b + (td_error + difference @ theta) * features_now
    return theta + inverse @ (b - A @ theta), inverse, A, b


def make_prediction_jobs(d: int, step_count: int) -> Iterator[Job]:
    features = make_random_features(1000, d)
    sampler = Sampler(1000, 1)
    table = jnp.array(features)
    zero = jnp.zeros(d)
    eye = jnp.eye(d)
    settings = {"discount": DISCOUNT, "step": STEP}
    for method, rule, initial, step_divisor in [
        (ctg.TrueOnlineTD(features, lam=LAM, **settings), update_true_online, (zero, zero, 0.0), 1),
        (ctg.EmphaticTD(features, lam=LAM, **settings), update_emphatic, (zero, zero, 0.0), 1),
        (ctg.GTD2(features, discount=DISCOUNT, step=10 * STEP), update_gtd2, (zero, zero), 1),
        (ctg.TDRC(features, **settings), update_tdrc, (zero, zero), 1),
        (ctg.MSTD(features, **settings), update_mstd, (zero,), 1),
        (ctg.RecursiveLSTD(features, discount=DISCOUNT), update_recursive_lstd, (zero, eye), 5),
        (ctg.LSPE(features, discount=DISCOUNT), update_lspe, (zero, eye, 0 * eye, zero), 5),
    ]:

        def update(
            parameters: Any, state: Any, action: Any, cost: Any, next_state: Any, rule: Any = rule
        ) -> Any:
            features_now = table[state]
            next_features = table[next_state]
            return rule(
                *parameters,
                features_now,
                next_features,
                cost + (DISCOUNT * next_features - features_now) @ parameters[0],
            )

        yield sampler.make_job(
            f"{type(method).__name__}, d = {d}",
            method,
            update,
            initial,
            step_count // step_divisor,
            1,
            features.dot,
        )


def make_tabular_jobs(state_count: int, step_count: int) -> Iterator[Job]:
    def update_td(parameters: Any, state: Any, action: Any, cost: Any, next_state: Any) -> Any:
        (v,) = parameters
        return (v.at[state].add(0.05 * (cost + DISCOUNT * v[next_state] - v[state])),)

    def update_expected(parameters: Any, state: Any, action: Any, cost: Any, next_state: Any) -> Any:
        (q,) = parameters
        return (q.at[state, action].add(0.05 * (cost + DISCOUNT * q[next_state].mean() - q[state, action])),)

    def update_watkins(parameters: Any, state: Any, action: Any, cost: Any, next_state: Any) -> Any:
        q = parameters[0]
        visits = parameters[1].at[state, action].add(1)
        td_error = cost + DISCOUNT * q[next_state].min() - q[state, action]
        return q.at[state, action].add(td_error * 20 / (19 + visits[state, action])), visits

    q = jnp.zeros((state_count, 3))
    settings = {"discount": DISCOUNT, "step": 0.05}
    for method, update, initial in [
        (ctg.TD(**settings), update_td, (jnp.zeros(state_count),)),
        (ctg.QEvaluation(np.full((state_count, 3), 1 / 3), **settings), update_expected, (q,)),
        (ctg.MatrixQ(discount=DISCOUNT), update_watkins, (q, q)),
    ]:
        name = f"tabular {type(method).__name__}, {state_count:,} states"
        yield Sampler(state_count, 3).make_job(name, method, update, initial, step_count, 1, np.mean)


def make_jobs(is_quick: bool) -> Iterator[Job]:
    yield from make_prediction_jobs(21, 100_000 if is_quick else 500_000)
    yield from make_tabular_jobs(1000 if is_quick else 100_000, 300_000 if is_quick else 2_000_000)
