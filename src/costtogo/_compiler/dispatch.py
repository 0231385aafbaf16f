"""Compile kernels. Every Numba option is set here.

A *component* is a NamedTuple of arrays and numbers, with methods. A function from `make_generic` selects the
method by the component's class at compile time. One loop thus serves every combination of components with no
call overhead, and can be cached, which Numba's jitted classes and function arguments cannot.
"""

import contextlib
import functools
import hashlib
import types
from collections.abc import Callable
from typing import Any, Concatenate

import numba
from numba.core import event
from numba.extending import overload, register_jitable

from costtogo._compiler.cache import KernelCache, hash_sources

_INLINE_OPTIONS = {"error_model": "numpy", "forceinline": True}


def _is_in_package(module_name: str) -> bool:
    return module_name.startswith("costtogo.")


def _make_dispatcher(function: Callable[..., Any], classes: tuple[type, ...], *, may_allocate: bool) -> Any:
    module_names = {function.__module__, *(cls.__module__ for cls in classes)}
    # The cache would pickle a user's class, and could not tell when its source changes.
    is_cacheable = all(map(_is_in_package, module_names))
    sources = hash_sources(filter(_is_in_package, module_names))
    key = hashlib.sha256(repr((sources, classes, numba.config.BOUNDSCHECK)).encode()).hexdigest()
    renamed = types.FunctionType(function.__code__, function.__globals__, function.__name__)
    renamed.__qualname__ = f"{function.__qualname__}_{key[:16]}"  # this names the cache files
    # Without Numba's runtime there is no reference counting, which would cost more than a learning step.
    dispatcher = numba.njit(nogil=True, error_model="numpy", _nrt=may_allocate)(renamed)
    if is_cacheable:
        with contextlib.suppress(RuntimeError):  # no cache directory is writable
            dispatcher._cache = KernelCache(renamed)
    return dispatcher


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate an entry point that takes arrays and numbers. It may allocate, and checks no bounds."""
    return _make_dispatcher(function, (), may_allocate=True)


def inline[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function that kernels inline. Python can call it too."""
    return register_jitable(**_INLINE_OPTIONS)(function)


def helper[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function that kernels call, and that is too large to gain from inlining."""
    return register_jitable(error_model="numpy")(function)


def _find_component_classes(*components: object) -> tuple[type, ...]:
    """List the classes of nested NamedTuples, breadth first. Every run pays for this, so it does not recurse."""
    pending = [component for component in components if isinstance(component, tuple)]
    for component in pending:
        pending += [field for field in component if isinstance(field, tuple)]
    return tuple([type(component) for component in pending if type(component) is not tuple])


@functools.cache
def _get_dispatcher(function: Callable[..., Any], classes: tuple[type, ...]) -> Any:
    return _make_dispatcher(function, classes, may_allocate=False)


def compile_for[**P, R](function: Callable[P, R], *components: object) -> Callable[P, R]:
    """Compile the entry point `function`, which must not allocate, for the classes of `components`."""
    return _get_dispatcher(function, _find_component_classes(*components))


def bind_component[C, **P, R](
    function: Callable[Concatenate[C, P], R], component: C, *example_arguments: object
) -> Callable[P, R]:
    """Compile `function` and fix its first argument, for calls too short to afford Numba's type dispatch.

    Later arguments must have the types of `example_arguments`.
    """
    dispatcher = _get_dispatcher(function, _find_component_classes(component))
    compiled = dispatcher.compile(tuple(map(numba.typeof, (component, *example_arguments))))
    return functools.partial(compiled, component)


def make_generic[**P, R](protocol_method: Callable[P, R]) -> Callable[P, R]:
    """Make a function `f(component, ...)` that calls the component's implementation of a protocol's method.

    Compiled code cannot call methods of a NamedTuple directly. The function works in Python too.
    """
    method_name = protocol_method.__name__

    def call_method(component: Any, *arguments: Any) -> Any:
        return getattr(type(component), method_name)(component, *arguments)

    @overload(call_method, strict=False, jit_options=_INLINE_OPTIONS)
    def select_method(component: Any, *arguments: Any) -> Any:
        return getattr(component.instance_class, method_name)

    return call_method  # type: ignore[return-value]


class _FirstCompilationListener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self.callback: Callable[[], None] | None = callback

    def on_start(self, _: event.Event) -> None:
        if self.callback:
            self.callback()
        self.callback = None

    def on_end(self, _: event.Event) -> None:
        pass


def notify_on_compilation(callback: Callable[[], None]) -> None:
    """Call `callback` once, when the next kernel starts to compile."""
    event.register("numba:compile", _FirstCompilationListener(callback))
