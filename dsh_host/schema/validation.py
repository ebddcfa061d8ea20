"""A checked schema, which says whether a value fits it and, if not, why."""

from collections.abc import Callable
from typing import Literal

from dsh_host.schema.lowering import lower
from dsh_host.schema.nodes import Node
from dsh_host.schema.subset import MAX_SCHEMA_DEPTH, check_subset
from dsh_host.values.errors import JsonSchemaError
from dsh_host.values.frozen import JsonValue, NotJsonError, freeze
lazy from dsh_host.schema.wording import list_violations


class Schema:
    """Made by `compile_schema`. The values that it judges must be frozen already."""

    __slots__ = ("accepts", "json", "node")

    def __init__(self, json: JsonValue, node: Node) -> None:
        self.json = json
        self.node = node
        self.accepts: Callable[[JsonValue], bool] = self._compile_and_judge
        """Whether a value fits. The validator is compiled for the first one."""

    def _compile_and_judge(self, value: JsonValue) -> bool:
        self.accepts = self.node.accepts
        return self.accepts(value)

    def violations(self, value: JsonValue, root: str) -> list[str]:
        """What is wrong with `value`, by paths from `root`: "" for arguments, "value" for output."""
        return [] if self.accepts(value) else list_violations(self.node, value, root)


def compile_schema(schema: object, dialect: Literal["subset", "full"], root: str = "schema") -> Schema:
    """Raises `JsonSchemaError`, with paths from `root`, unless all of `schema` will be enforced."""
    if dialect == "subset":
        check_subset(schema, root)
    elif dialect != "full":
        raise JsonSchemaError([f'the dialect of {root} must be "subset" or "full", not {dialect!r}'])
    frozen = freeze_schema(schema, root)
    return Schema(frozen, lower(frozen, root))


def freeze_schema(schema: object, root: str) -> JsonValue:
    try:
        return freeze(schema, MAX_SCHEMA_DEPTH)
    except NotJsonError as error:
        # The setting that the message names is for values: it does not move this limit.
        raise JsonSchemaError([error.describe(root).removesuffix(" (max_json_depth)")]) from None


def validate_json_schema_value(schema: object, value: object) -> list[str]:
    """Every way in which `value` fails `schema`, which must lie in the subset."""
    return violations_of_any(compile_schema(schema, "subset"), value, "value")


def violations_of_any(schema: Schema, value: object, root: str) -> list[str]:
    """As `Schema.violations`, for any Python value: not being JSON is a violation."""
    try:
        frozen = freeze(value)
    except NotJsonError as error:
        return [error.describe(root or "arguments")]
    return schema.violations(frozen, root)
