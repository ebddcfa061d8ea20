"""Types that pydantic knows best. It is never imported here: whoever has such a type has imported it."""

import sys
from functools import partial
from itertools import count
from typing import Any

from dsh_host.schema.hints.definitions import REF_PREFIX
from dsh_host.schema.hints.errors import HintError, ShapeError
from dsh_host.schema.hints.node import EVERY_KIND, JSON_TYPES, NUMBERS, Node
from dsh_host.schema.hints.scope import Scope
from dsh_host.values.errors import describe_exception
from dsh_host.values.frozen import JsonObject
from dsh_host.values.text import dump_json
lazy from dsh_host.values.converter import dump_model

_KINDS = {name: NUMBERS if kind in NUMBERS else frozenset({kind}) for kind, name in JSON_TYPES.items()}


def is_pydantic(kind: object) -> bool:
    """Whether this is a model, a pydantic dataclass, or a type such as `HttpUrl`."""
    marks = ("__pydantic_validator__", "__get_pydantic_core_schema__")
    return "pydantic" in sys.modules and any(hasattr(kind, mark) for mark in marks)


def is_field_info(item: object) -> bool:
    """Whether this is what `Field(...)` returns."""
    return all(hasattr(type(item), name) for name in ("is_required", "get_default", "metadata"))


def pydantic_node(hint: Any, scope: Scope) -> Node:
    variables = getattr(hint, "__pydantic_generic_metadata__", {}).get("parameters", ())
    if any(variable in scope.bound for variable in variables):
        raise HintError(f"a type variable cannot be passed on to the model {hint.__name__}")
    try:
        adapter = sys.modules["pydantic"].TypeAdapter(hint)
        schema = _schema(adapter, scope)
    except Exception as error:
        raise HintError(f"pydantic has no schema for {hint!r} ({describe_exception(error)})") from error
    owns = hint if hasattr(hint, "__pydantic_validator__") and isinstance(hint, type) else object

    def load(value: Any) -> Any:
        try:
            # As text, since a strict model takes a date or a tuple from JSON but not from a string or a list.
            return adapter.validate_json(dump_json(value))
        except Exception as error:
            raise _refusal(error) from error

    def dump(value: Any) -> Any:
        if not isinstance(value, owns):
            return value
        try:
            return dump_model(partial(adapter.dump_python, value))
        except Exception as error:
            raise _refusal(error) from error

    kinds = _KINDS.get(str(scope.definitions.followed(schema).get("type")), EVERY_KIND)
    return Node(schema, kinds, (owns,), load, dump, can_fail=True)


def _schema(adapter: Any, scope: Scope) -> JsonObject:
    """Its schema, with its `$defs` moved among ours under names that mean nothing else there."""
    mode = "validation" if scope.mode == "input" else "serialization"
    taken = scope.definitions.schemas
    numbers = count(2)
    suffix = ""
    while True:
        schema: dict[str, Any] = adapter.json_schema(mode=mode, ref_template=f"{REF_PREFIX}{{model}}{suffix}")
        own = {name + suffix: body for name, body in schema.pop("$defs", {}).items()}
        if all(taken.get(name, body) == body for name, body in own.items()):
            taken |= own
            return schema
        suffix = str(next(numbers))


def _refusal(error: Any) -> ShapeError:
    if not hasattr(error, "errors"):
        return ShapeError.caused_by(error)
    return ShapeError(
        (fault["loc"], f"is invalid: {fault['msg'].removeprefix('Value error, ')}")
        for fault in error.errors()
    )
