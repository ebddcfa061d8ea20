"""Tells the kinds of hint apart, and hands each to the module that knows it."""

import typing
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Annotated, Any, Literal, NewType, Self, TypeVar, Union, get_args, get_origin

from dsh_host.schema.hints.definitions import Definitions
from dsh_host.schema.hints.errors import HintError
from dsh_host.schema.hints.node import EVERY_KIND, Node
from dsh_host.schema.hints.scalars import ANY, PLAIN, choice_node, text_node
from dsh_host.schema.hints.scope import Mode, Scope
lazy from dsh_host.schema.hints import classes, containers, metadata, pydantic_types, unions

_QUALIFIERS = (typing.Required, typing.NotRequired, typing.ReadOnly, typing.Final)


def new_scope(mode: Mode, owner: Any = None, refused: Sequence[tuple[object, str]] = ()) -> Scope:
    """The scope of a new schema, whose hints were written in `owner`."""
    return Scope(mode, Definitions(), _build, refused, owner, {})


def is_alias(hint: object) -> bool:
    return type(hint).__name__ == "TypeAliasType"  # typing_extensions has its own


def alias_value(alias: Any) -> Any:
    try:
        return alias.__value__
    except NameError as error:
        raise HintError(f"cannot evaluate {alias.__name__} ({error})") from error


def _build(hint: Any, scope: Scope) -> Node:
    if (hint is None or isinstance(hint, type)) and hint in PLAIN:
        return PLAIN[hint]
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin is Annotated:
        return metadata.annotated_node(hint, scope)
    if origin is Union:
        return unions.union_node([scope.node(member) for member in arguments], scope.definitions)
    if origin is Literal:
        return choice_node(arguments)
    if any(origin is qualifier for qualifier in _QUALIFIERS) and arguments:
        return scope.node(arguments[0])
    if is_alias(origin) and origin.__module__.startswith("pydantic."):
        return pydantic_types.pydantic_node(hint, scope)
    if is_alias(origin):
        return _named(origin, arguments, scope, lambda inner: inner.node(alias_value(origin)))
    if isinstance(origin, type):
        return _class(hint, origin, arguments, scope)
    return _stand_in(hint, scope)


def _class(hint: Any, kind: type, arguments: Sequence[Any], scope: Scope) -> Node:
    if pydantic_types.is_pydantic(kind):
        return pydantic_types.pydantic_node(hint, scope)
    if issubclass(kind, Enum):
        return choice_node(list(kind))
    if build := classes.builder_for(kind):
        return _named(kind, arguments, scope, build)
    if node := containers.container_node(hint, kind, scope) or text_node(kind, scope.mode):
        return node
    raise HintError(
        f"{kind.__qualname__} has no JSON form: use JSON types, a TypedDict, a dataclass or a model"
    )


def _named(owner: Any, arguments: Sequence[Any], scope: Scope, build: Callable[[Scope], Node]) -> Node:
    """A class or an alias, which may be generic, and may contain itself."""
    nodes = [scope.node(argument) for argument in arguments]
    kinds, owns = EVERY_KIND, object
    if isinstance(owner, type):
        kinds, owns = frozenset({dict}), dict if issubclass(owner, dict) else owner
    return scope.definitions.once(
        (owner, *nodes), owner.__name__, kinds, owns, lambda: build(scope.enter(owner, nodes))
    )


def _stand_in(hint: Any, scope: Scope) -> Node:
    """A hint that stands for another."""
    if isinstance(hint, NewType):
        return scope.node(hint.__supertype__)
    if hint is typing.LiteralString:
        return PLAIN[str]
    if hint is Self and isinstance(scope.owner, type):
        return scope.node(scope.owner)
    if not isinstance(hint, TypeVar):
        raise HintError(f"{hint!r} has no JSON form")
    if hint in scope.bound:
        return scope.bound[hint]
    if hint.has_default():
        return scope.node(hint.__default__)
    limits = hint.__constraints__ or (hint.__bound__ and (hint.__bound__,))
    return scope.node(Union[*limits]) if limits else ANY
