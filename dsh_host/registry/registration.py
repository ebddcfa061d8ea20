"""A definition that has been checked, with what the pipeline needs ready to hand."""

from collections.abc import Awaitable, Callable
from typing import Any

from dsh_host.contract.callbacks import body_of, unchecked
from dsh_host.contract.definitions import ToolDefinition, ToolOutput, check_timeout
from dsh_host.contract.executions import ToolActivationContext
from dsh_host.schema.validation import compile_schema
from dsh_host.values.errors import JsonSchemaError

type Condition = Callable[[ToolActivationContext], bool | Awaitable[bool]]


class Registration:
    """One registration of a tool. Registering the same definition again makes another."""

    __slots__ = ("body", "definition", "is_safe", "needs_approval", "output", "parameters", "plugin", "when")

    def __init__(self, definition: ToolDefinition, when: Condition | None = None, plugin: str | None = None):
        _check_shape(definition)
        try:
            self.output = compile_schema(definition.output.schema, definition.output.dialect)
            self.parameters = compile_schema(definition.parameters, "full", "parameters")
        except JsonSchemaError as error:
            error.add_note(f'while registering tool "{definition.name}"')
            raise
        check_timeout(definition.name, definition.timeout_ms)
        self.definition = definition
        self.when = when
        self.plugin = plugin
        self.body = body_of(definition.execute, definition.parameters)
        self.is_safe = self.callback(definition.is_concurrency_safe)
        self.needs_approval = self.callback(definition.needs_approval)

    def callback(self, member: Any) -> Any:
        """A member of the definition, for use on arguments that are known to be valid."""
        return unchecked(member, self.definition.parameters)


def _check_shape(definition: object) -> None:
    if not isinstance(definition, ToolDefinition):
        hint = ": wrap a function with @tool" if callable(definition) else ""
        raise TypeError(f"expected a ToolDefinition, not {type(definition).__name__}{hint}")
    name, output = definition.name, definition.output
    if not isinstance(name, str) or not name:
        raise TypeError(f"a tool's name must be a string that is not empty, not {name!r}")
    if not (
        isinstance(output, ToolOutput)
        and callable(output.render)
        and (output.presentation_meta is None or callable(output.presentation_meta))
    ):
        raise TypeError(f'tool "{name}" must declare output {{ schema, render, presentationMeta? }}')
    if not isinstance(definition.description, str):
        raise TypeError(f'tool "{name}" description must be a string')
    if not isinstance(definition.parameters, dict):
        raise JsonSchemaError([f'parameters of tool "{name}" must be a schema object'])
    if not callable(definition.execute):
        raise TypeError(f'tool "{name}" execute must be a function of (args, context)')
