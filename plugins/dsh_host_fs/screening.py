"""Refusing a change that can never be made before anybody is asked to approve it."""

from collections.abc import Sequence

from dsh_host import (
    Ask,
    Deny,
    Next,
    PreToolDecision,
    ToolDefinition,
    ToolError,
    ToolErrorInfo,
    ToolExecution,
    hookimpl,
)
from dsh_host_fs.editor import Editor


class Screening:
    """Only a courtesy: the tools check for themselves."""

    name = "fs.screening"

    def __init__(self, editor: Editor, tools: Sequence[ToolDefinition]) -> None:
        self._editor = editor
        self._bodies = [tool.execute for tool in tools]

    @hookimpl
    async def tools_pre_execute(
        self, execution: ToolExecution, call_next: Next[PreToolDecision]
    ) -> PreToolDecision:
        decision = await call_next()
        if isinstance(decision, Ask) and (tool := execution.definition) and tool.execute in self._bodies:
            try:
                self._editor.target(execution)
            except ToolError as error:
                return Deny(str(error), ToolErrorInfo("ToolError", error.code or "DENIED"))
        return decision
