"""fastjsonschema's code generator, set to answer yes or no."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

from fastjsonschema.draft07 import CodeGeneratorDraft07

from dsh_host.values.frozen import JsonValue
from dsh_host.values.text import dump_json


class _Mismatch(Exception):
    """Cheaper to raise than the library's own, which each failed branch of a union would build."""


class _Generator(CodeGeneratorDraft07):
    """Words no errors, and reads `{"$ref": N}` as a call to the validator of the Nth node."""

    _definition: Any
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

    def exc(self, *args: object, **kwargs: object) -> None:
        self.l("raise JsonSchemaValueException")


def generate(document: JsonValue, nodes: Sequence[object]) -> Callable[[JsonValue], bool]:
    """The validator for a document in normal form."""
    code, names = _compile(dump_json(document))
    namespace: dict[str, Any] = dict(
        names, nodes=nodes, JsonSchemaValueException=_Mismatch, NoneType=type(None)
    )
    exec(code, namespace)
    return namespace["accepts"]  # type: ignore[no-any-return]


@lru_cache(maxsize=1024)
def _compile(text: str) -> tuple[CodeType, dict[str, Any]]:
    # The key is text because True == 1 == 1.0.
    generator = _Generator(json.loads(text), use_default=False)  # type: ignore[no-untyped-call]
    return compile(generator.func_code, "<schema>", "exec"), generator.global_state
