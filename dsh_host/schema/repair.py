"""Mends the slips that models make in arguments, where there is only one way to read them."""

from typing import Any

from dsh_host.schema.nodes import Node
from dsh_host.schema.validation import Schema
from dsh_host.values.frozen import FrozenDict, FrozenList, JsonValue
from dsh_host.values.text import parse_json

_DROPPED = sentinel("_DROPPED")


class _Unmendable(Exception):
    """The value has a real fault, or can be read in two ways."""


def repair_arguments(schema: Schema, arguments: JsonValue, max_depth: int) -> JsonValue | None:
    """Frozen `arguments` with their slips mended, or None unless `schema` then accepts them."""
    try:
        return _Repair().mend(schema.node, arguments, max_depth)
    except _Unmendable, RecursionError:
        return None


class _Repair:
    def __init__(self) -> None:
        # Without this, each level of a recursive union would multiply the work by its branches.
        # An entry keeps its value alive, so that the id is not used again.
        self._readings: dict[tuple[Node, int, int], tuple[JsonValue, list[JsonValue]]] = {}

    def mend(self, node: Node, value: JsonValue, room: int) -> JsonValue:
        """A value that `node` accepts, nested at most `room` deep. What it accepts already is kept."""
        if node.accepts(value):
            return value
        if isinstance(value, str):
            return self.mend(node, _decode(value, room), room)
        if isinstance(value, (dict, list)):
            value = self._mend_container(node, value, room)
            if node.accepts(value):
                return value
        raise _Unmendable

    def _mend_container(self, node: Node, value: JsonValue, room: int) -> JsonValue:
        value = self._mend_members(node, value, room)
        for part in node.conjuncts(value):
            value = self._mend_container(part, value, room)
        for key, needs in node.rules.get("dependencies", {}).items():
            if isinstance(value, dict) and key in value:
                value = self._mend_container(needs, value, room)
        for keyword in ("anyOf", "oneOf"):
            if keyword in node.rules and not node.alone[keyword].accepts(value):
                value = self._mend_union(node, keyword, value, room)
        return value

    def _mend_members(self, node: Node, value: JsonValue, room: int) -> JsonValue:
        declared = node.rules.get("properties", {})
        changes: dict[Any, JsonValue] = {}
        for place, child in node.members(value):
            member = changes.get(place, value[place])
            if member is None and place in declared and not child.accepts(None):
                changes[place] = _DROPPED  # If it is required after all, the result fails.
            elif member is not _DROPPED and (mended := self.mend(child, member, room - 1)) is not member:
                changes[place] = mended
        if not changes:
            return value
        if isinstance(value, list):
            return FrozenList(changes.get(index, member) for index, member in enumerate(value))
        return FrozenDict(item for item in (value | changes).items() if item[1] is not _DROPPED)

    def _mend_union(self, node: Node, keyword: str, value: JsonValue, room: int) -> JsonValue:
        union = node.alone[keyword]
        key = union, id(value), room
        if key not in self._readings:
            readings: list[JsonValue] = []
            for branch in node.rules[keyword]:
                try:
                    reading = self.mend(branch, value, room)
                except _Unmendable:
                    continue
                if reading not in readings and union.accepts(reading):
                    readings.append(reading)
            self._readings[key] = value, readings
        _, readings = self._readings[key]
        if len(readings) != 1:
            raise _Unmendable
        return readings[0]


def _decode(text: str, room: int) -> JsonValue:
    try:
        value = parse_json(text, room)
    except ValueError:
        raise _Unmendable from None
    if isinstance(value, str):  # The quotes may be part of the text.
        raise _Unmendable
    return value
