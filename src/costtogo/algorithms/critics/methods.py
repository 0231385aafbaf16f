"""The four critics. They differ in what is modelled, V or Q, and in what is fitted, that function or its gradient."""

from functools import partial

from costtogo.algorithms.critics.gradient import GradientLearner
from costtogo.algorithms.critics.least_squares import LeastSquaresLearner
from costtogo.algorithms.critics.settings import CriticSettings
from costtogo.core.protocols import LearnerFactory
from costtogo.core.results import CriticResult
from costtogo.core.schema import declare_record
from costtogo.core.spaces import Spaces


@declare_record(
    "Critic",
    *("update", "discount", "iteration", "period", "K", "intercept", "step", "normalise", "initial"),
    *("A", "B", "Q", "R", "N"),
)
class Critic(CriticSettings):
    """The settings of all four critics. Below, z = (x, u), F = [A B], and z'Gz is the cost of a step.

    Args:
        update: "least-squares" keeps sufficient statistics and runs the mean recursion to its limit on them. It
            converges whenever the samples have full rank and the problem has a solution. "gradient" is the
            paper's rule. It converges near the optimum on samples from the optimal loop, and may diverge elsewhere.
        discount: γ, above 0 and at most 1.
        iteration: "greedy" improves the gain continually. "policy" evaluates each gain first, and needs a
            stabilising K.
        period: The number of samples between changes of the gain.
        K: The initial gain, for u = -Kx.
        intercept: Whether to fit a constant too. Without it, process noise biases HDP and ADHDP.
        step: The gradient rule's step size: a number or a schedule.
        normalise: Whether the gradient rule divides its step size by one plus the regressor's squared norm.
        initial: The gradient rule's first P or H.
        A: The state matrix. With B, it is identified from the samples if it is not given.
        B: The input matrix.
        Q: The state cost. With R and N, it is identified from the samples if it is not given.
        R: The input cost.
        N: The cross cost.
    """

    def prepare_learners(self, spaces: Spaces, step_count: int | None) -> LearnerFactory[CriticResult]:
        if spaces.action is None:
            raise self.make_requirement_error("the inputs that were applied, as `action`")
        learner_class = GradientLearner if self.update == "gradient" else LeastSquaresLearner
        return LearnerFactory(
            partial(learner_class, self, spaces.state.size, spaces.action.size), CriticResult
        )


@declare_record("HDP")
class HDP(Critic):
    """Heuristic dynamic programming: fit V(x) = x'Px to its backed-up value.

        gradient (29):   P ← P + α (c + γx⁺'Px⁺ - x'Px) xx',  with the cost of exploration subtracted from c
        least squares:   P ← min_u (G + γF'PF)

    It needs samples (x, u, c, x⁺) with exploration. To choose inputs it needs the plant and the cost, which
    it identifies unless they are given. See `Critic` for settings and convergence.

    >>> import costtogo as ctg
    >>> print(ctg.fit(ctg.HDP(), ctg.LinearQuadratic(2, 1, 1, 1).simulator(), 30, rng=0).P.round(4))
    [[4.2361]]
    """


@declare_record("DHP")
class DHP(Critic):
    """Dual heuristic programming: fit the gradient of V, 2Px, to the gradient of its backup.

        gradient (40):   P ← P + α sym(([I, -K'](Gz + γF'Px⁺) - Px) x'),  at the gain's own input

    It needs what HDP needs, and with least squares it is the same recursion. See `Critic`.

    >>> import costtogo as ctg
    >>> plant = ctg.LinearQuadratic(0.9, 1, 1, 1).simulator()
    >>> print(ctg.fit(ctg.DHP(update="gradient"), plant, 5000, rng=0).K.round(4))
    [[0.5377]]
    """

    fits_gradient = True


@declare_record("ADHDP")
class ADHDP(Critic):
    """Action-dependent HDP, which is Q-learning: fit Q(z) = z'Hz to its backed-up value.

        gradient (51):   H ← H + α (c + γz⁺'Hz⁺ - z'Hz) zz',  z⁺ = (x⁺, -Kx⁺)
        least squares:   H ← the regression of c + γ min_u z⁺'Hz⁺ on the products of z and a constant

    It needs samples (x, u, c, x⁺) with exploration, and no model. See `Critic`.

    >>> import costtogo as ctg
    >>> print(ctg.fit(ctg.ADHDP(), ctg.LinearQuadratic(2, 1, 1, 1).simulator(), 30, rng=0).K.round(4))
    [[1.618]]
    """

    action_dependent = True
    uses_model = False


@declare_record("ADDHP")
class ADDHP(Critic):
    """Action-dependent DHP: fit the gradient of Q, 2Hz, to the gradient of its backup.

        gradient (64):   H ← H + α sym((Gz + γF'[I, -K']Hz⁺ - Hz) z')
        least squares:   H ← G + γF'(min_u H)F

    It needs what HDP needs. With least squares its iterates are HDP's, shifted by half a step. See `Critic`.

    >>> import costtogo as ctg
    >>> print(ctg.fit(ctg.ADDHP(Q=1, R=1), ctg.LinearQuadratic(2, 1, 1, 1).simulator(), 5, rng=0).K.round(4))
    [[1.618]]
    """

    action_dependent = True
    fits_gradient = True
