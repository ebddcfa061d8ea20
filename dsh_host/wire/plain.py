"""Plain JSON from dicts and from the SDKs' pydantic objects, without importing either."""

from collections.abc import Container, Mapping
from math import isfinite
from typing import Any
lazy import base64

from dsh_host.values.frozen import DEFAULT_MAX_DEPTH, JsonObject, JsonValue, NotJsonError, freeze
from dsh_host.values.text import well_formed

type Record = dict[str, Any]

# What is copied here ends up a few levels down in a message, which must itself stay within the limit.
_MAX_DEPTH = DEFAULT_MAX_DEPTH - 16


def as_object(value: Any) -> JsonObject | None:
    """The members of a mapping or an SDK object, by their names on the wire. None for anything else."""
    if type(value) is dict or isinstance(value, Mapping):
        return value
    fields = getattr(type(value), "model_fields", None)
    if fields is None:
        return None
    # Not model_dump(): it turns NaN into null, and fails whole on one call's odd arguments.
    given = value.model_fields_set
    return {
        (fields[name].alias or name) if name in fields else name: member
        for name, member in value
        if member is not None or name in given
    }


def objects_in(value: object) -> list[JsonObject]:
    """The objects in a list. Any other member means nothing to a provider, and is left out."""
    if not isinstance(value, (list, tuple)):
        return []
    return [members for members in map(as_object, value) if members is not None]


def plain(value: object, room: int = _MAX_DEPTH) -> JsonValue:
    """A mutable copy that encodes as UTF-8 JSON, with bytes in base64. Raises `NotJsonError`."""
    if type(value) is str:
        return well_formed(value)
    if value is None or type(value) in (int, bool) or (type(value) is float and isfinite(value)):
        return value
    if not room:
        raise NotJsonError(f"is circular, or nested more than {_MAX_DEPTH} deep")
    if isinstance(value, (list, tuple)):
        return [plain(member, room - 1) for member in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    members = as_object(value)
    if members is None:
        return freeze(value)  # an enum's member becomes its value; all else is refused
    return {well_formed(str(key)): plain(member, room - 1) for key, member in members.items()}


def plain_without(members: JsonObject, left_out: Container[str | None]) -> Record:
    """A `plain` copy of some of an object's members."""
    return {
        key: member if member is None or (type(member) is str and member.isascii()) else plain(member)
        for key, member in members.items()
        if key not in left_out
    }
