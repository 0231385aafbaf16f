import numpy as np
import pytest
from numpy.testing import assert_allclose

from costtogo.identification.realization import build_state_spaces
from tests.identification.models import STRUCTURES, evaluate_polynomials, make_random_model

FREQUENCIES = np.array([0.01, 0.4, 2.5])


@pytest.fixture(params=STRUCTURES)
def model(request):
    return make_random_model(STRUCTURES[request.param])


@pytest.fixture
def system(model):
    structure = model.structure
    return build_state_spaces([structure], [model.coefficients[None]], np.eye(structure.output_count))[0]


def test_the_frequency_response_is_that_of_the_polynomials(model, system):
    expected = [evaluate_polynomials(model, z)[0] for z in np.exp(1j * FREQUENCIES)]
    assert_allclose(system.compute_frequency_response(FREQUENCIES), expected, atol=1e-12)


def test_the_noise_response_is_that_of_the_polynomials(model, system):
    expected = [evaluate_polynomials(model, z)[1] for z in np.exp(1j * FREQUENCIES)]
    assert_allclose(system.compute_noise_response(FREQUENCIES), expected, atol=1e-12)


def test_delay_lines_and_the_removal_of_noise_states_keep_the_response(system):
    expanded = system.remove_noise_states().expand_delays()
    assert not expanded.channel_delays.any()
    assert_allclose(
        expanded.compute_frequency_response(FREQUENCIES),
        system.compute_frequency_response(FREQUENCIES),
        atol=1e-12,
    )
