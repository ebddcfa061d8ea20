"""What `Annotated` adds: a description, and bounds as JSON Schema keywords, annotated-types or `Field`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args

from dsh_host.schema.hints.errors import HintError
from dsh_host.schema.hints.node import NUMBERS, Node
from dsh_host.schema.hints.pydantic_types import is_field_info, is_pydantic, pydantic_node
from dsh_host.schema.hints.scope import Scope
from dsh_host.values.errors import JsonSchemaError
from dsh_host.values.frozen import NotJsonError, freeze
from dsh_host.values.text import did_you_mean
lazy from dsh_host.schema.validation import compile_schema

_NUMERIC = {
    "gt": "exclusiveMinimum",
    "ge": "minimum",
    "lt": "exclusiveMaximum",
    "le": "maximum",
    "multiple_of": "multipleOf",
}
_SIZES = {str: "Length", list: "Items", dict: "Properties"}
_KEYWORDS: dict[str, type | None] = {
    **dict.fromkeys(("description", "title", "examples", "format", "deprecated", "enum", "const")),
    **dict.fromkeys(_NUMERIC.values(), float),
    **{end + size: kind for kind, size in _SIZES.items() for end in ("min", "max")},
    "pattern": str,
    "uniqueItems": list,
}
"""The keywords that a hint may state, each with the JSON type that it bounds."""
_HARMLESS = ("Strict", "Unit")
"""Types are strict anyway, and a unit bounds nothing."""


def annotated_node(hint: Any, scope: Scope) -> Node:
    base, *items = get_args(hint)
    for marker, reason in scope.refused:
        if any(item is marker for item in items):
            raise HintError(reason)
    ours = [item for item in items if not _library_of(item)]
    try:
        node = scope.node(base)
        node = _with(node, _flattened(items))
    except HintError:
        if not any(_library_of(item) == "pydantic" for item in items) and not is_pydantic(base):
            raise
        node = _with(pydantic_node(hint, scope), ours)  # a validator, say: only pydantic can run it
    return node


def _library_of(item: object) -> str | None:
    packages = {kind.__module__.partition(".")[0] for kind in type(item).__mro__}
    return next((name for name in ("pydantic", "annotated_types") if name in packages), None)


def _flattened(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if is_field_info(item):
            notes = {name: getattr(item, name) for name in ("description", "title", "examples")}
            yield {name: note for name, note in notes.items() if note is not None}
            yield from _flattened(item.metadata)
        elif getattr(item, "__is_annotated_types_grouped_metadata__", False):
            yield from _flattened(item)
        else:
            yield item


def _with(node: Node, items: Iterable[Any]) -> Node:
    keywords: dict[str, Any] = {}
    for item in items:
        if isinstance(item, str):
            keywords["description"] = item
        elif isinstance(item, Mapping):
            keywords |= item
        elif isinstance(getattr(item, "documentation", None), str):
            keywords["description"] = item.documentation
        elif _library_of(item) and type(item).__name__ not in _HARMLESS:
            keywords |= _bounds(item, node)
    node = node.with_keywords(_checked(keywords, node))
    node.described |= "description" in keywords
    return node


def _bounds(item: Any, node: Node) -> dict[str, Any]:
    """A constraint from a library, as keywords. One that would go unenforced is refused."""
    names = getattr(item, "__dataclass_fields__", None) or getattr(item, "__dict__", ())
    keywords: dict[str, Any] = {}
    for name in names:
        value = getattr(item, name)
        if value is None:
            continue
        if name in _NUMERIC:
            stated = {_NUMERIC[name]: value}
        elif name in ("min_length", "max_length"):
            stated = {name[:3] + size: value for kind, size in _SIZES.items() if kind in node.kinds}
        else:
            stated = {name: getattr(value, "pattern", value)} if name == "pattern" else {}
        if not stated:
            keywords.clear()
            break
        keywords |= stated
    if not keywords:
        raise HintError(f"no schema can enforce {item!r} here")
    return keywords


def _checked(keywords: dict[str, Any], node: Node) -> dict[str, Any]:
    for keyword in keywords:
        if keyword not in _KEYWORDS:
            hint = did_you_mean(str(keyword), _KEYWORDS) or f"use one of {', '.join(_KEYWORDS)}"
            raise HintError(f"{keyword!r} is not a keyword for Annotated: {hint}")
        kind = _KEYWORDS[keyword]
        # A decimal may come as text, which a numeric bound would let through.
        as_text = kind in NUMBERS and any(owned.__name__ == "Decimal" for owned in node.owns)
        if kind and (kind not in node.kinds or as_text):
            raise HintError(f"{keyword!r} cannot bound this type")
    if keywords.keys() - {"description"}:
        try:
            compile_schema(freeze(keywords), "full", "Annotated")
        except NotJsonError as error:
            raise HintError(error.describe("Annotated")) from None
        except JsonSchemaError as error:
            raise HintError(str(error)) from None
    return keywords
