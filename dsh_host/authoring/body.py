"""A typed function as a `Body`. Each step is left out where the signature has no need of it."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from dsh_host.authoring.signature import Signature
from dsh_host.contract.callbacks import Body
from dsh_host.contract.results import ToolExecutionFailure, ToolExecutionSuccess
from dsh_host.schema.hints import Shape, ShapeError
from dsh_host.values.errors import ToolArgsError, ToolOutputError

type _Run = Callable[[Any, Any], Any]

_WHOLE_RESULT = "it is a nested call's whole result: return that result's .value or .text"


def body_for(name: str, function: Callable[..., Any], signature: Signature) -> Body:
    run = _caller(function, signature)
    if signature.output.needs_dump:
        run = _dumping(name, run, signature.output, signature.is_async)

    def check(arguments: Any) -> None:
        try:
            signature.arguments.loaded(arguments)
        except ShapeError as error:
            raise ToolArgsError(error.violations) from error

    uses_context = bool(signature.supplied)
    return Body(run, signature.is_async, uses_context, check if signature.arguments.can_fail else None)


def _caller(function: Callable[..., Any], signature: Signature) -> _Run:
    load = signature.arguments.load
    assert load
    supplied, fallbacks, positional = signature.supplied, signature.fallbacks, signature.positional
    arguments_only = not (supplied or fallbacks or positional)

    def run(arguments: Any, context: Any) -> Any:
        try:
            keywords = load(arguments)
        except ShapeError as error:
            raise ToolArgsError(error.violations) from error
        if arguments_only:
            return function(**keywords)
        for name, supply in supplied.items():
            keywords[name] = supply(context)
        for name in fallbacks.keys() - keywords.keys():
            keywords[name] = fallbacks[name]()
        return function(*[keywords.pop(name) for name in positional], **keywords)

    return run


def _dumping(name: str, run: _Run, output: Shape, is_async: bool) -> _Run:
    def dump(value: Any) -> Any:
        try:
            return output.dump(value)
        except ShapeError as error:
            if isinstance(value, (ToolExecutionSuccess, ToolExecutionFailure)):
                raise ToolOutputError(name, [_WHOLE_RESULT]) from None
            raise ToolOutputError(name, error.at("value").violations) from error

    async def dump_awaited(pending: Awaitable[Any]) -> Any:
        return dump(await pending)

    async def run_async(arguments: Any, context: Any) -> Any:
        return dump(await run(arguments, context))

    def run_plain(arguments: Any, context: Any) -> Any:
        value = run(arguments, context)  # a plain decorator may pass on its function's coroutine
        return dump_awaited(value) if inspect.isawaitable(value) else dump(value)

    return run_async if is_async else run_plain
