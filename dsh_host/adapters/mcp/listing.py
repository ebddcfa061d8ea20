"""What a client is told about an agent's tools."""

from collections.abc import Sequence

import attrs

from dsh_host import Agent, ToolDefinition, ToolSchema
from dsh_host.adapters.mcp import revisions
from dsh_host.adapters.mcp.content import present
from dsh_host.adapters.mcp.structured import encodable, output_schema
from dsh_host.wire.plain import Record
from dsh_host.wire.root_schema import with_object_root


@attrs.frozen
class Listing:
    admitted: Sequence[ToolDefinition]
    declared: Sequence[ToolSchema]
    prompt: str

    @classmethod
    async def of(cls, agent: Agent) -> Listing:
        async with agent.step("anthropic") as step:  # any format would do: it runs no reply
            tools = agent.tools
            return cls(tools.definitions(step.tool_set), tools.describe(step.tool_set).schemas, step.system)

    @property
    def instructions(self) -> str | None:
        return None if self._bearer() else self.prompt or None

    def tools(self, revision: str) -> list[Record]:
        definitions, bearer = {each.name: each for each in self.admitted}, self._bearer()
        return [
            _tool(each, self.prompt if each is bearer else "", definitions.get(each.name), revision)
            for each in sorted(self.declared, key=lambda each: each.name)
        ]

    def _bearer(self) -> ToolSchema | None:
        """An executor's own tool carries the prompt, which changes with the tools. Instructions cannot."""
        registered = {each.name for each in self.admitted}
        return next((each for each in self.declared if each.name not in registered), None)


def _tool(schema: ToolSchema, prompt: str, definition: ToolDefinition | None, revision: str) -> Record:
    parameters = schema.parameters
    tool: Record = encodable(
        present(
            name=schema.name,
            description="\n\n".join(filter(None, (schema.description, prompt))),
            inputSchema=parameters if parameters.get("type") == "object" else with_object_root(parameters),
            outputSchema=output_schema(definition, revision),
            annotations=_annotations(definition) if revision >= revisions.ANNOTATIONS else None,
        )
    )
    return tool


def _annotations(definition: ToolDefinition | None) -> Record | None:
    if definition is None:
        return None
    hints = definition.hints
    said = present(
        readOnlyHint=hints.read_only,
        destructiveHint=hints.destructive,
        idempotentHint=hints.idempotent,
        openWorldHint=hints.open_world,
    )
    return said or None
