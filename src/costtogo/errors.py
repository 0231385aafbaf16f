"""The errors and warnings that the library raises deliberately."""


class CostToGoError(Exception):
    """The base class of the library's errors."""


class InputError(CostToGoError, ValueError):
    """An argument or a file cannot be used as given."""


class NoSolutionError(InputError):
    """The problem is well formed, but has no finite, stabilising or verifiable solution."""


class PoorDataError(InputError):
    """The samples are too few, or rank deficient, and do not determine the answer."""


class DivergenceError(CostToGoError):
    """A learner's estimate diverged."""


class UntrustedError(CostToGoError):
    """The operation needs a trusted result, and this one failed its verdict."""


class CostToGoWarning(UserWarning):
    """A result was returned, but it may not be what the caller expects."""
