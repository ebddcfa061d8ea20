"""A tool's callbacks as the pipeline calls them: after it has validated the arguments itself."""

import inspect
from collections.abc import Callable
from typing import Any

import attrs


@attrs.frozen
class Body:
    """How to run a tool on valid, frozen arguments."""

    run: Callable[[Any, Any], Any]
    """Takes the arguments and the context. If `is_async`, it returns a coroutine."""
    is_async: bool
    uses_context: bool = True
    """If not, the context is None, and nothing need be spent on a signal that the body cannot read."""
    check: Callable[[Any], None] | None = None
    """Raises `ToolArgsError` for what fits the schema but is of no use to `run`, such as a bad date."""


@attrs.frozen(eq=False)
class Checked[F]:
    """A callback that validates its arguments for direct callers, and lets the pipeline skip that."""

    checked: Callable[..., Any]
    unchecked: F
    """A `Body` for `execute`; for any other callback, the function without the check."""
    parameters: object
    """The frozen schema that it checks. In a definition with another one, the check is kept."""

    def __call__(self, *args: Any) -> Any:
        return self.checked(*args)


def is_async_callable(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def unchecked(callback: Any, parameters: object) -> Any:
    if isinstance(callback, Checked) and callback.parameters is parameters:
        return callback.unchecked
    return callback


def body_of(execute: Any, parameters: object) -> Body:
    inner = unchecked(execute, parameters)
    if isinstance(inner, Body):
        return inner
    return Body(
        execute, execute.unchecked.is_async if isinstance(execute, Checked) else is_async_callable(execute)
    )
