"""A tool's value as structured content, and the schema that announces it.

Once a tool has an output schema, clients refuse a success without structured content, and some show the model
that alone. So where policy has replaced what the model is to read, a stand-in with the same text goes in
place of the value, and each schema allows for it.
"""

import json
import re

from dsh_host import JsonValue, ToolDefinition, ToolExecutionSuccess
from dsh_host.adapters.mcp import revisions
from dsh_host.values.frozen import JsonObject
from dsh_host.values.text import dump_json, well_formed

STAND_IN = "dsh_host_replaced"

_OTHER_TYPES = ("array", "boolean", "integer", "number")  # a string is its own text
_STAY_AT_ROOT = frozenset(
    ("$schema", "$id", "$defs", "definitions", "title", "description", "properties", "patternProperties")
) | {"additionalProperties", "unevaluatedProperties"}
_FIRST_STEP_OF_REF = re.compile(r'"\$ref":"[^"#]*#/([^"/]*)')


def output_schema(definition: ToolDefinition | None, revision: str) -> JsonObject | None:
    if definition is None or not _is_declared(schema := definition.output.schema, revision):
        return None
    root = {key: each for key, each in schema.items() if key in _STAY_AT_ROOT}
    rest = {key: each for key, each in schema.items() if key not in _STAY_AT_ROOT}
    if not rest.keys().isdisjoint(_FIRST_STEP_OF_REF.findall(dump_json(schema))):
        return None  # moving the rest would break a reference
    if rest["type"] == "object":
        root["type"] = rest.pop("type")
    root["properties"] = {**root.get("properties", {}), STAND_IN: {"type": "string"}}
    return root | {"anyOf": [rest, {"type": "object", "required": [STAND_IN]}]} if rest else root


def structured_content(
    definition: ToolDefinition | None, result: ToolExecutionSuccess, revision: str, *, replaced: bool
) -> JsonValue:
    """None if there is to be none."""
    declared = definition is not None and _is_declared(definition.output.schema, revision)
    if replaced:
        return {STAND_IN: result.text} if declared else None
    if declared or (isinstance(result.value, dict) and revision >= revisions.STRUCTURED_OBJECTS):
        return encodable(result.value)
    return None


def _is_declared(schema: JsonObject, revision: str) -> bool:
    if schema.get("type") == "object":
        return revision >= revisions.STRUCTURED_OBJECTS
    return schema.get("type") in _OTHER_TYPES and revision >= revisions.STRUCTURED_VALUES


def encodable(value: JsonValue) -> JsonValue:
    """`value` with U+FFFD for each lone surrogate."""
    text = dump_json(value)
    mended = well_formed(text)
    return value if mended is text else json.loads(mended)
