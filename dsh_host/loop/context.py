"""A task's isolation of context variables, without the price of a task."""

import types
from collections.abc import Callable, Coroutine, Generator
from contextvars import Context
from typing import Any


@types.coroutine
def run_in[T](context: Context, coroutine: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
    """Await `coroutine` in the current task, with `context` as its context variables."""
    resume: Callable[[Any], Any] = coroutine.send
    answer = None
    while True:
        try:
            request = context.run(resume, answer)
        except StopIteration as done:
            return done.value  # type: ignore[no-any-return]
        finally:
            answer = None  # an exception kept here would be in a cycle with its traceback
        try:
            answer = yield request
            resume = coroutine.send
        except BaseException as error:
            resume, answer = coroutine.throw, error
