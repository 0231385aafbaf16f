"""Optional dependencies."""

import contextlib
import importlib
from collections.abc import Iterator
from concurrent.futures import Executor
from types import ModuleType

from costtogo._utils.executors import report_worker_failures, wait_for_worker
from costtogo.errors import CostToGoError, InputError

_CONNECTION_TIMEOUT_SECONDS = 10


class MissingExtraError(CostToGoError, ImportError):
    """A feature needs a package that is not installed."""


def import_optional(module_name: str, extra: str) -> ModuleType:
    """Import a module that the given extra installs."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        raise MissingExtraError(f"this needs {module_name}: pip install 'costtogo[{extra}]'") from error


@contextlib.contextmanager
def open_cluster(address: str | None) -> Iterator[Executor | None]:
    """Yield the executor of the Dask scheduler at `address` once it has a worker, or None if there is no address."""
    if address is None:
        yield None
        return
    distributed = import_optional("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CONNECTION_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, report_worker_failures():
        executor = client.get_executor(pure=False)
        wait_for_worker(executor)
        yield executor
