"""`@tool`: a definition from a function's hints and docstring."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Concatenate, Never, Protocol, Self, TypedDict, Unpack, overload

import attrs

from dsh_host.authoring.body import body_for
from dsh_host.authoring.gate import Gate
from dsh_host.authoring.options import check_options
from dsh_host.authoring.rendering import LooseRenderer, renderer_for
from dsh_host.authoring.signature import Signature, read_signature
from dsh_host.contract.callbacks import Body
from dsh_host.contract.definitions import ContentRewriter, ToolDefinition, ToolOutput
from dsh_host.contract.results import ToolResult
from dsh_host.contract.subjects import Subject, ToolHints
from dsh_host.schema.hints import HintError
from dsh_host.values.cards import ToolCallView, ToolResultView
from dsh_host.values.frozen import FrozenDict, JsonObject, JsonValue
from dsh_host.values.text import did_you_mean


class ToolOptions(TypedDict, total=False):
    """The keywords of `@tool`. A function of the arguments gets them as JSON, with the defaults filled in."""

    name: str | None
    description: str | None
    concurrency_safe: Callable[[Any], bool] | bool | None
    timeout_ms: float | None
    needs_approval: Callable[[Any], bool] | bool
    subjects: Callable[[Any], Iterable[Subject]] | None
    hints: ToolHints | None
    render: LooseRenderer | None
    presentation_meta: Callable[[Any, Any], JsonValue] | None
    project_content: ContentRewriter | None
    finalize_content: ContentRewriter | None
    present_call: Callable[[Any], ToolCallView | None] | None
    present_result: Callable[[Any, ToolResult], ToolResultView | None] | None


@attrs.frozen(kw_only=True, eq=False, repr=False)
class FunctionTool[**P, R](ToolDefinition):
    """A definition that can still be called like its function, which then checks and converts nothing."""

    function: Callable[P, R]
    _signature: Signature

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__[S, **Q](
        self: FunctionTool[Concatenate[S, Q], R], instance: S, owner: type | None = None, /
    ) -> FunctionTool[Q, R]: ...
    @overload
    def __get__(self, instance: object, owner: type | None = None, /) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None, /) -> Any:
        if not self._signature.needs_self:
            return self
        bound = self.function.__get__(instance, owner)
        if bound is self.function:
            return self
        signature = attrs.evolve(self._signature, needs_self=False)
        execute = Gate(signature.parameters, _body(self.name, bound, signature)).execute()
        return attrs.evolve(self, function=bound, signature=signature, execute=execute)

    @property
    def __wrapped__(self) -> Callable[P, R]:
        return self.function

    @property
    def __name__(self) -> str:
        return self.name

    @property
    def __doc__(self) -> str | None:  # type: ignore[override]
        return self.function.__doc__

    def __repr__(self) -> str:
        return f"<tool {self.name!r}>"


class _Decorator(Protocol):
    def __call__[**P, R](self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool[**P, R](function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> _Decorator: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a tool of an async or plain function, with schemas from its type hints and docstring.

    Raises `TypeError`, naming the tool and the parameter, for a hint that has no JSON form.
    """
    for keyword in options.keys() - ToolOptions.__optional_keys__:
        near = did_you_mean(keyword, ToolOptions.__optional_keys__)
        raise TypeError(f'tool() has no keyword "{keyword}"' + (f": {near}" if near else ""))
    if function is None:
        return lambda function: _define(function, options)
    return _define(function, options)


def _define(function: Any, options: ToolOptions) -> FunctionTool[..., Any]:
    if not callable(function) and not isinstance(function, classmethod):
        raise TypeError(f"tool() takes a function, not {type(function).__name__}; write a name as name=...")
    name = options.get("name") or _name_of(function)
    check_options(name, options)
    try:
        signature = read_signature(function)
    except HintError as error:
        raise HintError(f'tool "{name}": {error}') from error.__cause__
    gate = Gate(signature.parameters, _body(name, function, signature))
    filled = _filling_defaults(signature.parameters)
    description = options.get("description")
    return FunctionTool(
        name=name,
        description=signature.description if description is None else description,
        parameters=signature.parameters,
        output=ToolOutput(
            signature.output.schema,
            renderer_for(signature.output, filled(options.get("render"))),
            filled(options.get("presentation_meta")),
            "full",
        ),
        execute=gate.execute(),
        project_content=options.get("project_content"),
        finalize_content=options.get("finalize_content"),
        timeout_ms=options.get("timeout_ms"),
        is_concurrency_safe=gate.optional(filled(options.get("concurrency_safe")), if_invalid=False),
        needs_approval=filled(options.get("needs_approval", False)),
        subjects=filled(options.get("subjects")),
        hints=options.get("hints"),
        present_call=gate.optional(filled(options.get("present_call"))),
        present_result=gate.optional(filled(options.get("present_result"))),
        function=function,
        signature=signature,
    )


def _name_of(function: Any) -> str:
    while isinstance(function, partial) and not hasattr(function, "__name__"):
        function = function.func
    name: str = getattr(function, "__name__", type(function).__name__)
    if name == "<lambda>":
        raise TypeError("a lambda has no name for its tool: give one as name=...")
    return name


def _body(name: str, function: Any, signature: Signature) -> Body:
    def unbound(arguments: object, context: object) -> Never:
        raise TypeError(f'tool "{name}" is a method: register it from an instance, not from its class')

    return Body(unbound, signature.is_async) if signature.needs_self else body_for(name, function, signature)


def _filling_defaults(parameters: JsonObject) -> Callable[[Any], Any]:
    """A decorator for callbacks, so that they see the arguments that the function will."""
    defaults = {key: each["default"] for key, each in parameters["properties"].items() if "default" in each}

    def decorate(callback: Any) -> Any:
        if not defaults or not callable(callback):
            return callback
        return lambda arguments, *rest: callback(FrozenDict(defaults, **arguments), *rest)

    return decorate
