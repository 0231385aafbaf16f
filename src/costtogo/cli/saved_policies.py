"""Open a saved policy. The commands import this module only when they run, since it imports the library."""

from pathlib import Path

from costtogo.errors import InputError
from costtogo.loading import load
from costtogo.offline.policies import DecisionPolicy


def load_policy(path: Path) -> DecisionPolicy:
    policy = load(path)
    if not isinstance(policy, DecisionPolicy):
        raise InputError(
            f"{path} must hold a policy that 'improve' saved, but holds a {type(policy).__name__}"
        )
    return policy
