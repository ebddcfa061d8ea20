"""Builds instances of dataclasses, attrs classes and named tuples from JSON, and takes them apart."""

import inspect
from annotationlib import Format
from collections.abc import Iterator, Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import attrs
lazy import cattrs

from dsh_host.schema.hints.errors import Fault, HintError, ShapeError
from dsh_host.schema.hints.fields import Field
from dsh_host.schema.hints.node import Convert, Node
from dsh_host.schema.hints.scalars import ANY
from dsh_host.schema.hints.scope import Scope
lazy from dsh_host.values.converter import structurer


def instance_loader(kind: type, fields: Sequence[Field]) -> Convert:
    @cache
    def structure() -> Convert:
        return structurer(kind, {field.key: field.node.load for field in fields})

    def faults(error: cattrs.ClassValidationError, value: Any) -> Iterator[Fault]:
        in_fields, in_constructor = error.group_exceptions()
        for cause, note in in_fields:
            fault = cause if isinstance(cause, ShapeError) else ShapeError.caused_by(cause)
            yield from fault.at(note.name).faults
        for cause in in_constructor:
            loaded = {
                field.key: field.node.loaded(value[field.key]) for field in fields if field.key in value
            }
            fault, key = ShapeError.caused_by(cause), _refusing_field(kind, loaded, cause)
            yield from (fault.at(key) if key else fault).faults

    def load(value: Any) -> Any:
        try:
            return structure()(value)
        except cattrs.ClassValidationError as error:
            raise ShapeError(faults(error, value)) from error

    return load


def _refusing_field(kind: type, keywords: dict[str, Any], cause: Exception) -> str | None:
    """The field whose converter or validator raised `cause`. attrs does not say, so run each on its own."""
    fields = attrs.fields(kind) if attrs.has(kind) else ()
    instance: Any = SimpleNamespace()

    def convert(field: Any) -> None:
        value = keywords.get(field.alias, field.default)
        if isinstance(value, attrs.Factory):  # type: ignore[arg-type]
            value = value.factory(instance) if value.takes_self else value.factory()
        if isinstance(field.converter, attrs.Converter):
            value = field.converter(value, instance, field)
        elif field.converter:
            value = field.converter(value)
        setattr(instance, field.name, value)

    def validate(field: Any) -> None:
        if field.validator:
            field.validator(instance, field, getattr(instance, field.name))

    for step in (convert, validate):
        for field in fields:
            try:
                step(field)
            except Exception as error:
                if type(error) is type(cause):
                    return str(field.alias)
    return None


def instance_dumper(kind: type, getters: Sequence[tuple[str, str, Convert | None]]) -> Convert:
    """`getters` has the key of each field, its attribute and its dump."""

    def dump(value: Any) -> Any:
        if not isinstance(value, kind):
            return value
        record = {}
        try:
            for key, name, dump_member in getters:
                record[key] = dump_member(getattr(value, name)) if dump_member else getattr(value, name)
        except ShapeError as error:
            raise error.at(key) from error.__cause__
        return record

    return dump


def runs_own_code(kind: Any) -> bool:
    """Whether the constructor does more than store its arguments, and so may refuse them."""
    if attrs.has(kind) and any(field.validator or field.converter for field in attrs.fields(kind)):
        return True
    if any(hasattr(kind, name) for name in ("__post_init__", "__attrs_pre_init__", "__attrs_post_init__")):
        return True
    # Generated code has a file name such as "<string>".
    codes = [getattr(method, "__code__", None) for method in (kind.__init__, kind.__new__)]
    return any(code and not code.co_filename.startswith("<") for code in codes)


def converter_hint(converter: Any, scope: Scope) -> Node | None:
    """What an attrs converter says that it takes, if that has a JSON form narrower than `Any`."""
    function = converter.converter if isinstance(converter, attrs.Converter) else converter  # type: ignore[attr-defined]
    try:
        first, *_ = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values()
        node = scope.enter(function).node(first.annotation)
    except HintError, ValueError:
        return None
    return None if node is ANY else node
