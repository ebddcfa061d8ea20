"""Plain methods made from the async API's own, so that signatures and docstrings are written once."""

from collections.abc import Awaitable, Callable
from functools import partial, wraps
from typing import Any, Concatenate

from dsh_host.registry.scope import Disposer
from dsh_host.sync.portal import Portal


class Mirror[I]:
    """Stands for an object that lives on the host's loop."""

    def __init__(self, portal: Portal, inner: I) -> None:
        self._portal = portal
        self._inner = inner

    def __repr__(self) -> str:
        return repr(self._inner)


def awaited[I, **P, T](
    method: Callable[Concatenate[I, P], Awaitable[T]],
) -> Callable[Concatenate[Mirror[I], P], T]:
    @wraps(method)
    def blocking(self: Mirror[I], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._portal.run(partial(method, self._inner, *args, **kwargs))

    return blocking


def called[I, **P, T](method: Callable[Concatenate[I, P], T]) -> Callable[Concatenate[Mirror[I], P], T]:
    @wraps(method)
    def on_the_loop(self: Mirror[I], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._portal.call(partial(method, self._inner, *args, **kwargs))

    return on_the_loop


def adding[I, **P](
    method: Callable[Concatenate[I, P], Disposer],
) -> Callable[Concatenate[Mirror[I], P], Disposer]:
    """`called`, for a method whose disposer must run on the loop too."""
    add = called(method)

    @wraps(method)
    def with_disposer(self: Mirror[I], /, *args: P.args, **kwargs: P.kwargs) -> Disposer:
        return partial(self._portal.call, add(self, *args, **kwargs))

    return with_disposer


class Attribute[T]:
    """A read-only attribute. One that is `computed` is read on the loop."""

    def __init__(self, *, computed: bool = False) -> None:
        self._computed = computed

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, mirror: Mirror[Any], owner: type) -> T:
        read: Callable[[], T] = partial(getattr, mirror._inner, self._name)
        return mirror._portal.call(read) if self._computed else read()
