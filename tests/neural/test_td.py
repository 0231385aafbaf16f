import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import costtogo as ctg
from costtogo import neural
from tests.neural.helpers import MDP, compute_quadratic_cost, make_real_log

PSI = np.random.default_rng(0).normal(size=(6, 3, 4)) / 2


@pytest.mark.parametrize(
    ("linear_class", "neural_class", "settings"),
    [
        (ctg.TD, neural.TD, {"lam": 0.7}),
        (ctg.MSTD, neural.MSTD, {}),
        (ctg.MSBE, neural.MSBE, {"auxiliary": "counts"}),
        (ctg.MSBE, neural.MSBE, {"auxiliary": PSI[:, 1]}),
        (ctg.QLearning, neural.QLearning, {}),
    ],
    ids=["TD", "MSTD", "MSBE by counts", "MSBE by regression", "QLearning"],
)
def test_a_linear_function_gives_the_result_of_the_linear_method(linear_class, neural_class, settings):
    log = MDP.simulator().sample(5000, rng=0)
    log.terminated[::17] = True
    log.truncated[::29] = True
    features = PSI if neural_class is neural.QLearning else PSI[:, 0]
    settings = settings | {"discount": 0.8, "step": ctg.schedules.power(0.6, 0.1, 50)}
    expected = ctg.fit(linear_class(features, **settings), log)
    method = neural_class(lambda theta, state: jnp.asarray(features)[state] @ theta, np.zeros(4), **settings)
    result = ctg.fit(method, log)
    np.testing.assert_allclose(result.theta, expected.theta, rtol=0, atol=1e-9)
    np.testing.assert_allclose(result.value, expected.value, rtol=0, atol=1e-9)


def test_msbe_tolerates_auxiliary_features_whose_first_values_are_tiny():
    states = np.random.default_rng(0).random(3001)
    states[0] = 0
    centres = np.linspace(0, 1, 8)
    method = neural.MSBE(
        lambda theta, x: theta,
        [0.0],
        auxiliary=lambda x: np.exp(-(((x - centres) / 0.1) ** 2) / 2),
        discount=0.5,
        step=0.1,
    )
    result = ctg.fit(method, ctg.Transitions(states[:-1], 1, states[1:]))
    assert result.theta[0] == pytest.approx(1 / (1 - 0.5))  # the value of a constant cost


def test_the_default_network_learns_the_exact_values():
    expected = ctg.solve(MDP, 0.8, np.full((6, 3), 1 / 3)).value
    result = ctg.fit(neural.TD(discount=0.8), MDP.simulator(), 40_000, rng=0)
    np.testing.assert_allclose(result.value, expected, atol=0.1 * abs(expected).max())


def test_the_default_network_learns_the_exact_q_function():
    expected = ctg.solve(MDP, 0.8).q
    result = ctg.fit(neural.QLearning(discount=0.8), MDP.simulator().sample(40_000, rng=0), rng=0)
    np.testing.assert_allclose(result.q, expected, atol=0.1 * abs(expected).max())


def test_a_module_learns_the_cost_of_a_control_law():
    module = eqx.nn.MLP(1, "scalar", 16, 1, jnp.tanh, key=jax.random.key(0))
    plant = ctg.Plant(lambda x, u: x + u, compute_quadratic_cost, np.linspace(-1, 1, 21)[:, None], limit=2)
    result = ctg.fit(neural.TD(module, discount=0.5, control=lambda x: -x / 2), plant, 20_000, rng=0)
    x = np.linspace(-1, 1, 5)
    # A step costs 1.25x², and multiplies the discounted x² by 0.5 / 4.
    np.testing.assert_allclose(result.value_at(x), 1.25 / (1 - 0.125) * x**2, atol=0.1)


@pytest.mark.parametrize("source", [MDP.simulator(), make_real_log(10)], ids=["discrete actions", "log"])
def test_control_is_refused_where_it_cannot_be_applied(source):
    with pytest.raises(ctg.InputError, match="a simulator with real inputs"):
        ctg.fit(neural.TD(control=lambda x: -x), source, 10)


def test_counts_are_refused_for_real_valued_states():
    with pytest.raises(ctg.InputError, match="auxiliary features for real-valued states"):
        ctg.fit(neural.MSBE(auxiliary="counts"), make_real_log(10))


def test_a_checkpoint_is_refused_after_a_closure_changed(tmp_path):
    def fit_scaled(scale):
        method = neural.TD(lambda theta, x: scale * theta @ x, np.zeros(2), step=0.01)
        ctg.fit(method, make_real_log(10), checkpoint=tmp_path)

    fit_scaled(1)
    with pytest.raises(ctg.InputError, match="different function"):
        fit_scaled(2)


def test_a_checkpoint_is_refused_after_the_auxiliary_function_changed(tmp_path):
    def fit_shifted(shift):
        ctg.fit(neural.MSBE(auxiliary=lambda x: x + shift, width=4), make_real_log(10), checkpoint=tmp_path)

    fit_shifted(1)
    with pytest.raises(ctg.InputError, match="different function"):
        fit_shifted(2)
