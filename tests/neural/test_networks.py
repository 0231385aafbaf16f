import numpy as np

from costtogo.neural.networks import Layer, Network, flatten_parameters, unflatten_parameters

SKIP_LAYER = Layer(np.array([[1.0], [2.0]]), np.array([3.0]))


def make_network(seed):
    return Network(SKIP_LAYER, 4, np.random.default_rng(seed))


def test_a_new_network_equals_its_skip_connection():
    np.testing.assert_array_equal(make_network(0)(np.array([10.0, 100.0])), [10 + 200 + 3])


def test_unflattening_inverts_flattening():
    parameters = flatten_parameters(make_network(0))
    restored = unflatten_parameters(make_network(1), parameters)
    np.testing.assert_array_equal(restored.hidden_layers[1].weight, make_network(0).hidden_layers[1].weight)
    np.testing.assert_array_equal(flatten_parameters(restored), parameters)
