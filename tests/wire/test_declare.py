"""Declared schemas: providers take them, and they allow what the originals allow."""

import json

import jsonschema
import pytest

from dsh_host import ToolSchema
from dsh_host.values.frozen import freeze
from dsh_host.wire.formats import WireNames, get_format
from provider_servers import PROVIDERS, serve

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
STRICT_FORMATS = ["openai-chat", "openai-responses", "anthropic"]


def record(optional=(), **properties):
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required}


CIRCLE = record(kind={"const": "circle"}, radius=INTEGER) | {"additionalProperties": False}
SQUARE = record(kind={"enum": ["square"]}, side=INTEGER)
TREE = record(["children"], children={"type": "array", "items": {"$ref": "#/$defs/tree"}})

# Each schema, a value that it allows, and one that its declared form must still refuse.
AWKWARD = {
    "union": ({"oneOf": [CIRCLE, SQUARE, {"type": "null"}]}, {"kind": "square", "side": 1}, {"side": 1}),
    "either_key": (
        record(["a", "b"], a=STRING, b=STRING) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"b": ""},
        {"b": 1},
    ),
    "all_of": ({"allOf": [record(a=STRING), record(b=INTEGER)]}, {"a": "", "b": 1}, {"a": ""}),
    "unevaluated": (
        {"anyOf": [CIRCLE, SQUARE | {"additionalProperties": STRING}], "unevaluatedProperties": False},
        {"kind": "square", "side": 1, "extra": ""},
        {},
    ),
    "root_ref": ({"$ref": "#/$defs/tree", "$defs": {"tree": TREE}}, {"children": [{}]}, {"children": [1]}),
    "root_not": (record(a=STRING) | {"not": {"required": ["b"]}}, {"a": ""}, {}),
    "bare_object": ({"type": "object"}, {"any": 1}, 1),
    "anything": ({}, {"any": 1}, 1),
    "bare_array": (record(a={"type": ["array", "null"]}, b=True), {"a": [1, ""], "b": 1}, {"a": 1, "b": 1}),
    "closed_tuple": (
        record(a={"type": "array", "prefixItems": [STRING], "items": False}),
        {"a": [""]},
        {"a": ["", ""]},
    ),
    "draft_07": (
        record(a={"type": "array", "items": [{"$ref": "#/definitions/a~1b"}], "additionalItems": INTEGER})
        | {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"a/b": STRING}},
        {"a": ["", 1]},
        {"a": [1]},
    ),
    "ref_into_union": (
        {"anyOf": [record(a=STRING), record(b={"$ref": "#/anyOf/0/properties/a"})]},
        {"b": ""},
        {"b": 1},
    ),
    "anchor": (record(a={"$ref": "#s"}) | {"$defs": {"x": STRING | {"$anchor": "s"}}}, {"a": ""}, {"a": 1}),
    "keywords_as_names": (
        record(items=STRING, definitions=STRING, type={"const": {"$ref": "x"}}),
        {"items": "", "definitions": "", "type": {"$ref": "x"}},
        {"items": "", "definitions": 1, "type": {"$ref": "x"}},
    ),
}


def declare(name, strict=False, **schemas):
    tools = [ToolSchema(tool, "Does it.", freeze(schema)) for tool, schema in schemas.items()]
    return get_format(name).declare(tools, WireNames(schemas), strict)


def accepted(name, strict=False, **schemas):
    """The schemas as the provider received them from its SDK."""
    provider = PROVIDERS[name]
    with serve(provider, provider.saying("ok")) as server:
        server.ask([provider.user("hi")], declare(name, strict, **schemas))
    return provider.tools_in(server.requests[0]["tools"])


def allows(schema, value):
    return jsonschema.Draft202012Validator(schema).is_valid(value)


def test_awkward_schemas_are_accepted_and_keep_their_meaning(provider):
    received = accepted(provider.name, **{name: case[0] for name, case in AWKWARD.items()})
    for name, (original, good, bad) in AWKWARD.items():
        jsonschema.validate(good, original)
        assert allows(received[name], good), name
        assert not allows(received[name], bad), name


def test_an_ordinary_schema_is_declared_as_it_is(provider):
    schema = record(["b"], a={"$ref": "#/$defs/tree"}, b=STRING | {"default": "x"}) | {
        "$defs": {"tree": TREE}
    }
    assert accepted(provider.name, tool=schema) == {"tool": schema}


def test_a_root_union_is_spelt_out_for_the_model():
    description = declare("anthropic", shape={"oneOf": [CIRCLE, SQUARE]})[0]["input_schema"]["description"]
    assert description.endswith('exactly one of these forms:\n- kind="circle", radius\n- kind="square", side')


def test_references_that_double_at_each_step_are_folded_once():
    chain = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(50)}
    schema = {"$ref": "#/$defs/d0", "$defs": chain | {"d50": record(a=STRING)}}
    assert declare("anthropic", tool=schema)[0]["input_schema"] == record(a=STRING)


def test_declarations_are_plain_and_fresh(provider, wire):
    def containers(value):
        if isinstance(value, (dict, list)):
            yield value
            for member in value.values() if isinstance(value, dict) else value:
                yield from containers(member)

    schemas = [ToolSchema(name, "", freeze(case[0])) for name, case in AWKWARD.items()]
    found = list(containers([wire.declare(schemas, WireNames(AWKWARD)) for _ in range(2)]))
    assert {type(each) for each in found} == {dict, list}
    assert len(set(map(id, found))) == len(found)


def test_no_tools_is_an_empty_list(wire):
    assert wire.declare([], WireNames([]), strict=True) == []


BOOKING = record(
    ["note", "size", "guest"],
    room={"oneOf": [CIRCLE, SQUARE], "discriminator": {"propertyName": "kind"}},
    nights=INTEGER | {"minimum": 1},
    link=STRING | {"format": "uri", "maxLength": 9},
    span={"type": "array", "prefixItems": [INTEGER, INTEGER], "minItems": 2},
    note={"anyOf": [STRING, {"type": "null"}], "default": None},
    size={"enum": ["s", "m"], "description": "How big."},
    guest={"$ref": "#/$defs/guest", "description": "Who."},
) | {"$defs": {"guest": {"allOf": [record(name=STRING)]}}}


@pytest.mark.parametrize("name", STRICT_FORMATS)
def test_strict_schemas_are_accepted_and_tell_the_model_what_they_cannot_enforce(name):
    received = accepted(name, True, book=BOOKING, union={"anyOf": [CIRCLE, SQUARE]}, bare={"type": "object"})
    booking = {"room": {"kind": "circle", "radius": 1}, "nights": 1, "link": "a:b", "span": [1, 2]}
    full = booking | {"note": "", "size": "s", "guest": {"name": ""}}
    left_out = booking if name == "anthropic" else booking | dict.fromkeys(["note", "size", "guest"])
    assert allows(received["book"], full)
    assert allows(received["book"], left_out)
    assert not allows(received["book"], full | {"guest": {"name": "", "extra": 1}})
    assert '"maxLength":9' in received["book"]["properties"]["link"]["description"]


@pytest.mark.parametrize("name", STRICT_FORMATS)
def test_strict_is_opt_in_and_can_name_tools(name):
    def flags(strict):
        return [
            tool.get("function", tool).get("strict") for tool in declare(name, strict, a=SQUARE, b=SQUARE)
        ]

    off = False if name == "openai-responses" else None
    assert flags(False) == [off, off]
    assert flags({"b", "not_in_this_step"}) == [off, True]
    with pytest.raises(TypeError, match=r"strict=\['a'\]"):
        flags("a")


@pytest.mark.parametrize("name", STRICT_FORMATS)
@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "object"}, r"parameters.a is an object whose keys are not all listed"),
        (record(b=STRING) | {"additionalProperties": INTEGER}, "keys are not all listed"),
        ({}, r"parameters.a has no type"),
        ({"type": "array"}, r"parameters.a\[\] has no type"),
        ({"allOf": [CIRCLE, SQUARE]}, "several schemas at once"),
        (record(b=STRING) | {"required": ["c"]}, "parameters.a.c is required but has no schema"),
        ({"const": [1]}, "an object or an array among its allowed values"),
    ],
)
def test_a_schema_that_cannot_be_strict_names_the_tool_and_the_place(name, schema, cause):
    with pytest.raises(ValueError, match=f'tool "my.tool" cannot be strict: .*{cause}'):
        declare(name, True, **{"my.tool": record(a=schema)})


def test_only_openai_takes_a_recursive_strict_schema():
    for schema in (AWKWARD["root_ref"][0], record(["next"], next={"$ref": "#"})):
        assert "$ref" in json.dumps(accepted("openai-chat", True, tool=schema))
        with pytest.raises(ValueError, match="recursive"):
            declare("anthropic", True, tool=schema)


def wide(count, schema, optional=False):
    names = [f"p{n}" for n in range(count)]
    return record(names if optional else (), **dict.fromkeys(names, schema))


def deep(levels):
    return record(a=deep(levels - 1)) if levels else STRING


@pytest.mark.parametrize(
    ("name", "limit", "what", "tools"),
    [
        ("anthropic", 20, "strict tools", lambda n: {f"t{each}": SQUARE for each in range(n)}),
        ("anthropic", 24, "optional", lambda n: {"a": wide(9, STRING, True), "b": wide(n - 9, STRING, True)}),
        ("anthropic", 16, "union", lambda n: {"a": wide(n, {"type": ["string", "null"]})}),
        ("openai-chat", 5000, "properties", lambda n: {"a": wide(n, STRING)}),
        ("openai-chat", 1000, "enum values", lambda n: {"a": record(a={"enum": list(range(n))})}),
        ("openai-responses", 10, "levels", lambda n: {"a": deep(n)}),
    ],
)
def test_a_budget_is_checked_before_sending(name, limit, what, tools):
    assert declare(name, True, **tools(limit))
    assert declare(name, False, **tools(limit + 1))
    with pytest.raises(ValueError, match=f"{limit + 1} {what}.* takes {limit}"):
        declare(name, True, **tools(limit + 1))


def test_gemini_says_what_to_use_in_place_of_strict():
    with pytest.raises(ValueError, match="VALIDATED"):
        declare("gemini", True, tool=SQUARE)
