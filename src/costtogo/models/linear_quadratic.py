"""A linear plant with a quadratic cost. F = [A B], z = (x, u), and the cost of a step is z'Gz."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from costtogo._compiler.random import RngState, draw_normals
from costtogo._utils.arguments import as_finite_array, as_matrix, check_integer
from costtogo._utils.matrices import as_plant_matrices, build_cost_matrix, check_semidefinite
from costtogo._utils.types import FloatArray, IntArray
from costtogo.core.readers import CompiledSource
from costtogo.core.spaces import Space, Spaces
from costtogo.core.state import RunState
from costtogo.errors import InputError
from costtogo.models.plant import Plant

_RESET_MULTIPLE = 100  # of a state's initial deviation; a larger state ends the episode
_PLANT_START_COUNT = 4096


class LinearQuadratic:
    """The plant x⁺ = Ax + Bu + w, with the cost x'Qx + u'Ru + 2x'Nu.

    Args:
        A: The (n, n) state matrix.
        B: The (n, m) input matrix.
        Q: The (n, n) state cost.
        R: The (m, m) input cost.
        N: The (n, m) cross cost. By default, zero.
        noise: The covariance of w.
    """

    def __init__(
        self,
        A: ArrayLike,
        B: ArrayLike,
        Q: ArrayLike,
        R: ArrayLike,
        N: ArrayLike | None = None,
        noise: ArrayLike = 0.0,
    ) -> None:
        self.A, self.B = as_plant_matrices(A, B)
        n, m = self.B.shape
        self.G = build_cost_matrix(Q, R, N, n, m)
        self.Q = self.G[:n, :n]
        self.R = self.G[n:, n:]
        self.N = self.G[:n, n:]
        self.noise = check_semidefinite("noise", as_matrix("noise", noise, n, n))

    def simulator(
        self, start: ArrayLike = 1.0, exploration: ArrayLike = 1.0, episode: int = 20
    ) -> LinearSimulator:
        """Make a source that applies the learner's gain, plus Gaussian exploration.

        Args:
            start: The standard deviation of an episode's first state: one number, or one for each variable. An
                episode ends when a state exceeds 100 times this.
            exploration: The standard deviation of the exploration: one number, or one for each input.
            episode: The maximum number of steps in an episode.

        Returns:
            The source.
        """
        n, m = self.B.shape
        start_deviation = _as_deviations("start", start, n)
        if not start_deviation.all():
            raise InputError(f"start must be positive, but is {start_deviation}")
        exploration_deviation = _as_deviations("exploration", exploration, m)
        return LinearSimulator(
            self, start_deviation, exploration_deviation, check_integer("episode", episode)
        )


def _as_deviations(name: str, value: ArrayLike, size: int) -> FloatArray:
    array = as_finite_array(name, value)
    if array.shape not in ((), (size,)) or (array < 0).any():
        raise InputError(f"{name} must be one standard deviation or {size}, but is {array}")
    return np.full(size, array)


def _compute_next_state(F: FloatArray, x: FloatArray, u: FloatArray) -> FloatArray:
    return x.__array_namespace__().concat([x, u]) @ F.T


def _compute_cost(G: FloatArray, x: FloatArray, u: FloatArray) -> FloatArray:
    z = x.__array_namespace__().concat([x, u])
    return z @ G @ z


class LinearFeedbackSimulator(NamedTuple):
    F: FloatArray
    G: FloatArray
    noise_factor: FloatArray  # a square root of the noise covariance, with no columns if there is no noise
    start_deviation: FloatArray
    exploration_deviation: FloatArray
    max_episode_steps: int
    x: FloatArray
    remaining_steps: IntArray
    episode_count: IntArray
    normals: FloatArray
    rng_state: RngState

    def sample_row(self, K: FloatArray, row: FloatArray) -> None:
        n, z_size = self.F.shape
        m = z_size - n
        if self.remaining_steps[0] == 0:
            draw_normals(self.rng_state, self.normals, n)
            for i in range(n):
                self.x[i] = self.start_deviation[i] * self.normals[i]
            # Short first episodes excite every direction, even one that the inputs barely control.
            self.remaining_steps[0] = min(self.max_episode_steps, 1 + self.episode_count[0] // (2 * z_size))
            self.episode_count[0] += 1
        self.remaining_steps[0] -= 1
        draw_normals(self.rng_state, self.normals, m + self.noise_factor.shape[1])
        for i in range(n):
            row[i] = self.x[i]
        for i in range(m):
            u = self.exploration_deviation[i] * self.normals[i]
            for j in range(n):
                u -= K[i, j] * row[j]
            row[n + i] = u
        cost = 0.0
        for i in range(z_size):
            half_gradient = 0.5 * self.G[i, i] * row[i]
            for j in range(i):
                half_gradient += self.G[i, j] * row[j]
            cost += 2 * half_gradient * row[i]
        row[z_size + n] = cost
        for i in range(n):
            next_x = 0.0
            for j in range(z_size):
                next_x += self.F[i, j] * row[j]
            for j in range(self.noise_factor.shape[1]):
                next_x += self.noise_factor[i, j] * self.normals[m + j]
            row[z_size + i] = next_x
            self.x[i] = next_x
            if not abs(next_x) <= _RESET_MULTIPLE * self.start_deviation[i]:
                self.remaining_steps[0] = 0


class LinearSimulator(CompiledSource):
    """What `LinearQuadratic.simulator` returns."""

    def __init__(
        self,
        problem: LinearQuadratic,
        start_deviation: FloatArray,
        exploration_deviation: FloatArray,
        max_episode_steps: int,
    ) -> None:
        # Checked again, since the problem's attributes can have been replaced.
        self.problem = LinearQuadratic(problem.A, problem.B, problem.Q, problem.R, problem.N, problem.noise)
        n, m = self.problem.B.shape
        self.spaces = Spaces(Space(size=n), Space(size=m), is_interactive=True)
        self._F = np.hstack([self.problem.A, self.problem.B])
        variances, directions = np.linalg.eigh(self.problem.noise)
        is_noisy = variances > 0
        self._noise_factor = np.ascontiguousarray(directions[:, is_noisy] * np.sqrt(variances[is_noisy]))
        self._start_deviation = start_deviation
        self._exploration_deviation = exploration_deviation
        self._max_episode_steps = max_episode_steps

    def as_plant(self) -> Plant:
        """Return the same process as functions, for loops that JAX compiles."""
        normals = np.random.default_rng(0).normal(size=(_PLANT_START_COUNT, len(self._F)))
        return Plant(
            partial(_compute_next_state, self._F),
            partial(_compute_cost, self.problem.G),
            self._start_deviation * normals,
            exploration=self._exploration_deviation,
            noise=self.problem.noise,
            limit=self._max_episode_steps,
        )

    def make_simulator(self, seed: np.random.SeedSequence, state: RunState) -> LinearFeedbackSimulator:
        n, z_size = self._F.shape
        return LinearFeedbackSimulator(
            F=self._F,
            G=self.problem.G,
            noise_factor=self._noise_factor,
            start_deviation=self._start_deviation,
            exploration_deviation=self._exploration_deviation,
            max_episode_steps=self._max_episode_steps,
            x=state.declare_array("state", n),
            remaining_steps=state.declare_array("remaining_steps", 1, np.int64),
            episode_count=state.declare_array("episode_count", 1, np.int64),
            normals=state.declare_array("normals", z_size, is_scratch=True),
            rng_state=state.declare_rng(seed),
        )

    def get_identity(self) -> object:
        deviations = (self._start_deviation, self._exploration_deviation)
        return self._F, self.problem.G, self.problem.noise, deviations, self._max_episode_steps
