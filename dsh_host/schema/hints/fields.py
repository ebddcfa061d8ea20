"""Objects with named members: the arguments of a function, a TypedDict, the fields of a class."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import attrs

from dsh_host.schema.hints.errors import Fault, ShapeError
from dsh_host.schema.hints.node import Convert, Node, all_ready
from dsh_host.values.frozen import NotJsonError, freeze

ABSENT = sentinel("ABSENT")


@attrs.define
class Field:
    """A member, under the name that it has in JSON."""

    key: str
    node: Node
    required: bool = True


def noted(node: Node, description: str | None, default: Any = ABSENT) -> Node:
    """`node` with its default, if that has a JSON form, and the description, unless `Annotated` gave one."""
    notes = {}
    if description and not node.described:
        notes["description"] = description
    if default is not ABSENT:
        # KeyError: the default is of a recursive type that is still being built.
        with suppress(NotJsonError, ShapeError, KeyError):
            notes["default"] = freeze(node.dumped(default))
    return node.with_keywords(notes) if notes else node


def object_schema(fields: Sequence[Field], extra: Node | None = None) -> dict[str, Any]:
    """Closed, unless `extra` says what other members may be."""
    schema = {"type": "object", "properties": {field.key: field.node.schema for field in fields}}
    if required := [field.key for field in fields if field.required]:
        schema["required"] = required
    return schema | {"additionalProperties": (extra.schema or True) if extra else False}


def dict_node(fields: Sequence[Field], extra: Node | None = None) -> Node:
    """An object that is a `dict` in Python too."""
    nodes = [field.node for field in fields] + ([extra] if extra else [])
    load = _members([(field.key, field.node.ready, field.node.load) for field in fields])
    dump_members = _members([(field.key, None, field.node.dump) for field in fields])
    if extra:
        known = {field.key for field in fields}
        load, dump_members = _and_rest(load, known, extra.load), _and_rest(dump_members, known, extra.dump)

    def dump(value: Any) -> Any:
        return dump_members(value) if isinstance(value, dict) else value

    return Node(
        object_schema(fields, extra),
        frozenset({dict}),
        (dict,),
        load,
        dump if any(node.dump for node in nodes) else None,
        any(node.can_fail for node in nodes),
        load_many=None if extra else _flat_records(fields),
    )


def _flat_records(fields: Sequence[Field]) -> Callable[[list[Any]], list[Any] | None] | None:
    """Records of scalars need only be copied, if each column has the right type already."""
    columns = [field for field in fields if field.node.load]
    if not all(field.node.ready for field in columns):
        return None

    def load_many(records: list[Any]) -> list[Any] | None:
        for field in columns:
            if not all_ready(field.node.ready, map(dict.get, records, repeat(field.key))):
                return None
        return list(map(dict.copy, records))

    return load_many


def _members(plan: Sequence[tuple[str, type | None, Convert | None]]) -> Convert:
    """A function that copies a dict, converting the planned members that it has."""
    steps = [(key, ready, convert) for key, ready, convert in plan if convert]

    def convert_members(value: Any) -> dict[str, Any]:
        record = {**value}
        faults: tuple[Fault, ...] = ()
        for key, ready, convert in steps:
            if key in record and type(record[key]) is not ready:
                try:
                    record[key] = convert(record[key])
                except ShapeError as error:
                    faults += tuple(error.at(key).faults)
        if faults:
            raise ShapeError(faults)
        return record

    return convert_members


def _and_rest(convert_known: Convert, known: set[str], convert: Convert | None) -> Convert:
    return lambda value: _members([(key, None, convert) for key in value if key not in known])(
        convert_known(value)
    )
