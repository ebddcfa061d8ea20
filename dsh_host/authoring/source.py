"""Finds the function behind a callable."""

import inspect
from functools import partial
from typing import Any

import attrs

from dsh_host.contract.callbacks import is_async_callable


@attrs.define
class Source:
    """The function that was written, inside any partials, bound methods and decorators."""

    function: Any
    is_async: bool = False
    fixed: frozenset[str] = frozenset()
    """The keywords that a partial has set. They are not the model's to change."""
    docstring: str | None = None

    @classmethod
    def of(cls, outermost: Any) -> Source:
        source, decided = cls(outermost), False
        while True:
            function = source.function
            if not decided:
                # The outermost `def` decides: a plain wrapper may block, whatever is inside it.
                source.is_async = is_async_callable(function)
                decided = source.is_async or inspect.isfunction(function)
            if function.__doc__ is not type(function).__doc__:
                source.docstring = source.docstring or function.__doc__
            if isinstance(function, partial):
                source.function, source.fixed = function.func, source.fixed.union(function.keywords)
            elif inspect.ismethod(function):
                source.docstring = source.docstring or inspect.getdoc(function)  # perhaps a base's
                source.function = function.__func__
            elif hasattr(function, "__wrapped__"):
                source.function = function.__wrapped__
            elif inspect.isroutine(function) or isinstance(function, type):
                return source
            else:
                source.function = type(function).__call__
                source.docstring = source.docstring or source.function.__doc__ or function.__doc__
