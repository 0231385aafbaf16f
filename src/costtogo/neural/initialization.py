"""The initial actor and critic: generic, or the linear-quadratic solution at an equilibrium.

With z = (x, u) measured from the equilibrium, the linearized plant is x⁺ = Fz and the cost is z'Gz.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array
from costtogo._utils.types import FloatArray
from costtogo.errors import InputError
from costtogo.neural.losses import Objective
from costtogo.neural.models import AnalyticModel
from costtogo.neural.networks import Layer, Network, Tensor, ValueNetwork, make_zero_layer
from costtogo.neural.normalization import Normalizer
from costtogo.solvers.riccati import dlqr

_EQUILIBRIUM_TOLERANCE = 1e-3  # in normalized units; accepts an equilibrium that is given to a few digits
_HESSIAN_RIDGE = 1e-6  # relative; rounding in single precision must not make the cost indefinite


class InitialParameters(NamedTuple):
    """The actor is policy(x), and the critic offset + |square_root(z)|²."""

    policy: Layer
    square_root: Layer
    offset: float = 0.0

    def make_networks(
        self, objective: Objective, width: int, rng: np.random.Generator
    ) -> tuple[Network, ValueNetwork | None]:
        """Return the actor and the critic, if the method has one. Their hidden layers are random."""
        norm = np.linalg.norm(self.square_root.weight) or 1.0
        unit_layer = Layer(self.square_root.weight / norm, self.square_root.bias / norm)
        critic = ValueNetwork(
            Network(unit_layer, width, rng), np.asarray(np.log(norm**2)), np.asarray(np.arcsinh(self.offset))
        )
        return Network(self.policy, width, rng), None if objective.horizon else critic


def make_default_parameters(state_size: int, input_size: int, objective: Objective) -> InitialParameters:
    """Make an actor that is zero, and a critic that is the mean square of its argument."""
    size = state_size + input_size if objective.is_action_dependent else state_size
    square_root = Layer(np.eye(size) / size**0.5, np.zeros(size))
    return InitialParameters(make_zero_layer(state_size, input_size), square_root)


def make_template_networks(
    state_size: int, input_size: int, objective: Objective, width: int
) -> tuple[Network, ValueNetwork | None]:
    """Return an actor and a critic of which only the shapes matter."""
    parameters = make_default_parameters(state_size, input_size, objective)
    return parameters.make_networks(objective, width, np.random.default_rng(0))


def _normalize_equilibrium(normalizer: Normalizer, equilibrium: Sequence[ArrayLike]) -> FloatArray:
    components = equilibrium if np.iterable(equilibrium) else []
    vectors = [as_finite_array("equilibrium", component).ravel() for component in components]
    state_size = len(normalizer.x_scale)
    input_size = len(normalizer.u_scale)
    if [len(vector) for vector in vectors] != [state_size, input_size]:
        raise InputError(
            f"equilibrium must be (state, input), with {state_size} and {input_size} entries, "
            f"but is {equilibrium!r}"
        )
    x, u = vectors
    return np.r_[normalizer.normalize_state(x), normalizer.normalize_input(u)]


def _linearize_model(model: AnalyticModel, point: FloatArray) -> tuple[FloatArray, FloatArray, float]:
    """Return F, G and the cost at `point`, which must be an equilibrium of least cost."""
    n = len(model.normalizer.x_scale)

    def compute_next_state(z: Tensor) -> Tensor:
        return model(z[:n], z[n:]).next_state

    def compute_cost(z: Tensor) -> Tensor:
        return model(z[:n], z[n:]).cost

    @jax.jit
    def compute_taylor_terms(z: Tensor) -> tuple[Tensor, ...]:
        dynamics_terms = (compute_next_state(z), jax.jacobian(compute_next_state)(z))
        return *dynamics_terms, compute_cost(z), jax.grad(compute_cost)(z), jax.hessian(compute_cost)(z)

    next_state, F, cost, gradient, hessian = (np.asarray(term, float) for term in compute_taylor_terms(point))
    if not abs(next_state - point[:n]).max() < _EQUILIBRIUM_TOLERANCE:
        raise InputError(
            "equilibrium is not a fixed point of the plant: "
            f"the next state is {model.normalizer.denormalize_state(next_state).round(6)}"
        )
    if not abs(gradient).max() <= _EQUILIBRIUM_TOLERANCE * abs(hessian).max():
        raise InputError(
            "the gradient of the cost is not zero at equilibrium, so it has no linear-quadratic solution there"
        )
    G = (hessian + hessian.T) / 4
    G += _HESSIAN_RIDGE * abs(G).max() * np.eye(len(G))
    return F, G, float(cost)


def solve_linearized_problem(
    model: AnalyticModel, equilibrium: Sequence[ArrayLike], objective: Objective
) -> InitialParameters:
    """Return the optimal actor and critic of the linear-quadratic approximation at `equilibrium`."""
    n = len(model.normalizer.x_scale)
    discount = objective.discount
    point = _normalize_equilibrium(model.normalizer, equilibrium)
    F, G, cost = _linearize_model(model, point)
    K, P, _ = dlqr(F[:, :n], F[:, n:], G[:n, :n], G[n:, n:], G[:n, n:], discount)
    critic_matrix = G + discount * F.T @ P @ F if objective.is_action_dependent else P
    eigenvalues, eigenvectors = np.linalg.eigh(critic_matrix)
    square_root = eigenvectors * np.sqrt(eigenvalues.clip(0))
    return InitialParameters(
        policy=Layer(-K.T, point[n:] + K @ point[:n]),
        square_root=Layer(square_root, -point[: len(square_root)] @ square_root),
        offset=cost / (1 - discount) if discount < 1 else 0.0,
    )
