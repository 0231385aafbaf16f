"""One run of a nonlinear TD method. It learns in blocks of a fixed size, so the caller's chunks do not matter."""

import jax
import numpy as np
import optax
import scipy.sparse
from numpy.typing import ArrayLike

from costtogo._utils.arguments import as_float_array
from costtogo._utils.types import Array, BoolArray, FloatArray
from costtogo.algorithms.linear.problem import BoundProblem
from costtogo.core.protocols import Action, Estimate, Learner, StepCallback, TransitionReader
from costtogo.core.readers import make_stepped_reader
from costtogo.core.simulators import CompiledSimulator
from costtogo.core.spaces import Space
from costtogo.core.state import RunState
from costtogo.core.transitions import Transitions, as_float_matrix, compare_states
from costtogo.errors import DivergenceError, PoorDataError
from costtogo.neural.normalization import compute_column_scales
from costtogo.neural.td_functions import get_parameters, make_default_network
from costtogo.neural.td_rules import Row, TDState, ValueModule, compute_values, run_on_block
from costtogo.neural.td_settings import NonlinearSettings
from costtogo.neural.validation import check_cost, check_flag, check_index, check_vector
from costtogo.policies import ValueBasedPolicy

_BLOCK_ROWS = 2048  # enough to amortize a compiled call; the loop is compiled for this one shape
_MIN_DISCOUNT_RATE = 0.01  # 1 - discount; the default network's scale assumes a horizon of at most 100
_DIVERGENCE_MULTIPLE = 1e12  # of the largest initial parameter or cost


def _declare_block(state: RunState, problem: BoundProblem) -> dict[str, Array]:
    """Declare the columns of the rows that have not been learned from yet."""
    is_discrete = bool(problem.basis.state_count)
    state_shape = (_BLOCK_ROWS,) if is_discrete else (_BLOCK_ROWS, problem.basis.space.size)
    state_dtype = np.int64 if is_discrete else np.float64
    return {
        "state": state.declare_array("state", state_shape, state_dtype),
        "action": state.declare_array("action", _BLOCK_ROWS, np.int64),
        "cost": state.declare_array("cost", _BLOCK_ROWS),
        "next_state": state.declare_array("next_state", state_shape, state_dtype),
        "terminated": state.declare_array("terminated", _BLOCK_ROWS, bool),
        "truncated": state.declare_array("truncated", _BLOCK_ROWS, bool),
    }


class TDLearner(Learner):
    """`module` gives the function's structure. `input_space` is that of the source's actions, if they are real."""

    def __init__(
        self,
        method: NonlinearSettings,
        problem: BoundProblem,
        module: ValueModule,
        input_space: Space | None,
        seed: np.random.SeedSequence,
        state: RunState,
    ) -> None:
        self._method = method
        self._problem = problem
        self._module = module
        self._input_space = input_space
        self._network_seed, action_seed = seed.generate_state(2)
        self._rng = np.random.default_rng(action_seed)  # only acting uses it, which is never checkpointed
        self._stepped_reader: TransitionReader | None = None
        self._has_trajectory = False

        theta = self._make_initial_theta(None)
        adam_state = None
        if method.step is None:
            adam_state = optax.ScaleByAdamState(
                count=state.declare_array("adam_count", 1, np.int32),
                mu=state.declare_array("adam_first_moment", len(theta)),
                nu=state.declare_array("adam_second_moment", len(theta)),
            )
        rule = method.make_rule(problem, len(theta), state.make_scope("rule"))
        self._state = TDState(state.declare_array("theta", len(theta), initial=theta), rule, adam_state)
        self._initial_magnitude = state.declare_array("initial_magnitude")
        self._learned_count = state.declare_array("learned_count", 1, np.int64)
        self._pending_count = state.declare_array("pending_count", 1, np.int64)
        self._block = _declare_block(state.make_scope("pending"), problem)
        # An environment's mask holds only until its next step, so each row keeps that of its next state.
        self._next_action_masks = state.declare_array(
            "pending/next_action_mask", (_BLOCK_ROWS, problem.basis.action_count or 1)
        )
        # Of the last row that was learned from.
        template = self._block["next_state"][:1]
        self._last_next_state = state.declare_array("last_next_state", template.shape, template.dtype)
        self._has_last_row_ended = state.declare_array("has_last_row_ended", 1, bool, initial=True)

    def _make_initial_theta(self, first_block: Transitions | None) -> FloatArray:
        """The default network takes its scales from the first block, once there is one."""
        if self._method.function is not None:
            return get_parameters(self._module)
        basis = self._problem.basis
        scales = None
        if first_block is not None:
            horizon = 1 / max(1 - self._method.discount, _MIN_DISCOUNT_RATE)
            cost_magnitude = np.sqrt(np.mean(first_block.cost**2)) or 1.0
            scales = np.array([horizon**0.5 * cost_magnitude])
            if not basis.state_count:
                states = first_block.state
                scales = np.r_[states.mean(axis=0), compute_column_scales(states), scales]
        rng = np.random.default_rng(self._network_seed)
        return get_parameters(make_default_network(basis, self._method.width, rng, scales))

    def _check_state(self, name: str, state: ArrayLike) -> int | FloatArray:
        basis = self._problem.basis
        if basis.state_count:
            return check_index(name, state, basis.state_count)
        return check_vector(name, state, basis.space.size)

    def _get_action_mask(self, state: int | FloatArray) -> FloatArray:
        action_mask = self._problem.action_mask
        return action_mask[int(state) if len(action_mask) > 1 else 0]  # one row serves every state

    def learn(self, chunk: Transitions) -> None:
        self._problem.check_chunk(chunk)
        columns = chunk.get_columns()
        if not self._problem.uses_actions:
            columns.pop("action", None)
        if not self._problem.basis.state_count:
            columns["state"] = as_float_matrix(chunk.state)
            columns["next_state"] = as_float_matrix(chunk.next_state)
        start = 0
        while start < len(chunk):
            offset = int(self._pending_count[0])
            row_count = min(len(chunk) - start, _BLOCK_ROWS - offset)
            for name, column in columns.items():
                self._block[name][offset : offset + row_count] = column[start : start + row_count]
            if self._problem.uses_actions and self._problem.spaces.allowed is not None:
                next_states = chunk.next_state[start : start + row_count]
                self._next_action_masks[offset : offset + row_count] = self._problem.action_mask[next_states]
            self._commit_rows(offset + row_count)
            start += row_count

    def observe(
        self,
        state: ArrayLike,
        action: ArrayLike | None,
        cost: float,
        next_state: ArrayLike,
        terminated: bool,
        truncated: bool,
    ) -> None:
        # The row is not part of the block until it is committed, so a failed check changes nothing.
        block = self._block
        row = int(self._pending_count[0])
        block["state"][row] = self._check_state("state", state)
        block["cost"][row] = check_cost(cost)
        block["next_state"][row] = self._check_state("next_state", next_state)
        if self._problem.uses_actions:
            block["action"][row] = check_index("action", action, self._problem.action_count)
            self._next_action_masks[row] = self._get_action_mask(block["next_state"][row])
        block["terminated"][row] = check_flag("terminated", terminated)
        block["truncated"][row] = check_flag("truncated", truncated)
        self._commit_rows(row + 1)

    def _commit_rows(self, row_count: int) -> None:
        """Accept the block's first `row_count` rows, and learn from them if they fill it."""
        if row_count < _BLOCK_ROWS:
            self._pending_count[0] = row_count
            return
        block = Transitions(**self._block)
        jax.tree.map(np.copyto, self._state, self._compute_next_state(block))
        self._last_next_state[0] = block.next_state[-1]
        self._has_last_row_ended[0] = block.terminated[-1] or block.truncated[-1]
        self._learned_count += _BLOCK_ROWS
        self._pending_count[0] = 0

    def _compute_next_state(self, block: Transitions) -> TDState:
        """Return the learner's state after up to one block of rows, without adopting it."""
        state = self._state
        if not self._learned_count[0]:
            state = state._replace(theta=self._make_initial_theta(block))
            self._initial_magnitude[0] = np.abs(state.theta).max()
        padded_rows = jax.tree.map(
            lambda column: np.resize(column, (_BLOCK_ROWS, *column.shape[1:])), self._make_rows(block)
        )
        with jax.enable_x64(True):
            state = jax.tree.map(
                np.asarray, run_on_block(self._module, state, padded_rows, np.array(len(block)))
            )
        magnitude = max(self._initial_magnitude[0], abs(block.cost).max(), 1)
        if not abs(state.theta).max() <= _DIVERGENCE_MULTIPLE * magnitude:
            raise DivergenceError(
                f"{type(self._method).__name__} diverged within {self._learned_count[0] + len(block):,} steps. "
                "Try a smaller step or the default one, or MSTD, which descends a loss"
            )
        return state

    def _find_continuations(self, block: Transitions) -> BoolArray:
        """Return whether each row starts where the previous one stopped, in the same episode."""
        previous_next_state = np.concatenate([self._last_next_state, block.next_state[:-1]])
        has_previous_ended = np.r_[self._has_last_row_ended, (block.terminated | block.truncated)[:-1]]
        return compare_states(previous_next_state, block.state) & ~has_previous_ended

    def _compute_auxiliary_features(self, states: Array) -> FloatArray:
        basis = self._problem.second_basis
        if basis is self._problem.basis:
            return np.zeros((len(states), 0))
        matrix = basis.compute_matrix(states) if basis.matrix is None else basis.matrix[states]
        return scipy.sparse.csr_array(matrix).toarray()

    def _make_rows(self, block: Transitions) -> Row:
        problem = self._problem
        assert block.action is not None
        step_indices = self._learned_count[0] + np.arange(len(block))
        return Row(
            state=block.state,
            action=block.action,
            cost=block.cost,
            next_state=block.next_state,
            discount=np.where(block.terminated, 0.0, self._method.discount),
            is_continuation=self._find_continuations(block),
            next_action_mask=self._next_action_masks[: len(block)],
            auxiliary_features=self._compute_auxiliary_features(block.state),
            step_size=self._method.compute_step_sizes(step_indices, problem.step_count),
        )

    def run_simulator(self, simulator: CompiledSimulator, step_count: int) -> None:
        if self._stepped_reader is None:
            self._stepped_reader = make_stepped_reader(simulator)
        self._stepped_reader.feed_learner(self, step_count)

    def make_step_callback(self) -> StepCallback:
        if self._has_trajectory and self._method.lam:
            raise self._method.make_requirement_error(
                "one environment, not a vector of them, to keep a trace"
            )
        self._has_trajectory = True
        return super().make_step_callback()

    def _compute_probabilities(self, state: int | FloatArray) -> FloatArray:
        """Return the behaviour's action probabilities. A table of one row serves every state."""
        problem = self._problem
        behaviour = problem.behaviour
        if not isinstance(behaviour, ValueBasedPolicy):
            assert behaviour is not None
            return behaviour[int(state) if len(behaviour) > 1 else 0]
        if not problem.uses_actions:  # the behaviour is uniform over the allowed actions
            q = np.zeros(problem.action_count)
        elif behaviour.of is not None:
            q = behaviour.of.q_at(state)
        else:
            with jax.enable_x64(True):
                q = np.asarray(compute_values(self._module, self._state.theta, np.array([state])))[0]
        policy = behaviour.freeze_at(int(self._learned_count[0]), problem.step_count)
        return policy.chances(q + self._get_action_mask(state))

    def act(self, state: ArrayLike) -> Action:
        checked_state = self._check_state("state", state)
        if self._input_space is None:
            probabilities = self._compute_probabilities(checked_state)
            threshold = self._rng.random() * probabilities.sum()
            return int(probabilities.cumsum().searchsorted(threshold, side="right"))
        if self._method.control is None:
            return self._input_space.sample(self._rng)
        return as_float_array("the output of control", self._method.control(np.asarray(state))).copy()

    def compute_estimate(self, is_final: bool) -> Estimate:
        pending_count = int(self._pending_count[0])
        if not (pending_count or self._learned_count[0]):
            raise PoorDataError("no transition has been seen yet")
        state = self._state
        if pending_count:
            state = self._compute_next_state(Transitions(**self._block)[:pending_count])
        return {"theta": np.array(state.theta)}

    def make_nan_estimate(self, is_final: bool) -> Estimate:
        return {"theta": np.full(len(self._state.theta), np.nan)}
