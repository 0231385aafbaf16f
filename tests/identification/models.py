"""Random polynomial models, and their transfer functions from the defining equation."""

import numpy as np

from costtogo.identification.structure import AR, MA, NOISE_AR, Channel, PolynomialModel, Structure

STRUCTURES = {
    "lag_basis_arx": Structure((0, 1), (Channel(0, 2, 4), Channel(1, 0, 1)), 3, has_difference_basis=False),
    "joint_armax": Structure((0, 1), (Channel(0, 1, 3), Channel(1, 0, 1, 0, True)), 2, 3, 1, has_trend=True),
    "box_jenkins": Structure(
        (0,), (Channel(0, 5, 2, 3, True), Channel(1, 0, 2, 1), Channel(1, 3, 1, fixed_pole=0.7)), 0, 2, 2
    ),
}


def make_random_model(structure, seed=0):
    """The coefficients are small, so that all polynomials are stable."""
    shape = structure.output_count, structure.column_count
    return PolynomialModel(structure, np.random.default_rng(seed).uniform(-0.06, 0.06, shape))


def evaluate_polynomials(model, z):
    """Return G(z) and H(z) of y = G w + H e."""
    structure = model.structure
    delta = 1 - 1 / z if structure.has_difference_basis else 1 / z

    def evaluate_monic(name):
        terms = (p * delta**k / z for k, p in enumerate(model.get_polynomial(name)))
        return np.eye(structure.output_count) - sum(terms)

    G = np.zeros((structure.output_count, 2), complex)
    for index, channel in enumerate(structure.channels):
        numerator = model.coefficients[:, structure.blocks["B", index]] @ delta ** np.arange(
            channel.numerator_order
        )
        prefilter = (1 - channel.fixed_pole) / (1 - channel.fixed_pole / z)
        prefilter *= (1 + 1 / z) / 2 if channel.has_sampling_zero else 1
        G[:, channel.source] += (
            numerator * prefilter * z ** -(1 + channel.delay) / evaluate_monic(("F", index))[0, 0]
        )
    H = np.linalg.solve(evaluate_monic(NOISE_AR) @ evaluate_monic(AR), evaluate_monic(MA))
    return np.linalg.solve(evaluate_monic(AR), G), H
