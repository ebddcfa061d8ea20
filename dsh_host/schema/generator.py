"""fastjsonschema's code generator, set to answer yes or no."""

import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from types import CodeType
from typing import Any

from fastjsonschema.draft07 import CodeGeneratorDraft07

from dsh_host.values.frozen import JsonValue
from dsh_host.values.text import dump_json

_TYPE_TESTS = {
    "null": "{variable} is None",
    "boolean": "type({variable}) is bool",
    "string": "type({variable}) is str",
    "number": "type({variable}) is float or type({variable}) is int",
    "integer": "type({variable}) is int or (type({variable}) is float and {variable}.is_integer())",
    "array": "isinstance({variable}, list)",
    "object": "isinstance({variable}, dict)",
}


class _Generator(CodeGeneratorDraft07):
    """Words no errors, and reads `{"$ref": N}` as a call to the validator of the Nth node."""

    _definition: Any
    _variable: str
    l: Callable[..., Any]  # noqa: E741
    generate_func_code_block: Callable[..., Any]

    def generate_func_code(self) -> None:
        with self.l("def accepts(data):"):
            with self.l("try:"):
                self.generate_func_code_block(self._root_definition, "data", "data")
                self.l("return True")
            self.l("except JsonSchemaValueException: return False")

    def generate_ref(self) -> None:
        with self.l("if not nodes[{}].accepts_in_python({variable}):", self._definition["$ref"]):
            self.exc()

    # Frozen values have exact types, and no error is worded: the commonest keywords can do with less.

    def generate_type(self) -> None:
        tests = " or ".join(_TYPE_TESTS[name] for name in self._definition["type"])
        with self.l(f"if not ({tests or False}):"):
            self.exc()

    def generate_required(self) -> None:
        fetched_later = () if self._has_patterns() else self._definition.get("properties", ())
        for key in self._definition["required"]:
            if key not in fetched_later:
                with self._if_object():
                    self.l("{variable}[{!r}]", key)  # a KeyError is a mismatch

    def generate_properties(self) -> None:
        definition, member = self._definition, f"{self._variable}_member"
        if self._has_patterns() or not definition["properties"]:
            super().generate_properties()  # type: ignore[no-untyped-call]
            return
        required = set(definition.get("required", ()))
        with self._if_object():
            for key, schema in definition["properties"].items():
                with nullcontext() if key in required else self.l("if {!r} in {variable}:", key):
                    self.l("{} = {variable}[{!r}]", member, key)
                    self.generate_func_code_block(schema, member, member, clear_variables=True)

    def generate_additional_properties(self) -> None:
        declared = set(self._definition.get("properties", ()))
        if self._has_patterns() or self._definition["additionalProperties"] is not False:
            super().generate_additional_properties()  # type: ignore[no-untyped-call]
        elif declared == set(self._definition.get("required", ())):
            with self._if_object(), self.l("if len({variable}) > {}:", len(declared)):
                self.exc()
        else:
            with self._if_object(), self.l("for key in {variable}:"):
                self.l("if key not in {}: raise JsonSchemaValueException", declared or ())

    def _has_patterns(self) -> bool:
        return "patternProperties" in self._definition

    def _if_object(self) -> Any:
        if self._definition.get("type") == ["object"]:
            return nullcontext()
        return self.l("if isinstance({variable}, dict):")

    def exc(self, *args: object, **kwargs: object) -> None:
        self.l("raise JsonSchemaValueException")


def generate(document: JsonValue, nodes: Sequence[object]) -> Callable[[JsonValue], bool]:
    """The validator for a document in normal form."""
    code, names = _compile(dump_json(document))
    # Far cheaper to raise than the library's own, which each failed branch of a union would build.
    namespace: dict[str, Any] = dict(names, nodes=nodes, JsonSchemaValueException=KeyError)
    exec(code, namespace)
    return namespace["accepts"]  # type: ignore[no-any-return]


@lru_cache(maxsize=1024)
def _compile(text: str) -> tuple[CodeType, dict[str, Any]]:
    # The key is text because True == 1 == 1.0.
    generator = _Generator(json.loads(text), use_default=False)  # type: ignore[no-untyped-call]
    return compile(generator.func_code, "<schema>", "exec"), generator.global_state
