"""One tool of a server, as a definition: what goes out, and what its answer becomes."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from mcp.shared.inbound import (
    MCP_NAME_HEADER,
    encode_header_value,
    find_invalid_x_mcp_header,
    mcp_param_headers,
    x_mcp_header_map,
)
from pydantic_core import PydanticSerializationError, to_json

from dsh_host import (
    ContentBlock,
    Text,
    ToolArgsError,
    ToolDefinition,
    ToolError,
    ToolExecution,
    ToolExecutionResult,
    ToolHints,
    ToolOutput,
    ToolOutputError,
    ToolRunContext,
)
from dsh_host_mcp.channel import OnProgress
from dsh_host_mcp.content import blocks_of, render_json, render_untyped
from dsh_host_mcp.roster import Plan, prefix_of

type Invoke = Callable[[RemoteTool, Any, OnProgress], Awaitable[dict[str, Any]]]

_CAUTIOUS = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}
"""In the order of `ToolHints`. An untrusted server is believed only when it says these."""


class RemoteTool:
    """Raises `ValueError` for a tool that cannot be offered."""

    def __init__(self, plan: Plan, raw: Mapping[str, Any], invoke: Invoke, modern: bool) -> None:
        self.name: str = raw["name"]
        self._invoke = invoke
        parameters, output = raw.get("inputSchema"), raw.get("outputSchema")
        if not isinstance(parameters, dict) or parameters.get("type", "object") != "object":
            raise ValueError("its inputSchema must be the schema of an object")
        self._header_map = None
        if plan.settings.type != "stdio":
            invalid = find_invalid_x_mcp_header(parameters)
            if invalid and modern:
                raise ValueError(invalid)
            self._header_map = {} if invalid else x_mcp_header_map(parameters)
        self._typed = output is not None
        self._shown: dict[ToolExecution, tuple[object, Sequence[ContentBlock]]] = {}
        """For a running call whose value or message says less than its blocks do: the one, and the other."""
        hints = _hints(raw.get("annotations"), plan.settings.trusted)
        self.definition = ToolDefinition(
            name=prefix_of(plan.name) + self.name,
            description=raw.get("description") or raw.get("title") or "",
            parameters={"type": "object"} | parameters,
            output=ToolOutput(output, dialect="full") if self._typed else ToolOutput({}, render_untyped),
            execute=self._execute,
            project_content=self._project,
            finalize_content=self._forget,
            is_concurrency_safe=hints.read_only is True,
            hints=hints,
        )

    def headers(self, arguments: Any) -> dict[str, str] | None:
        if self._header_map is None:
            return None
        to_json(arguments)  # the transport would find out in a task whose failure ends every call
        return {MCP_NAME_HEADER: encode_header_value(self.name)} | mcp_param_headers(
            self._header_map, arguments
        )

    async def _execute(self, arguments: Any, context: ToolRunContext) -> Any:
        try:
            result = await self._invoke(self, arguments, context.progress)
        except PydanticSerializationError:
            raise ToolArgsError(["a string holds half of a surrogate pair, which MCP cannot carry"]) from None
        content = result.get("content") or []
        if not isinstance(content, list):
            raise ToolOutputError(context.name, ['"content" must be a list'])
        blocks, structured = blocks_of(content), result.get("structuredContent")
        texts = [block.text for block in blocks if type(block) is Text]
        if not texts and structured is not None:
            blocks[:0] = stated = render_json(arguments, structured)
            texts = [block.text for block in stated if type(block) is Text]
        if result.get("isError"):
            message = "\n".join(texts).removeprefix("Error: ") or "the tool failed, and did not say why"
            others = [block for block in blocks if type(block) is not Text]
            self._shown[context] = message, [Text(f"Error: {message}"), *others]
            raise ToolError(message, "MCP_TOOL_ERROR")
        if self._typed and "structuredContent" not in result:
            raise ToolOutputError(context.name, ["it has an output schema, but gave no structuredContent"])
        if self._typed or structured is not None:
            if blocks:
                self._shown[context] = structured, blocks
            return structured
        return "\n".join(texts) if len(texts) == len(blocks) else content

    def _project(
        self, execution: ToolExecution, result: ToolExecutionResult
    ) -> Sequence[ContentBlock] | None:
        """The server's own blocks, unless a wrapper or a redactor has changed what they say."""
        if (shown := self._shown.get(execution)) is None:
            return None
        return shown[1] if shown[0] == (result.error.message if result.is_error else result.value) else None

    def _forget(self, execution: ToolExecution, result: ToolExecutionResult) -> None:
        self._shown.pop(execution, None)


def _hints(annotations: object, trusted: bool) -> ToolHints:
    said = annotations if isinstance(annotations, dict) else {}
    return ToolHints(
        *(
            said[key] if said.get(key) is cautious or (trusted and said.get(key) is (not cautious)) else None
            for key, cautious in _CAUTIOUS.items()
        )
    )
