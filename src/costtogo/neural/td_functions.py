"""The functions that the nonlinear TD methods fit: the default network, and the checks of a user's function."""

import equinox as eqx
import jax
import numpy as np
from jax.experimental import checkify

from costtogo._utils.memory import check_memory
from costtogo._utils.types import FloatArray
from costtogo.errors import InputError
from costtogo.features.basis import Basis
from costtogo.neural.networks import Network, Tensor, flatten_parameters, make_zero_layer
from costtogo.neural.td_rules import ValueModule, compute_values, evaluate_module

_COPIES_PER_PARAMETER = 20  # θ, its trace, gradients and moments, inside and outside the compiled loop


class ScaledNetwork(eqx.Module):
    """The default function. A discrete state is encoded as a one-hot vector."""

    network: Network
    #: Not learned: the mean and the deviation of real-valued states, followed by the magnitude of the values.
    scales: Tensor

    def __call__(self, state: Tensor) -> Tensor:
        size = len(self.network.skip_layer.weight)
        scales = jax.lax.stop_gradient(self.scales)
        x = jax.nn.one_hot(state, size) if state.ndim == 0 else (state - scales[:size]) / scales[size:-1]
        return scales[-1] * self.network(x)


def make_default_network(
    basis: Basis, width: int, rng: np.random.Generator, scales: FloatArray | None = None
) -> ScaledNetwork:
    """Make the default function for the states and actions of `basis`. By default every scale is 1."""
    input_count = basis.state_count or basis.space.size
    output_count = basis.action_count or 1
    parameter_count = (input_count + width) * (width + output_count)
    check_memory("the network", _COPIES_PER_PARAMETER * parameter_count, "lower width, or give a function")
    if scales is None:
        scales = np.ones(1 if basis.state_count else 2 * input_count + 1)
    return ScaledNetwork(Network(make_zero_layer(input_count, output_count), width, rng), scales)


def get_parameters(module: ValueModule) -> FloatArray:
    """Return the floating-point arrays of a module as one vector, in double precision."""
    parameters = jax.tree.map(np.asarray, eqx.filter(module, eqx.is_inexact_array))
    return np.asarray(flatten_parameters(parameters), float)


def check_module(module: ValueModule, basis: Basis) -> None:
    """Raise an error unless a user's function has parameters, and gives the values of every state of `basis`."""
    theta = get_parameters(module)
    if not len(theta):
        raise InputError("function must have parameters to learn, but has no floating-point entry")
    states = np.array([basis.state_count - 1]) if basis.state_count else basis.space.get_example_row()
    with jax.enable_x64(True):
        try:
            value_count = eqx.filter_eval_shape(compute_values, module, theta, states).shape[1]
        except (TypeError, IndexError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"JAX cannot evaluate function; write it with jax.numpy ({cause})") from error
        expected_count = basis.action_count or 1
        if value_count != expected_count:
            raise InputError(
                f"function must give {expected_count} value(s) for a state, but gives {value_count}"
            )
        if basis.state_count:
            _check_indexing(module, theta, states[0])


def _check_indexing(module: ValueModule, theta: FloatArray, last_state: Tensor) -> None:
    """JAX clamps an index that is out of bounds, so the states beyond a short table would share its last row."""
    evaluate = checkify.checkify(
        lambda *arguments: evaluate_module(module, *arguments), checkify.index_checks
    )
    error, _ = jax.jit(evaluate)(theta, last_state)
    message = error.get()
    if message:
        raise InputError(
            f"function must cover the states 0 to {last_state}, but fails at the last ({message.strip(' .')}); "
            "enlarge the array, or clip the index with jnp.minimum"
        )
