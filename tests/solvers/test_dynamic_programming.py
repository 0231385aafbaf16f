import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import costtogo as ctg
from tests.references.solvers import SEEDS, make_majority_chain, make_stiff_chain, solve_rational_system

METHODS = pytest.mark.parametrize("method", ["policy-iteration", "value-iteration"])
LARGE_PROBLEMS = pytest.mark.parametrize(
    "make_mdp",
    [lambda size: ctg.problems.garnet(size, 2, rng=0), ctg.problems.queue],
    ids=["garnet", "queue"],
)
NONTERMINATING_MDP = ctg.FiniteMDP.from_mdptoolbox(
    [
        [[0.25, 0.25, 0.5], [0.75, 0, 0.25], [0.5, 0.5, 0]],
        [[0, 0.25, 0.75], [0.25, 0, 0.75], [0.25, 0.25, 0.5]],
    ],
    [[0.55, 0.75], [1, 0.8], [1.2, 1]],
)


def enumerate_chains(P, cost):
    """Yield the transition matrix and the costs of each deterministic policy."""
    state_count, action_count = cost.shape
    states = np.arange(state_count)
    for actions in itertools.product(range(action_count), repeat=state_count):
        yield P[states, actions], cost[states, actions]


def make_random_model(seed):
    rng = np.random.default_rng(seed)
    return rng.dirichlet(np.full(4, 0.7), (4, 2)), rng.normal(size=(4, 2))


@METHODS
@given(SEEDS, st.sampled_from([0.0, 0.5, 0.99]))
def test_discounted_optimum_is_the_best_of_all_policies(method, seed, discount):
    P, cost = make_random_model(seed)
    values = [np.linalg.solve(np.eye(4) - discount * chain, c) for chain, c in enumerate_chains(P, cost)]
    assert_allclose(
        ctg.solve(ctg.FiniteMDP(P, cost), discount, method=method).value, np.min(values, 0), atol=1e-6
    )


@METHODS
@given(SEEDS)
def test_total_cost_optimum_is_the_best_of_all_policies(method, seed):
    P, cost = make_random_model(seed)
    values = [np.linalg.solve(np.eye(3) - chain, c) for chain, c in enumerate_chains(P[:3, :, :3], cost[:3])]
    solution = ctg.solve(ctg.FiniteMDP(P, cost, terminal=[3]), 1, method=method)
    assert_allclose(solution.value, [*np.min(values, 0), 0], atol=1e-6)


@METHODS
@given(SEEDS)
def test_average_cost_optimum_is_the_best_of_all_policies(method, seed):
    P, cost = make_random_model(seed)
    averages = [np.linalg.matrix_power(chain, 2**16)[0] @ c for chain, c in enumerate_chains(P, cost)]
    solution = ctg.solve(ctg.FiniteMDP(P, cost), "average", method=method)
    assert solution.average_cost == pytest.approx(min(averages), abs=1e-6)


@METHODS
def test_constant_cost_gives_a_geometric_sum(method):
    assert_allclose(ctg.solve(ctg.FiniteMDP([[0.9, 0.1], [0.2, 0.8]], 1), 0.9, method=method).value, 10)


@METHODS
def test_total_cost_without_termination_is_rejected(method):
    with pytest.raises(ctg.NoSolutionError, match="total cost is infinite"):
        ctg.solve(NONTERMINATING_MDP, 1, method=method)


@METHODS
def test_average_cost_policy(method):
    solution = ctg.solve(NONTERMINATING_MDP, "average", method=method)
    assert solution.average_cost == pytest.approx(-361 / 370)  # the best of the eight policies
    assert_array_equal(solution.policy, [1, 0, 0])


def test_average_cost_with_terminal_states_is_rejected():
    with pytest.raises(ctg.InputError, match="with terminal states use discount=1"):
        ctg.solve(ctg.problems.random_walk().mdp, "average")


@LARGE_PROBLEMS
def test_large_solution_satisfies_the_bellman_equation(make_mdp):
    mdp = make_mdp(20_000)
    value = ctg.solve(mdp, 0.99).value
    assert_allclose((mdp.cost + 0.99 * (mdp.P @ value).reshape(mdp.cost.shape)).min(1), value, rtol=1e-7)


@LARGE_PROBLEMS
def test_large_stationary_distribution_is_invariant(make_mdp):
    mdp = make_mdp(20_000)
    distribution = ctg.stationary_distribution(mdp)
    assert_allclose(np.repeat(distribution, mdp.actions) @ mdp.P / mdp.actions, distribution, atol=1e-12)


@LARGE_PROBLEMS
def test_memory_is_proportional_to_the_nonzero_count(make_mdp):
    def solve_problem(size):
        mdp = make_mdp(size)
        ctg.solve(mdp, 0.99)
        ctg.stationary_distribution(mdp)
        return mdp.P.nnz

    solve_problem(1000)  # compiles the kernels
    tracemalloc.start()
    nonzero_count = solve_problem(20_000)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 200 * nonzero_count


def test_icu_sepsis_returns_equal_the_published_returns(data_directory):
    with np.load(data_directory / "decisions/icu_sepsis/dynamics.npz") as file:
        mdp = ctg.FiniteMDP(file["tx_mat"], -file["r_mat"], start=file["d_0"])
        expert_policy = file["expert_policy"]
    random_policy = np.full(expert_policy.shape, 1 / mdp.actions)
    returns = [
        -mdp.start @ ctg.solve(mdp, 1, policy).value for policy in (random_policy, expert_policy, None)
    ]
    assert_allclose(returns, [0.7801, 0.7818, 0.8751], atol=1e-4)


# With 3,000 players the middle state has a probability below 1e-2500.
MAJORITY_CHAINS = pytest.mark.parametrize(
    ("player_count", "is_dense"), [(30, True), (31, False), (600, True), (3000, False)]
)


@MAJORITY_CHAINS
def test_stationary_distribution_of_a_metastable_chain(player_count, is_dense):
    P, expected = make_majority_chain(player_count)
    mdp = ctg.FiniteMDP(P.toarray() if is_dense else P, 1)
    assert_allclose(ctg.stationary_distribution(mdp), expected, rtol=1e-9, atol=1e-300)


@MAJORITY_CHAINS
def test_average_cost_of_a_metastable_chain(player_count, is_dense):
    P, _ = make_majority_chain(player_count)
    mdp = ctg.FiniteMDP(P.toarray() if is_dense else P, np.linspace(0, 1, player_count + 1))
    solution = ctg.solve(mdp, "average")
    assert solution.average_cost == pytest.approx(0.5, abs=1e-10)  # by symmetry
    assert not np.isnan(solution.q).any()


def test_total_cost_that_overflows_is_rejected():
    P, _ = make_majority_chain(3000)
    with pytest.raises(ctg.NoSolutionError, match="exceeds the floating-point range"):
        ctg.solve(ctg.FiniteMDP(P, 1, terminal=[0]), 1)


def make_rare_exit_mdp(cycle_length, exits):
    """Return a cycle whose state 0 has two exits, with the probabilities exits[a]. Only the first costs 1."""
    state_count = cycle_length + 2
    P = np.zeros((state_count, len(exits), state_count))
    P[:cycle_length, :, :cycle_length] = np.roll(np.eye(cycle_length), 1, axis=1)[:, None]
    P[0] *= 1 - np.sum(exits, axis=1, keepdims=True)
    P[0, :, -2:] = exits
    cost = np.zeros(P.shape)
    cost[:, :, -2] = 1
    return ctg.FiniteMDP(P, cost, terminal=[cycle_length, cycle_length + 1])


@METHODS
@pytest.mark.parametrize("cycle_length", [1, 3, 200])
@pytest.mark.parametrize("rate", [1e-7, 1e-13, 1e-100])
def test_optimal_probability_of_a_rare_exit(method, cycle_length, rate):
    mdp = make_rare_exit_mdp(cycle_length, rate * np.array([[6, 2], [1, 3], [2, 2]]))
    assert_allclose(ctg.solve(mdp, 1, method=method).value[:cycle_length], 1 / (1 + 3), rtol=1e-11)


@given(SEEDS, st.integers(2, 4), st.sampled_from([7, 13]), st.booleans())
def test_stiff_optimum_is_the_best_of_all_policies(seed, state_count, max_exponent, is_cost_on_exit):
    rng = np.random.default_rng(seed)
    P = np.zeros((state_count + 1, 2, state_count + 1))
    for action in range(2):
        P[:-1, action] = np.column_stack(make_stiff_chain(rng, state_count, max_exponent))
    cost = rng.random((state_count + 1, 2)) * (P[:, :, -1] if is_cost_on_exit else 1)
    chains = enumerate_chains(P[:-1], cost[:-1])
    expected = np.min([solve_rational_system(rows[:, :-1], rows[:, -1], c) for rows, c in chains], axis=0)
    value = ctg.solve(ctg.FiniteMDP(P, cost, terminal=[state_count]), 1).value
    assert_allclose(value[:-1], expected, rtol=0, atol=1e-7 * expected.max())


def test_discount_near_one_competes_with_a_rare_exit():
    rate = 2.0**-45  # so that 1 - rate is exact
    value = ctg.solve(make_rare_exit_mdp(1, [[rate, 0]]), 1 - rate).value
    assert value[0] == pytest.approx(1 / (2 - rate), rel=1e-12)  # the geometric series


def test_optimality_that_rounding_hides_gives_a_warning():
    P, _ = make_majority_chain(100)
    both_actions = np.stack([P.toarray(), make_majority_chain(100, 0.011)[0].toarray()], axis=1)
    with pytest.warns(ctg.CostToGoWarning, match="may not be optimal"):
        ctg.solve(ctg.FiniteMDP(both_actions, 1, terminal=[0]), 1)


def make_deterministic_mdp(next_states, cost, **settings):
    return ctg.FiniteMDP(np.eye(len(next_states))[next_states], cost, **settings)


# The expected values are the sums of the costs along the cheapest path.
@METHODS
@pytest.mark.parametrize(
    ("next_states", "cost", "expected"),
    [
        ([[0, 0]], [[1, 0]], [0]),
        ([[1, 0], [0, 1]], [[0, 1], [0, 1]], [0, 0]),
        ([[0, 1], [1, 1]], [[1, 2], [1, 0]], [2, 0]),
        ([[1, 2], [0, 1], [2, 2]], [[0, 5], [1, 1], [0, 1]], [5, 6, 0]),
        ([[0, 1], [1, 1]], [[0, -1], [0, 1]], [-1, 0]),
        ([[0, 1], [1, 1]], [[0, 5], [0, 0]], [5, 0]),
    ],
    ids=["self-loop", "cycle", "path to a loop", "free action off the loop", "reward first", "can terminate"],
)
def test_zero_cost_loop_serves_only_a_state_that_cannot_terminate(method, next_states, cost, expected):
    assert_allclose(ctg.solve(make_deterministic_mdp(next_states, cost), 1, method=method).value, expected)


@METHODS
def test_loop_with_a_negative_cost_is_rejected(method):
    with pytest.raises(ctg.NoSolutionError, match="total cost is infinite"):
        ctg.solve(make_deterministic_mdp([[0, 0]], [[0, -1]]), 1, method=method)


# State 0 leads to the cycle of states 1 and 2 with probability 0.6, and otherwise to the absorbing state 3.
@pytest.mark.parametrize("convert", [np.array, scipy.sparse.csr_array])
@pytest.mark.parametrize(
    ("cost", "settings", "expected"),
    [
        (0, {"start": 0}, [0, 0.3, 0.3, 0.4]),
        (1, {"start": 0}, [0, 0.3, 0.3, 0.4]),
        (1, {"start": [0.5, 0, 0, 0.5]}, [0, 0.15, 0.15, 0.7]),
        (1, {"start": 1}, [0, 0.5, 0.5, 0]),
        (1, {"start": 0, "terminal": [3]}, [0, 0.5, 0.5, 0]),  # it restarts until it enters the cycle
    ],
)
def test_recurrent_classes_are_weighted_by_their_entry_probabilities(convert, cost, settings, expected):
    P = convert([[0, 0.6, 0, 0.4], [0, 0, 1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    assert_allclose(ctg.stationary_distribution(ctg.FiniteMDP(P, cost, **settings)), expected)


def test_episodes_that_always_terminate_restart():
    distribution = ctg.stationary_distribution(ctg.problems.random_walk(3).mdp)
    assert_allclose(distribution, [0, 0.25, 0.5, 0.25, 0])  # the Green's function of the walk


@pytest.fixture
def low_sweep_limit(monkeypatch):
    monkeypatch.setattr("costtogo.solvers.average_cost._MAX_SWEEP_COUNT", 1000)


@pytest.mark.usefixtures("low_sweep_limit")
def test_policy_iteration_takes_over_where_relative_value_iteration_stalls():
    mdp = ctg.FiniteMDP(make_majority_chain(30)[0], np.linspace(0, 1, 31))
    assert ctg.solve(mdp, "average", method="value-iteration").average_cost == pytest.approx(
        0.5
    )  # by symmetry


def test_value_iteration_takes_over_at_a_multichain_policy():
    mdp = make_deterministic_mdp([[0, 1], [1, 0]], [[1, 5], [2, 5]])
    assert ctg.solve(mdp, "average").average_cost == pytest.approx(1)  # move to state 0, and stay


@METHODS
@pytest.mark.usefixtures("low_sweep_limit")
def test_average_cost_that_depends_on_the_initial_state_is_rejected(method):
    with pytest.raises(ctg.NoSolutionError, match="depend on the initial state"):
        ctg.solve(ctg.FiniteMDP(np.eye(2), [1, 2]), "average", method=method)
