"""The one cattrs converter. It coerces, so give it only JSON that has passed its schema."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from enum import Enum
from functools import cache
from math import isfinite
from pathlib import PurePath
from typing import Annotated, Any, Never, cast, get_args
lazy import dataclasses
lazy from datetime import date, datetime, time
lazy from decimal import Decimal, InvalidOperation
lazy from uuid import UUID

import attrs
lazy import cattrs
lazy from cattrs.gen import make_dict_structure_fn_from_attrs

from dsh_host.values.content import ContentBlock


@cache
def converter() -> cattrs.Converter:
    """Built on first use: cattrs is slow to import, and plain JSON types have no need of it."""
    made = cattrs.Converter()
    _add_containers(made)
    for kind in (date, datetime, time):
        made.register_structure_hook(kind, lambda text, kind: kind.fromisoformat(text))
        made.register_unstructure_hook(kind, kind.isoformat)
    for textual in (UUID, PurePath):
        made.register_structure_hook(textual, lambda text, kind: kind(text))
        made.register_unstructure_hook(textual, str)
    made.register_structure_hook(Decimal, lambda number, _: _finite_decimal(number))
    made.register_unstructure_hook(Decimal, lambda number: str(_finite_decimal(number)))
    for block in get_args(ContentBlock.__value__):
        made.register_unstructure_hook(block, _refuse_block)
    return made


def structurer(
    kind: type, loaders: Mapping[str, Callable[[Any], Any] | None]
) -> Callable[[Mapping[str, Any]], Any]:
    """A function that calls `kind` with the keywords it is given, each through its loader, if any.

    It raises `cattrs.ClassValidationError`, with every field's fault.
    """

    def field(name: str, load: Callable[[Any], Any] | None) -> Any:
        hook = cattrs.override(struct_hook=lambda value, _: load(value)) if load else cattrs.override()
        hint: Any = Annotated[Any, hook]
        return attrs.field(default=None, alias=name, type=hint)

    def construct(**keywords: Any) -> Any:
        return kind(**keywords)

    # Given the class itself, cattrs would resolve its hints and type variables again, and fail on some.
    fields = attrs.make_class("Fields", {name: field(name, load) for name, load in loaders.items()})
    return make_dict_structure_fn_from_attrs(attrs.fields(fields), cast("type", construct), converter())


def dump_model(dump: Callable[..., Any]) -> Any:
    """What one of pydantic's dump methods gives as JSON, but with the NaNs that it turns into null."""
    return _with_nans(dump(mode="json", by_alias=True, warnings="error"), dump(by_alias=True, warnings=False))


def _with_nans(dumped: Any, original: Any) -> Any:
    if dumped is None:
        return original if isinstance(original, float) and not isfinite(original) else None
    if type(dumped) is dict and isinstance(original, dict) and len(dumped) == len(original):
        return dict(
            zip(dumped, map(_with_nans, dumped.values(), original.values(), strict=True), strict=True)
        )
    if type(dumped) is list and isinstance(original, (list, tuple)) and len(dumped) == len(original):
        return list(map(_with_nans, dumped, original, strict=True))
    return dumped


def in_order(members: Iterable[Any]) -> list[Any]:
    """A set's members in an order that is the same in every process."""
    try:
        return sorted(members)
    except TypeError:
        return sorted(members, key=repr)


def _add_containers(made: cattrs.Converter) -> None:
    """Unstructure by what each member is, as no hint says what it should be."""
    dump = made.unstructure

    def record(value: Any) -> dict[str, Any]:
        fields = attrs.fields(type(value)) if attrs.has(type(value)) else dataclasses.fields(value)
        return {field.name: dump(getattr(value, field.name)) for field in fields if field.name[0] != "_"}

    def collection(value: Collection[Any]) -> Any:
        if isinstance(value, Mapping):
            return {dump(key): dump(member) for key, member in value.items()}
        members = map(dump, value)
        return in_order(members) if isinstance(value, Set) else list(members)

    made.register_unstructure_hook_func(
        lambda kind: issubclass(kind, (Mapping, Set, list, tuple, deque)), collection
    )
    made.register_unstructure_hook_func(
        lambda kind: attrs.has(kind) or dataclasses.is_dataclass(kind), record
    )
    made.register_unstructure_hook_func(
        lambda kind: issubclass(kind, Enum), lambda member: dump(member.value)
    )
    made.register_unstructure_hook_func(
        lambda kind: hasattr(kind, "model_dump"), lambda model: dump_model(model.model_dump)
    )


def _finite_decimal(value: object) -> Decimal:
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        raise ValueError("it is not a number") from None
    if not number.is_finite():
        raise ValueError(f"{number} is not finite")
    return number


def _refuse_block(block: object) -> Never:
    raise TypeError(f"to return content, name {type(block).__name__} in the tool's return hint")
