"""The default networks, for NumPy and JAX alike. They take normalized vectors, or rows of them.

The order of each class's fields is the order of its parameters in saved results and checkpoints.
"""

import itertools

import equinox as eqx
import jax
import numpy as np

from costtogo._utils.types import Array

#: An array of NumPy or of JAX. Training traces the code that results later evaluate with NumPy.
type Tensor = Array | jax.Array

_INITIAL_WEIGHT_BOUND = 2  # divided by √fan-in; large enough for the hidden units to start nonlinear


class Layer(eqx.Module):
    """An affine map."""

    weight: Tensor
    bias: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


def make_zero_layer(input_count: int, output_count: int) -> Layer:
    return Layer(np.zeros((input_count, output_count)), np.zeros(output_count))


def _make_random_layer(input_count: int, output_count: int, rng: np.random.Generator) -> Layer:
    weight = rng.uniform(-_INITIAL_WEIGHT_BOUND, _INITIAL_WEIGHT_BOUND, (input_count, output_count))
    bias = rng.uniform(-_INITIAL_WEIGHT_BOUND, _INITIAL_WEIGHT_BOUND, output_count)
    return Layer(weight / input_count**0.5, bias / input_count**0.5)


class Network(eqx.Module):
    """An affine skip connection plus two SiLU layers. Initially it equals the skip connection."""

    skip_layer: Layer
    hidden_layers: list[Layer]
    output_layer: Layer

    def __init__(self, skip_layer: Layer, width: int, rng: np.random.Generator) -> None:
        input_count, output_count = skip_layer.weight.shape
        self.skip_layer = skip_layer
        self.hidden_layers = [_make_random_layer(size, width, rng) for size in (input_count, width)]
        self.output_layer = make_zero_layer(width, output_count)

    def __call__(self, x: Tensor) -> Tensor:
        tanh = x.__array_namespace__().tanh
        activations = x
        for layer in self.hidden_layers:
            half_input = layer(activations) / 2
            activations = half_input * (1 + tanh(half_input))  # SiLU, in a form that cannot overflow
        return self.skip_layer(x) + self.output_layer(activations)


class ValueNetwork(eqx.Module):
    """An offset plus a scaled sum of squares.

    It is exact for a linear-quadratic problem, and has its finest resolution near its minimum. The scale and the
    offset are parameterized so that small updates reach any magnitude.
    """

    square_root: Network
    log_scale: Tensor
    arcsinh_offset: Tensor

    def compute_excess(self, z: Tensor) -> Tensor:
        """Return the value less the offset, which is never negative."""
        return z.__array_namespace__().exp(self.log_scale) * (self.square_root(z) ** 2).sum(axis=-1)

    def __call__(self, z: Tensor) -> Tensor:
        return self.compute_excess(z) + z.__array_namespace__().sinh(self.arcsinh_offset)


def flatten_parameters(tree: object) -> Tensor:
    """Concatenate the arrays of a pytree to one vector. That of None is empty."""
    leaves = jax.tree.leaves(tree) or [np.zeros(0)]
    return leaves[0].__array_namespace__().concat([leaf.ravel() for leaf in leaves])


def unflatten_parameters[T](template: T, vector: Tensor) -> T:
    """Invert `flatten_parameters`, for a pytree with the structure and the shapes of `template`."""
    leaves, structure = jax.tree.flatten(template)
    stops = itertools.accumulate(leaf.size for leaf in leaves)
    arrays = [
        vector[stop - leaf.size : stop].reshape(leaf.shape) for leaf, stop in zip(leaves, stops, strict=True)
    ]
    return jax.tree.unflatten(structure, arrays)
