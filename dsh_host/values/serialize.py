"""`to_json`: any public value in the contract's camelCase JSON."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import attrs

from dsh_host.values.frozen import NO_ITEMS, JsonValue

ALWAYS = {"json": "always"}
"""Field metadata: written even when it holds its default."""
NEVER = {"json": "never"}
"""Field metadata: never written."""

_SCALARS = frozenset({str, int, float, bool, type(None)})


def to_json(value: object) -> JsonValue:
    """A fresh, mutable JSON copy of `value`, without its absent and empty optional fields.

    A class adds fixed members, such as its `type`, in `json_tags`, or takes over with `json_form()`.
    """
    kind: Any = type(value)
    if kind in _SCALARS:
        return value
    if isinstance(value, (list, tuple)):
        return [to_json(member) for member in value]
    if isinstance(value, (dict, Mapping)):
        return {key: to_json(member) for key, member in value.items()}
    if hasattr(kind, "json_form"):
        return to_json(kind.json_form(value))
    if attrs.has(kind):
        record = dict(getattr(kind, "json_tags", ()))
        for name, key, omitted in json_fields(kind):
            member = getattr(value, name)
            if member is not omitted and (omitted is not NO_ITEMS or member):
                record[key] = to_json(member)
        return record
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"{kind.__name__} has no JSON form")


@cache
def json_fields(kind: type) -> tuple[tuple[str, str, object], ...]:
    """For each written field: its name, its JSON key, and the value at which it is left out."""
    plan = []
    for field in attrs.fields(kind):
        rule = field.metadata.get("json")
        if rule != "never":
            first, *rest = field.name.split("_")
            key = first + "".join(map(str.title, rest))
            plan.append((field.name, key, attrs.NOTHING if rule == "always" else field.default))
    return tuple(plan)
