"""TypedDicts, dataclasses, attrs classes, named tuples and content blocks."""

import types
import typing
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, get_args, get_origin
lazy import dataclasses

import attrs

from dsh_host.schema.hints.docstring import parse_docstring
from dsh_host.schema.hints.errors import HintError
from dsh_host.schema.hints.fields import ABSENT, Field, dict_node, noted, object_schema
from dsh_host.schema.hints.instances import converter_hint, instance_dumper, instance_loader, runs_own_code
from dsh_host.schema.hints.node import Node
from dsh_host.schema.hints.scalars import ANY, PLAIN, choice_node
from dsh_host.schema.hints.scope import Scope
from dsh_host.values.content import ContentBlock
from dsh_host.values.serialize import json_fields, to_json

BLOCK_TYPES: tuple[type, ...] = get_args(ContentBlock.__value__)

type _Hints = dict[str, tuple[Any, Scope]]
"""Each annotation of a class, with the scope of the base that wrote it."""


@attrs.define
class _Attribute:
    name: str
    key: str
    """Its keyword in the constructor."""
    default: Any = ABSENT
    has_factory: bool = False
    init: bool = True
    stored: bool = True
    converter: Any = None


def builder_for(kind: type) -> Callable[[Scope], Node] | None:
    """What builds the node of `kind` from its scope. None if it is no class with fields."""
    if kind in BLOCK_TYPES:
        return _block
    if issubclass(kind, dict) and hasattr(kind, "__required_keys__"):
        return _typed_dict
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_field_defaults")
    return _record if is_named_tuple or attrs.has(kind) or hasattr(kind, "__dataclass_fields__") else None


def _hints(scope: Scope) -> _Hints:
    hints: _Hints = {}
    for base in reversed(types.get_original_bases(scope.owner)):
        kind = get_origin(base) or base
        if isinstance(kind, type) and kind not in (object, typing.Generic, typing.Protocol):
            hints |= _hints(scope.enter(kind, [scope.node(argument) for argument in get_args(base)]))
    repeats_its_bases = issubclass(scope.owner, dict)
    for name, hint in get_annotations(scope.owner, format=Format.FORWARDREF).items():
        if not (repeats_its_bases and name in hints and hints[name][0] == hint):
            hints[name] = hint, scope
    return hints


@contextmanager
def _naming(kind: type, name: str) -> Iterator[None]:
    try:
        yield
    except HintError as error:
        raise HintError(f"{kind.__name__}.{name}: {error}") from error.__cause__


def _docs(kind: type) -> tuple[dict[str, str], dict[str, str]]:
    """The description of a class, as schema keywords, and those of its fields."""
    text = kind.__doc__ or ""
    generated = text.startswith(f"{kind.__name__}(") or text == kind.__name__
    description, members = parse_docstring("" if generated else text)
    return {"description": description} if description else {}, members


def _typed_dict(scope: Scope) -> Node:
    kind = scope.owner
    keywords, docs = _docs(kind)
    fields = []
    for key, (hint, home) in _hints(scope).items():
        with _naming(kind, key):
            required = _is_required(home.resolve(hint), key in kind.__required_keys__)
            fields.append(Field(key, noted(home.node(hint), docs.get(key)), required))
    extra = getattr(kind, "__extra_items__", typing.NoExtraItems)
    if type(extra) is not type(typing.NoExtraItems):
        return dict_node(fields, scope.node(extra)).with_keywords(keywords)
    return dict_node(fields, ANY if getattr(kind, "__closed__", None) is False else None).with_keywords(
        keywords
    )


def _is_required(hint: Any, otherwise: bool) -> bool:
    """`__required_keys__` misses a qualifier that is inside a string."""
    while (origin := get_origin(hint)) in (Annotated, typing.ReadOnly):
        hint = get_args(hint)[0]
    return origin is typing.Required or (otherwise and origin is not typing.NotRequired)


def _attributes(kind: Any) -> Iterator[_Attribute]:
    if attrs.has(kind):
        for field in attrs.fields(kind):
            has_factory = isinstance(field.default, attrs.Factory)  # type: ignore[arg-type]
            default = ABSENT if has_factory or field.default is attrs.NOTHING else field.default
            yield _Attribute(field.name, field.alias, default, has_factory, field.init, True, field.converter)
    elif issubclass(kind, tuple):
        named: Any = kind
        yield from (_Attribute(name, name, named._field_defaults.get(name, ABSENT)) for name in named._fields)
    else:
        stored = dataclasses.fields(kind)
        for name, field in kind.__dataclass_fields__.items():
            # The others are class variables, and those that only `__init__` sees.
            if field in stored or "InitVar" in str(field.type):
                default = ABSENT if field.default is dataclasses.MISSING else field.default
                has_factory = field.default_factory is not dataclasses.MISSING
                yield _Attribute(name, name, default, has_factory, field.init, field in stored)


def _attribute_node(attribute: _Attribute, hints: _Hints, scope: Scope) -> Node:
    if scope.mode == "input" and attribute.converter and (node := converter_hint(attribute.converter, scope)):
        return node
    if attribute.name not in hints:
        raise HintError("it has no type hint")
    hint, home = hints[attribute.name]
    hint = home.resolve(hint)
    return home.node(hint if attribute.stored else hint.type)


def _record(scope: Scope) -> Node:
    kind, hints, sent = scope.owner, _hints(scope), scope.mode == "input"
    keywords, docs = _docs(kind)
    fields, getters = [], []
    for attribute in _attributes(kind):
        if attribute.init if sent else attribute.stored and attribute.name[0] != "_":
            with _naming(kind, attribute.name):
                node = _attribute_node(attribute, hints, scope)
            optional = sent and (attribute.has_factory or attribute.default is not ABSENT)
            node = noted(node, docs.get(attribute.name), attribute.default if sent else ABSENT)
            fields.append(Field(attribute.key, node, not optional))
            if attribute.stored:
                getters.append((attribute.key, attribute.name, node.dump))
    return _instance_node(kind, fields, instance_dumper(kind, getters)).with_keywords(keywords)


def _instance_node(kind: type, fields: Sequence[Field], dump: Callable[[Any], Any]) -> Node:
    can_fail = runs_own_code(kind) or any(field.node.can_fail for field in fields)
    return Node(
        object_schema(fields), frozenset({dict}), (kind,), instance_loader(kind, fields), dump, can_fail
    )


def _block(scope: Scope) -> Node:
    """A content block has the JSON form that it has in a result."""
    kind = scope.owner
    plan = json_fields(kind)
    fields = [Field(key, choice_node([tag])) for key, tag in kind.json_tags.items()]
    fields += [Field(key, PLAIN[str], omitted is attrs.NOTHING) for _, key, omitted in plan]
    return Node(
        object_schema(fields),
        frozenset({dict}),
        (kind,),
        lambda value: kind(**{name: value[key] for name, key, _ in plan if key in value}),
        lambda value: to_json(value) if isinstance(value, kind) else value,
    )
