"""What a function takes and returns, read from its signature, its hints and its docstring."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from functools import partial
from inspect import Parameter
from typing import Annotated, Any, Union, get_args, get_origin

import attrs

from dsh_host.authoring.source import Source
from dsh_host.contract.executions import DEP, Dep, ToolExecution, ToolRunContext
from dsh_host.schema.hints import HintError, Shape
from dsh_host.schema.hints.builder import alias_value, is_alias, new_scope
from dsh_host.schema.hints.docstring import parse_docstring
from dsh_host.schema.hints.fields import ABSENT, Field, dict_node, noted
from dsh_host.schema.hints.node import Node
from dsh_host.schema.hints.scope import Scope
from dsh_host.values.frozen import JsonObject
lazy from dsh_host.schema.hints.pydantic_types import is_field_info

_WHOLE_HINT = "Dep[...] must be the whole hint of a parameter"
_OPTIONAL_CONTEXT = [(ToolRunContext, type(None)), (type(None), ToolRunContext)]
_PLAIN_DEFAULTS = (type(None), bool, int, float, str)


@attrs.define
class Signature:
    """How the model's arguments, the context and the deps become a call."""

    description: str
    is_async: bool
    needs_self: bool
    """Whether this is a method in its class body, which cannot run until it is bound."""
    parameters: JsonObject
    arguments: Node
    supplied: Mapping[str, Callable[[ToolRunContext], Any]]
    """The parameters that come from the context."""
    fallbacks: Mapping[str, Callable[[], Any]]
    """The defaults that Python will not apply itself."""
    positional: tuple[str, ...]
    output: Shape


def read_signature(function: Any) -> Signature:
    """Raises `HintError`, which names the parameter."""
    source = Source.of(function)
    if inspect.isgeneratorfunction(source.function) or inspect.isasyncgenfunction(source.function):
        raise HintError("a generator cannot be a tool: return one value, and report with context.progress()")
    is_class_method = isinstance(function, classmethod)
    signature = inspect.signature(
        function.__func__ if is_class_method else function, annotation_format=Format.FORWARDREF
    )
    parameters = [each for each in signature.parameters.values() if each.name not in source.fixed]
    needs_self = is_class_method or _awaits_instance(function, parameters)
    description, docs = parse_docstring(source.docstring)
    reader = _Parameters(new_scope("input", source.function, [(DEP, _WHOLE_HINT)]), docs)
    outputs = new_scope("output", source.function)
    try:
        for parameter in parameters[needs_self:]:
            place = f'parameter "{parameter.name}"'
            reader.add(parameter)
        place = "return hint"
        hint = signature.return_annotation
        returns = outputs.node(Any if hint is signature.empty else hint)
    except HintError as error:
        raise HintError(f"{place}: {error}") from error.__cause__
    except RecursionError:
        raise HintError(f"{place}: the type grows without end") from None
    arguments = dict_node(reader.fields)
    return Signature(
        description,
        source.is_async,
        needs_self,
        reader.scope.definitions.attach(arguments.schema),
        arguments,
        reader.supplied,
        reader.fallbacks,
        tuple(reader.positional),
        Shape.of(returns, outputs),
    )


def _awaits_instance(function: Any, parameters: list[Parameter]) -> bool:
    if not parameters or parameters[0].name != "self" or inspect.ismethod(function):
        return False
    return bool(getattr(function, "__qualname__", "").rpartition(".")[0].rpartition("<locals>")[2])


class _Parameters:
    def __init__(self, scope: Scope, docs: Mapping[str, str]) -> None:
        self.scope = scope
        self.docs = docs
        self.fields: list[Field] = []
        self.supplied: dict[str, Callable[[ToolRunContext], Any]] = {}
        self.fallbacks: dict[str, Callable[[], Any]] = {}
        self.positional: list[str] = []

    def add(self, parameter: Parameter) -> None:
        name, kind = parameter.name, parameter.kind
        if kind is Parameter.VAR_POSITIONAL or kind is Parameter.VAR_KEYWORD:
            raise HintError("a model cannot fill *args or **kwargs: name each parameter")
        if parameter.annotation is Parameter.empty:
            raise HintError("it has no type hint (for any JSON value, write Any)")
        hint = self.scope.resolve(parameter.annotation)
        default = ABSENT if parameter.default is Parameter.empty else parameter.default
        if kind is Parameter.POSITIONAL_ONLY:
            self.positional.append(name)
        if supply := self._supplier(hint):
            self.supplied[name] = supply
        elif default is not ABSENT and not isinstance(default, _PLAIN_DEFAULTS) and is_field_info(default):
            self._add_field_info(name, hint, default)
        else:
            if kind is Parameter.POSITIONAL_ONLY and default is not ABSENT:
                self.fallbacks[name] = lambda: default
            self._add_field(name, hint, default, required=default is ABSENT)

    def _add_field(self, name: str, hint: Any, default: Any, *, required: bool) -> None:
        self.fields.append(Field(name, noted(self.scope.node(hint), self.docs.get(name), default), required))

    def _add_field_info(self, name: str, hint: Any, info: Any) -> None:
        """A parameter written as `limit: int = Field(10, gt=0)`."""
        required = info.is_required()
        if not required:
            self.fallbacks[name] = partial(info.get_default, call_default_factory=True)
        default = ABSENT if required or info.default_factory else info.default
        self._add_field(name, Annotated[hint, info], default, required=required)

    def _supplier(self, hint: Any) -> Callable[[ToolRunContext], Any] | None:
        """How to get a parameter with this hint from the context. None if it is the model's to give."""
        if type(hint) is type:
            return _whole_context if hint is ToolRunContext or hint is ToolExecution else None
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Dep or (origin is Annotated and any(item is DEP for item in arguments)):
            wanted = self.scope.resolve(arguments[0])
            kind = get_origin(wanted) or wanted
            if kind is Union or not isinstance(kind, type):
                raise HintError(f"Dep[...] takes one class, not {wanted!r}")
            return lambda context: context.require(kind)
        if origin is Union:
            if any(get_origin(member) is Dep for member in arguments):
                raise HintError(_WHOLE_HINT)
            return _whole_context if arguments in _OPTIONAL_CONTEXT else None
        if origin is Annotated or is_alias(hint):
            return self._supplier(arguments[0] if arguments else alias_value(hint))
        return None


def _whole_context(context: ToolRunContext) -> ToolRunContext:
    return context
