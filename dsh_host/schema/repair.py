"""Mends the slips that models make in arguments, where there is only one way to read them."""

from typing import Any

from dsh_host.schema.nodes import Node
from dsh_host.schema.validation import Schema
from dsh_host.values.frozen import FrozenDict, FrozenList, JsonValue
from dsh_host.values.text import parse_json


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
            value = _decode(value, room)
        if isinstance(value, (dict, list)) and not node.accepts(value):
            value = self._mend_members(node, value, room)
            for part in node.conjuncts(value):
                value = self.mend(part, value, room)
            for key, needs in node.rules.get("dependencies", {}).items():
                if isinstance(value, dict) and key in value:
                    value = self.mend(needs, value, room)
            for keyword in ("anyOf", "oneOf"):
                if keyword in node.rules and not node.alone[keyword].accepts(value):
                    value = self._mend_union(node, keyword, value, room)
        if not node.accepts(value):
            raise _Unmendable
        return value

    def _mend_members(self, node: Node, value: JsonValue, room: int) -> JsonValue:
        copy: Any = value.copy()
        declared = node.rules.get("properties", {})
        dropped = set()
        for place, child in node.members(value):
            # A property that is required after all makes the result fail.
            if copy[place] is None and place in declared and not child.accepts(None):
                dropped.add(place)
            elif place not in dropped:
                copy[place] = self.mend(child, copy[place], room - 1)
        if isinstance(copy, list):
            return FrozenList(copy)
        return FrozenDict((key, member) for key, member in copy.items() if key not in dropped)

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
