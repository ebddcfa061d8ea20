"""`from_json`: the way back from `to_json`, for what the log holds."""

from collections.abc import Sequence
from types import NoneType
from typing import Any, TypeAliasType, Union, get_args, get_origin

import attrs

from dsh_host.values.frozen import JsonValue, ReadOnlyList
from dsh_host.values.serialize import json_fields


def from_json(hint: Any, value: JsonValue) -> Any:
    """Rebuild an instance of `hint`. The members of a union are told apart by their `json_tags`."""
    while isinstance(hint, TypeAliasType):
        hint = hint.__value__
    if value is None:
        return None
    if get_origin(hint) is Sequence:
        return ReadOnlyList([from_json(get_args(hint)[0], member) for member in value])
    if get_origin(hint) is Union:
        for member in get_args(hint):
            tags = getattr(member, "json_tags", {})
            if member is not NoneType and all(value.get(key) == tag for key, tag in tags.items()):
                return from_json(member, value)
        raise ValueError(f"it is none of {hint}")
    if not attrs.has(hint):
        return value
    hints = {field.name: field.type for field in attrs.fields(hint)}
    return hint(
        **{name: from_json(hints[name], value[key]) for name, key, _ in json_fields(hint) if key in value}
    )
