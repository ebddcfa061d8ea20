from enum import StrEnum

import pytest

from dsh_host import (
    JsonSchemaError,
    assert_object_json_schema,
    assert_supported_json_schema,
    parameter_schema_spec_to_json_schema,
    validate_args,
    validate_json_schema_value,
    value_schema_spec_to_json_schema,
)
from dsh_host.values.frozen import freeze


def faults(check, schema):
    with pytest.raises(JsonSchemaError) as caught:
        check(schema)
    return caught.value.violations


@pytest.mark.parametrize(
    ("schema", "fault"),
    [
        (True, "schema must be a schema object"),
        ({1: 2}, "schema must be a schema object"),
        ({"minimum": 1}, "schema.minimum is not a supported keyword (subset: type/oneOf/properties/"),
        ({"default": {1}}, "schema.default annotation must be lossless JSON data"),
        ({"title": 1}, "schema.title must be a string"),
        ({"type": "null", "oneOf": []}, "schema cannot declare both type and oneOf"),
        ({"items": {}}, "schema.items requires type or oneOf"),
        ({"oneOf": [{}]}, "schema.oneOf must be an array of at least two schemas"),
        ({"oneOf": [{}, 1]}, "schema.oneOf[1] must be a schema object"),
        ({"oneOf": [{}, {}], "const": 1}, "schema.const is not supported beside oneOf"),
        ({"type": ["string"]}, "schema.type must be a single type string"),
        ({"type": {}}, "schema.type must be one of object/array/string/number/integer/boolean/null"),
        ({"type": "array", "enum": [[]]}, 'schema.enum is not supported on type "array"'),
        ({"type": "array", "items": [{}]}, "schema.items must be a schema object"),
        ({"type": "object", "properties": []}, "schema.properties must be an object of schemas"),
        ({"type": "object", "required": "a"}, "schema.required must be an array of strings"),
        ({"type": "object", "required": ["a"]}, 'schema.required names "a" which is not in properties'),
        ({"type": "object", "additionalProperties": {}}, "schema.additionalProperties must be a boolean"),
        ({"type": "integer", "enum": [True]}, "schema.enum must be a non-empty array of integer values"),
        ({"type": "number", "const": float("nan")}, "schema.const must be a number value"),
        ({"type": "string", "enum": ["a"], "const": "b"}, "schema.const must be one of schema.enum"),
    ],
)
def test_a_schema_outside_the_subset_is_refused_with_the_path(schema, fault):
    (found,) = faults(assert_supported_json_schema, schema)
    assert found.startswith(fault)


def test_every_fault_is_listed_depth_first():
    schema = {"type": "object", "properties": {"a": {"title": 1}, "b": 2}, "required": ["c"]}
    paths = [text.split()[0] for text in faults(assert_supported_json_schema, schema)]
    assert paths == ["schema.properties.a.title", "schema.properties.b", "schema.required"]


def test_the_object_check_wants_an_object_root():
    assert_object_json_schema({"type": "object"})
    assert 'must be "object"' in faults(assert_object_json_schema, {"type": "string"})[0]


@pytest.mark.parametrize("check", [assert_supported_json_schema, value_schema_spec_to_json_schema])
def test_a_circular_or_bottomless_schema_is_refused(check):
    circular = {"type": "array"}
    circular["items"] = circular
    assert faults(check, circular) == ["schema.items is circular"]
    deep = {"type": "null"}
    for _ in range(5000):
        deep = {"type": "array", "items": deep}
    assert "nested more than 130" in faults(check, deep)[0]


def test_any_python_value_can_be_validated():
    class Colour(StrEnum):
        RED = "red"

    schema = {"type": "array", "items": {"type": "string", "enum": (Colour.RED,)}}
    assert validate_json_schema_value(schema, (Colour.RED, "red")) == []
    assert validate_json_schema_value(schema, [1]) == ['"value[0]" must be "red"']
    assert validate_json_schema_value({}, {"a": {1}}) == ['"value.a" has the type set, which is not JSON']


def test_parameters_compile_to_an_open_object_of_plain_data():
    spec = {
        "when": {"type": "json", "default": [1], "required": True},
        "box": {"type": "object", "additionalProperties": False, "properties": {"w": {"type": "number"}}},
        "ids": {"type": "array", "items": {"oneOf": [{"type": "integer"}, {"type": "null"}]}},
    }
    schema = parameter_schema_spec_to_json_schema(freeze(spec))
    assert schema == {"type": "object", "properties": spec | {"when": {"default": [1]}}, "required": ["when"]}
    assert type(schema["properties"]["when"]["default"]) is list
    assert validate_args(spec, {"when": 1, "more": 2}) == []
    assert validate_args(spec, {"box": {"w": "1"}}) == [
        'missing required property "when"',
        '"box.w" must be a number',
    ]


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ("string", "parameters.a must be a value schema object"),
        ({}, "parameters.a.type must be string/number/integer/boolean/null/array/object/json"),
        ({"type": "string", "required": False}, "parameters.a.required must be true when present"),
        ({"type": "json", "enum": [1]}, "parameters.a.enum is not supported by the value schema DSL"),
        (
            {"type": "array", "items": {"type": "null", "required": True}},
            "parameters.a.items.required is not",
        ),
        ({"type": "object"}, "parameters.a.additionalProperties must be explicitly true or false"),
        (
            {"type": "object", "additionalProperties": True, "properties": 1},
            "parameters.a.properties must be",
        ),
        ({"type": "null", "oneOf": []}, "parameters.a cannot declare both type and oneOf"),
        ({"oneOf": {}}, "parameters.a.oneOf must be an array of at least two value schemas"),
        ({"type": "string", "enum": "a"}, "parameters.a.enum must be a non-empty array of scalar values"),
        ({"type": "string", "enum": [1]}, "schema.properties.a.enum must be a non-empty array of string"),
    ],
)
def test_a_faulty_spec_is_refused_with_the_path(spec, fault):
    (found,) = faults(parameter_schema_spec_to_json_schema, {"a": spec})
    assert found.startswith(fault)
