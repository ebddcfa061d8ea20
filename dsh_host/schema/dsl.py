"""The authors' shorthand for schemas, compiled to the subset."""

from typing import Any, Never

from dsh_host.schema.subset import (
    ANNOTATIONS,
    CONSTRAINTS_OF,
    assert_supported_json_schema,
    is_array,
    is_object,
    nesting_fault,
)
from dsh_host.schema.validation import compile_schema, freeze_schema, violations_of_any
from dsh_host.values.errors import JsonSchemaError
from dsh_host.values.frozen import JsonObject, thaw

_KEYS_OF = CONSTRAINTS_OF | {"object": ("properties", "additionalProperties"), "json": ()}


def parameter_schema_spec_to_json_schema(spec: JsonObject) -> dict[str, Any]:
    """The object schema for a mapping of parameter names to specs. Raises `JsonSchemaError`."""
    return _checked_copy({"type": "object", **_properties(spec, "parameters", ())})


def value_schema_spec_to_json_schema(spec: JsonObject) -> dict[str, Any]:
    """The schema for the spec of one value. Raises `JsonSchemaError`."""
    return _checked_copy(_value(spec, "schema", ()))


def validate_args(spec: JsonObject, arguments: object) -> list[str]:
    """Every way in which `arguments` fails the parameter spec."""
    schema = compile_schema(parameter_schema_spec_to_json_schema(spec), "full")
    return violations_of_any(schema, arguments, "")


def _checked_copy(schema: dict[str, Any]) -> dict[str, Any]:
    assert_supported_json_schema(schema)
    return thaw(freeze_schema(schema, "schema"))  # type: ignore[no-any-return]


def _refuse(message: str) -> Never:
    raise JsonSchemaError([message])


def _properties(specs: Any, path: str, ancestors: tuple[int, ...]) -> dict[str, Any]:
    if not is_object(specs):
        _refuse(f"{path} must be an object of value schemas")
    properties, required = {}, []
    for name, spec in specs.items():
        if is_object(spec) and "required" in spec:
            if spec["required"] is not True:
                _refuse(f"{path}.{name}.required must be true when present")
            required.append(name)
        properties[name] = _value(spec, f"{path}.{name}", ancestors, "required")
    return {"properties": properties} | ({"required": required} if required else {})


def _value(spec: Any, path: str, ancestors: tuple[int, ...], *also_allowed: str) -> dict[str, Any]:
    if fault := nesting_fault(spec, ancestors) if is_object(spec) else "must be a value schema object":
        _refuse(f"{path} {fault}")
    ancestors += (id(spec),)
    kind = spec.get("type")
    if "oneOf" not in spec and not (isinstance(kind, str) and kind in _KEYS_OF):
        _refuse(f"{path}.type must be string/number/integer/boolean/null/array/object/json, or use oneOf")
    allowed = ("type", *ANNOTATIONS, *(("oneOf",) if "oneOf" in spec else _KEYS_OF[kind]))
    for key in spec:
        if key not in allowed and key not in also_allowed:
            _refuse(f"{path}.{key} is not supported by the value schema DSL")

    schema = {key: spec[key] for key in allowed if key in spec}
    if "oneOf" in spec:
        if "type" in spec:
            _refuse(f"{path} cannot declare both type and oneOf")
        if not is_array(spec["oneOf"]):
            _refuse(f"{path}.oneOf must be an array of at least two value schemas")
        schema["oneOf"] = [
            _value(one, f"{path}.oneOf[{i}]", ancestors) for i, one in enumerate(spec["oneOf"])
        ]
    elif kind == "json":
        del schema["type"]
    elif kind == "object":
        if not isinstance(spec.get("additionalProperties"), bool):
            _refuse(f"{path}.additionalProperties must be explicitly true or false")
        if "properties" in spec:
            schema |= _properties(spec["properties"], f"{path}.properties", ancestors)
    elif "items" in spec:
        schema["items"] = _value(spec["items"], f"{path}.items", ancestors)
    elif not is_array(spec.get("enum", ())):
        _refuse(f"{path}.enum must be a non-empty array of scalar values")
    return schema
