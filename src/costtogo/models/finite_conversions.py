"""Convert the finite models of pymdptoolbox, QuantEcon and Gymnasium. Costs are negated rewards."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, SupportsFloat

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_finite_array, as_float_array
from costtogo._utils.extras import import_optional
from costtogo._utils.types import FloatArray, IntArray, Matrix
from costtogo.errors import InputError
from costtogo.models.finite_outcomes import Outcomes
from costtogo.models.finite_validation import MatrixLike, as_matrix_or_tensor, check_model_size

if TYPE_CHECKING:
    import gymnasium

_MAX_INDEX = 2**53  # a larger index is rejected for its memory, and must not overflow before that
_NEUTRAL_WRAPPER_NAMES = (
    "TimeLimit",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "HumanRendering",
    "Autoreset",
)

type _RewardFunction = Callable[[SupportsFloat], SupportsFloat]
#: An array [a, s, s'], or a sequence of sparse matrices [s, s'].
type ActionMatrices = ArrayLike | Sequence[scipy.sparse.sparray | scipy.sparse.spmatrix]


class GymnasiumModel(NamedTuple):
    """The model of an environment. Unlike in a matrix, a pair may have several outcomes with one next state."""

    outcomes: Outcomes
    state_count: int
    terminal_states: IntArray
    start: FloatArray | None
    max_episode_steps: int | None


def _is_sparse_sequence(value: ActionMatrices) -> bool:
    is_sequence = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return is_sequence and any(map(scipy.sparse.issparse, value))  # type: ignore[arg-type]


def _interleave_actions(name: str, matrices: ActionMatrices) -> Matrix:
    """Convert matrices [a][s, s'] to a dense array [s, a, s'] or a sparse matrix [s·actions + a, s']."""
    if _is_sparse_sequence(matrices):
        stacked = scipy.sparse.hstack(matrices)
        return stacked.reshape(-1, stacked.shape[0])
    array = as_float_array(name, matrices)
    if array.ndim != 3 or array.shape[1] != array.shape[2]:
        raise InputError(f"{name} must have shape [a, s, s'], but has shape {array.shape}")
    return array.swapaxes(0, 1)


def convert_mdptoolbox(P: ActionMatrices, reward: ActionMatrices) -> tuple[Matrix, Matrix]:
    """Return the arguments `P` and `cost` of `FiniteMDP`."""
    transitions = _interleave_actions("P", P)
    if _is_sparse_sequence(reward):
        rewards = _interleave_actions("reward", reward)
        expected_reward = (
            scipy.sparse.coo_array(rewards).multiply(transitions.reshape(rewards.shape)).sum(axis=1)
        )
        return transitions, -np.reshape(expected_reward, (rewards.shape[1], -1))
    rewards = as_float_array("reward", reward)
    if rewards.ndim == 3:
        rewards = _interleave_actions("reward", rewards)
    return transitions, -rewards


def _as_indices(name: str, value: ArrayLike, length: int, bound: float) -> IntArray:
    """Convert `value` to `length` integers in [0, bound)."""
    array = as_finite_array(name, value)
    if array.shape != (length,):
        raise InputError(
            f"{name} must have shape ({length},), like the rows of Q, but has shape {array.shape}"
        )
    is_invalid = (array < 0) | (array >= bound) | (array % 1 != 0)
    if is_invalid.any():
        index = is_invalid.argmax()
        raise InputError(f"{name}[{index}] must be an integer in [0, {bound}), but is {array[index]:g}")
    return array.clip(max=_MAX_INDEX).astype(np.int64)


def convert_quantecon(
    R: ArrayLike, Q: MatrixLike, s_indices: ArrayLike | None, a_indices: ArrayLike | None
) -> tuple[MatrixLike, FloatArray]:
    """Return the arguments `P` and `cost` of `FiniteMDP`."""
    rewards = as_float_array("R", R)
    if s_indices is None and a_indices is None:
        return Q, -rewards
    if s_indices is None or a_indices is None:
        raise InputError("s_indices and a_indices must be given together, but one of them is None")
    rows = as_matrix_or_tensor("Q", Q)
    if rows.ndim != 2 or rewards.shape != rows.shape[:1] or 0 in rows.shape:
        raise InputError(
            f"with s_indices, R and Q must have shapes (pairs,) and (pairs, states), but have shapes "
            f"{rewards.shape} and {rows.shape}"
        )
    row_count, state_count = rows.shape
    states = _as_indices("s_indices", s_indices, row_count, state_count)
    actions = _as_indices("a_indices", a_indices, row_count, np.inf)
    action_count = int(actions.max()) + 1
    check_model_size(state_count, action_count, 0, "number the actions from 0 without gaps")
    pairs = states * action_count + actions
    listing_counts = np.bincount(pairs)
    if listing_counts.max() > 1:
        state, action = divmod(int(listing_counts.argmax()), action_count)
        raise InputError(f"s_indices and a_indices list state {state} with action {action} more than once")
    cost = np.full(state_count * action_count, np.inf)
    cost[pairs] = -rewards
    entries = scipy.sparse.coo_array(rows)
    P = scipy.sparse.coo_array((entries.data, (pairs[entries.row], entries.col)), (len(cost), state_count))
    return P, cost.reshape(state_count, action_count)


def _inspect_wrappers(env: gymnasium.Env) -> tuple[list[_RewardFunction], int | None]:
    """Return the wrappers' reward functions, innermost first, and their shortest time limit."""
    gym = import_optional("gymnasium", "gym")
    # These forward the actions, rewards and termination unchanged. A subclass that overrides `step` may not.
    neutral_classes = [gym.Wrapper, gym.ObservationWrapper]
    neutral_classes += [getattr(gym.wrappers, name) for name in _NEUTRAL_WRAPPER_NAMES]
    neutral_steps = {wrapper_class.step for wrapper_class in neutral_classes}
    neutral_resets = {wrapper_class.reset for wrapper_class in neutral_classes}
    reward_functions: list[_RewardFunction] = []
    time_limits = []
    wrapper = env
    while isinstance(wrapper, gym.Wrapper):
        wrapper_class = type(wrapper)
        if wrapper_class in (gym.wrappers.TransformReward, gym.wrappers.ClipReward):
            reward_functions.insert(0, wrapper.reward)
        elif wrapper_class.step not in neutral_steps or wrapper_class.reset not in neutral_resets:
            raise InputError(
                f"env is wrapped in {wrapper_class.__name__}, whose effect on the transition table is unknown. "
                "Express a change of the rewards with TransformReward, or pass env.unwrapped to ignore the wrappers"
            )
        if isinstance(wrapper, gym.wrappers.TimeLimit):
            time_limits.append(wrapper._max_episode_steps)  # env.spec holds only the outermost limit
        wrapper = wrapper.env
    return reward_functions, min(time_limits, default=None)


def _transform_rewards(rewards: FloatArray, function: _RewardFunction) -> FloatArray:
    transformed = as_finite_array("reward", [float(function(reward)) for reward in rewards.tolist()])
    if not np.array_equal(transformed, [float(function(reward)) for reward in rewards.tolist()]):
        raise InputError("the function of TransformReward must be deterministic, but two calls differ")
    return transformed


def convert_gymnasium(env: gymnasium.Env) -> GymnasiumModel:
    """Read the table `env.unwrapped.P`, in which P[s][a] lists (probability, next state, reward, terminated)."""
    table = getattr(env.unwrapped, "P", None)
    if not isinstance(table, dict):
        raise InputError(f"env must have a transition table in env.unwrapped.P, but {env.unwrapped} has none")
    if getattr(env.unwrapped, "fickle_passenger", False):
        raise InputError("env must have fickle_passenger=False, since the transition table omits its effect")
    reward_functions, max_episode_steps = _inspect_wrappers(env)
    state_count = len(table)
    action_count = len(table[0])
    rows = [
        (state * action_count + action, *outcome)
        for state in range(state_count)
        for action in range(action_count)
        for outcome in table[state][action]
        if outcome[0] != 0
    ]
    pair, probability, next_state, reward, terminated = map(np.array, zip(*rows, strict=True))
    for function in reward_functions:
        reward = _transform_rewards(reward, function)
    start = getattr(env.unwrapped, "initial_state_distrib", None)

    # A goal need not be absorbing, and a transition that terminates may lead to an ordinary state.
    end_states = next_state[terminated]
    is_from_end_state = np.isin(pair // action_count, end_states)
    terminal_states = np.setdiff1d(end_states, next_state[~terminated & ~is_from_end_state])
    if start is not None:
        terminal_states = terminal_states[np.asarray(start)[terminal_states] == 0]

    row_offsets = np.searchsorted(pair, np.arange(state_count * action_count + 1))
    outcomes = Outcomes(row_offsets, next_state, probability, -1.0 * reward, terminated)
    return GymnasiumModel(outcomes, state_count, terminal_states, start, max_episode_steps)
