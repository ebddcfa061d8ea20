"""Types without parts: JSON's own, choices, and those that travel as text."""

from collections.abc import Sequence
from enum import Enum
from pathlib import PurePath
from typing import Any
lazy from datetime import date, datetime, time
lazy from decimal import Decimal
lazy from uuid import UUID

from dsh_host.schema.hints.errors import HintError, ShapeError
from dsh_host.schema.hints.node import EVERY_KIND, JSON_TYPES, NUMBERS, Node
from dsh_host.schema.hints.scope import Mode
from dsh_host.values.frozen import EMPTY_OBJECT, FrozenDict, NotJsonError, freeze, thaw
lazy from dsh_host.values.converter import converter


def _as_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return number  # an integer past every float is best left exact


def _dump_any(value: object) -> Any:
    try:
        return freeze(value)  # the host does not walk a frozen value again
    except NotJsonError as error:
        if not error.from_python:
            return value
    try:
        return converter().unstructure(value)
    except (TypeError, ValueError) as error:
        raise ShapeError.caused_by(error) from error


def _plain(kind: type) -> Node:
    return Node(FrozenDict(type=JSON_TYPES[kind]), frozenset({kind}), (kind,), ready=kind)


ANY = Node(EMPTY_OBJECT, EVERY_KIND, (object,), thaw, _dump_any)
PLAIN: dict[object, Node] = {
    Any: ANY,
    object: ANY,
    str: _plain(str),
    bool: _plain(bool),
    int: Node(FrozenDict(type="integer"), NUMBERS, (int,), int, ready=int),
    float: Node(FrozenDict(type="number"), NUMBERS, (float, int), _as_float, ready=float),
    **dict.fromkeys([None, type(None)], _plain(type(None))),
}


def _json_of(choice: object) -> Any:
    return choice.value if isinstance(choice, Enum) else choice


def choice_node(choices: Sequence[Any]) -> Node:
    """The members of a `Literal` or an enum."""
    values = list(map(_json_of, choices))
    kinds = frozenset(map(type, values))
    if not values or not kinds <= EVERY_KIND - {list, dict}:
        raise HintError(f"choices must be strings, numbers, booleans or None, not {values!r}")
    schema = {"type": JSON_TYPES[type(values[0])], "enum": values} if len(kinds) == 1 else {"enum": values}
    owns = tuple(dict.fromkeys(map(type, choices)))
    enums = tuple(kind for kind in owns if issubclass(kind, Enum))
    if not enums and kinds.isdisjoint(NUMBERS):
        return Node(schema, kinds, owns)
    # True equals 1 in Python, but not in JSON.
    by_value = {(type(value) is bool, value): choice for value, choice in zip(values, choices, strict=True)}
    return Node(
        schema,
        kinds if kinds.isdisjoint(NUMBERS) else kinds | NUMBERS,
        owns,
        lambda value: by_value[type(value) is bool, value],
        (lambda choice: choice.value if isinstance(choice, enums) else choice) if enums else None,
    )


def text_node(kind: type, mode: Mode) -> Node | None:
    """A date, a time, a UUID, a path or a decimal. None for any other class."""
    formats = {datetime: "date-time", date: "date", time: "time", UUID: "uuid", Decimal: "decimal"}
    family = PurePath if issubclass(kind, PurePath) else kind
    if family is not PurePath and kind not in formats:
        return None
    name = formats.get(kind, "path")

    def convert(hook: Any, *arguments: Any) -> Any:
        try:
            return hook(*arguments)
        except ValueError as error:
            raise ShapeError.caused_by(error, f"is not a valid {name}") from error

    def load(text: Any) -> Any:
        return convert(converter().structure, text, kind)

    def dump(value: Any) -> Any:
        if isinstance(value, str):
            load(value)  # `format` is only an annotation, so the schema would pass any text
        elif isinstance(value, family) and not (kind is date and isinstance(value, datetime)):
            return convert(converter().unstructure, value)
        return value

    node = Node({"type": "string", "format": name}, frozenset({str}), (family,), load, dump)
    node.can_fail = family is not PurePath
    if kind is Decimal and mode == "input":
        node.schema, node.kinds = {"anyOf": [node.schema, {"type": "number"}]}, node.kinds | NUMBERS
    return node
