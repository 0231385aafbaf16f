import gymnasium
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import costtogo as ctg
from costtogo import neural
from tests.neural.helpers import MDP, fit_with_interruptions, make_real_log

BLOCK_ROWS = 2048
LOG = MDP.simulator().sample(2 * BLOCK_ROWS + 100, rng=0)


def look_up_value(theta, state):
    return theta[state]


TABLE_TD = neural.TD(look_up_value, np.zeros(6), discount=0.9, lam=0.8, step=0.05)


def run_reference_td(log):
    """Tabular TD(λ) as in Sutton and Barto, 12.2, with the trace cleared wherever a trajectory starts."""
    values = np.zeros(6)
    trace = np.zeros(6)
    continuing_state = None
    for state, cost, next_state, truncated in zip(
        log.state, log.cost, log.next_state, log.truncated, strict=True
    ):
        trace *= 0.9 * 0.8 if state == continuing_state else 0
        trace[state] += 1
        values += 0.05 * (cost + 0.9 * values[next_state] - values[state]) * trace
        continuing_state = None if truncated else next_state
    return values


def test_the_trace_breaks_in_a_shuffled_log():
    order = np.random.default_rng(0).permutation(len(LOG))
    log = ctg.Transitions(LOG.state[order], LOG.cost[order], LOG.next_state[order])
    np.testing.assert_allclose(ctg.fit(TABLE_TD, log).value, run_reference_td(log), atol=1e-10)


@pytest.mark.parametrize("boundary", ["connected", "disconnected", "truncated"])
def test_the_trace_crosses_blocks_only_within_a_trajectory(boundary):
    log = LOG[: BLOCK_ROWS + 3].copy()
    if boundary == "disconnected":
        log.state[BLOCK_ROWS] = (log.state[BLOCK_ROWS] + 1) % 6
    log.truncated[BLOCK_ROWS - 1] = boundary == "truncated"
    np.testing.assert_allclose(ctg.fit(TABLE_TD, log).value, run_reference_td(log), atol=1e-10)


def test_a_break_between_real_valued_states_acts_like_truncation():
    log = make_real_log(300)
    log.next_state = log.next_state.copy()
    log.next_state[::7] += 1
    marked = log.copy()
    marked.truncated[::7] = True
    method = neural.TD(width=4, lam=0.9)
    np.testing.assert_array_equal(ctg.fit(method, log, rng=0).theta, ctg.fit(method, marked, rng=0).theta)


@settings(max_examples=5)
@given(st.lists(st.integers(0, len(LOG)), max_size=5))
def test_the_result_does_not_depend_on_the_chunks(boundaries):
    edges = [0, *sorted(boundaries), len(LOG)]
    chunks = [LOG[edges[index] : edges[index + 1]] for index in range(len(edges) - 1)]
    np.testing.assert_array_equal(ctg.fit(TABLE_TD, chunks).theta, ctg.fit(TABLE_TD, LOG).theta)


def test_a_stream_may_reuse_its_arrays():
    log = make_real_log(3000)

    def iterate_chunks():
        buffer = log[:100].copy()
        for start in range(0, len(log), 100):
            for name, column in log[start : start + 100].get_columns().items():
                buffer.get_columns()[name][:] = column
            yield buffer

    method = neural.TD(width=4, lam=0.9)
    result = ctg.fit(method, iterate_chunks(), len(log), rng=0)
    np.testing.assert_array_equal(result.theta, ctg.fit(method, log, rng=0).theta)


def test_online_copies_the_callers_arrays():
    log = make_real_log(50)
    method = neural.TD(lambda theta, state: theta @ state, np.zeros(2), lam=0.5, step=0.01)
    learner = ctg.Online(method)
    state, next_state = np.zeros((2, 2))
    for row in range(len(log)):
        state[:] = log.state[row]
        next_state[:] = log.next_state[row]
        learner.update(state, log.cost[row], next_state)
    np.testing.assert_array_equal(learner.result().theta, ctg.fit(method, log).theta)


@pytest.mark.parametrize(
    "change",
    [
        {"state": 7},
        {"state": -1},
        {"state": 1.5},
        {"next_state": 6},
        {"next_state": [0, 1]},
        {"action": 3},
        {"action": None},
        {"cost": np.inf},
        {"cost": "high"},
        {"truncated": 2},
    ],
    ids=str,
)
def test_a_bad_transition_is_refused_and_changes_nothing(change):
    method = neural.QLearning(look_up_value, np.zeros((6, 3)), discount=0.9, step=0.05)
    learner = ctg.Online(method, states=6, actions=3)
    log = LOG[: BLOCK_ROWS + 10]
    for row in range(len(log)):
        if row in (0, 5, BLOCK_ROWS - 1):
            with pytest.raises(ctg.InputError, match=f"^{next(iter(change))} must be"):
                learner.update(**{"state": 0, "action": 0, "cost": 1.0, "next_state": 1} | change)
        learner.update(log.state[row], log.cost[row], log.next_state[row], log.action[row])
    result = learner.result()
    assert result.steps == len(log)
    np.testing.assert_array_equal(result.theta, ctg.fit(method, log).theta)


def test_the_default_network_refuses_a_state_out_of_range():
    with pytest.raises(ctg.InputError, match="state must be an integer from 0 to 2, but is 7"):
        ctg.Online(neural.TD(), states=3).update(7, 1.0, 0)


def test_acting_in_a_state_out_of_range_is_refused():
    with pytest.raises(ctg.InputError, match="state must be an integer from 0 to 2"):
        ctg.Online(neural.QLearning(), states=3, actions=2).act(3)


def test_the_behaviour_follows_the_result_that_it_names():
    def reset(rng):
        return np.ones(1)

    def step(state, action, rng):
        actions.append(action)
        return state, 1.0 - action

    actions = []
    teacher = ctg.fit(ctg.QLearning(discount=0, step=0.5), ctg.Simulator(step, reset, actions=2), 200, rng=0)
    actions.clear()
    simulator = ctg.Simulator(step, reset, actions=2, policy=ctg.Greedy(of=teacher))
    ctg.fit(neural.QLearning(width=4), simulator, 30, rng=0)
    assert set(actions) == {1}


class MaskedEnvironment(gymnasium.Env):
    """One state, in which action 0 costs 1, and action 1 is not allowed."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,), np.float64)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.ones(1), {"action_mask": np.array([1, 0], np.int8)}

    def step(self, action):
        assert action == 0
        observation, info = self.reset()
        return observation, -1.0, False, False, info


@pytest.mark.parametrize(("method_class", "initial"), [(neural.QLearning, [0, 0]), (neural.TD, [0])])
def test_actions_and_targets_respect_an_environments_mask(method_class, initial):
    method = method_class(lambda theta, state: theta, initial, discount=0.5, step=0.5)
    assert ctg.fit(method, MaskedEnvironment(), 200, rng=0).theta[0] == pytest.approx(1 / (1 - 0.5))


def test_a_trace_is_refused_for_a_vector_of_environments():
    with pytest.raises(ctg.InputError, match="one environment"):
        ctg.fit(neural.TD(lam=0.5), gymnasium.make_vec("FrozenLake-v1", 2), 10)


def test_divergence_is_an_error():
    with pytest.raises(ctg.DivergenceError, match="smaller step"):
        ctg.fit(neural.TD(look_up_value, np.zeros(6), step=50), LOG)


@pytest.mark.parametrize(
    "method",
    [neural.TD(width=4, lam=0.9), neural.MSBE(width=4, auxiliary=lambda x: x + 1)],
    ids=["trace", "regression"],
)
def test_a_fit_resumes_bitwise(method, tmp_path):
    log = make_real_log(2 * BLOCK_ROWS + 100)
    options = {"rng": 0, "record": [100, 3000]}
    resumed, interruption_count = fit_with_interruptions(method, log, None, tmp_path, 1000, **options)
    expected = ctg.fit(method, log, **options)
    assert interruption_count >= 5
    np.testing.assert_array_equal(resumed.theta, expected.theta)
    np.testing.assert_array_equal(resumed.curve.theta, expected.curve.theta)
