"""`diagnose`: the entry point for every family of methods."""

from functools import singledispatch

from costtogo.algorithms.critics.methods import Critic
from costtogo.algorithms.linear.method import LinearMethod
from costtogo.diagnostics.critics import diagnose_critic
from costtogo.diagnostics.diagnosis import Diagnosis
from costtogo.diagnostics.linear import diagnose_linear
from costtogo.errors import InputError
from costtogo.models.finite import FiniteMDP
from costtogo.models.linear_quadratic import LinearQuadratic
from costtogo.sources.conversion import SourceLike


@singledispatch
def _diagnose_family(algorithm: object, source: object) -> Diagnosis:
    raise InputError(f"algorithm must be a linear method or a quadratic critic, but is {algorithm!r}")


_diagnose_family.register(LinearMethod, diagnose_linear)
_diagnose_family.register(Critic, diagnose_critic)


def diagnose(algorithm: LinearMethod | Critic, source: FiniteMDP | LinearQuadratic | SourceLike) -> Diagnosis:
    """Predict whether a method converges on a model or a log, to what, and how fast.

    Args:
        algorithm: A method with linear features, or a quadratic critic. Your own rule needs the method
            `get_mean_update`.
        source: A model, its simulator with a fixed behaviour, or a log. A simulator's time limit is ignored.

    Returns:
        The diagnosis. Print it for advice.

    >>> import costtogo as ctg
    >>> mdp, discount, features, policy, behaviour = ctg.problems.baird()
    >>> diagnose(ctg.TD(features, discount=discount, policy=policy), mdp.simulator(behaviour)).converges
    False
    """
    return _diagnose_family(algorithm, source)
