"""An agent's tools in the OpenAI Agents SDK."""

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import agents
from agents import (
    FunctionTool,
    RunContextWrapper,
    Tool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputFileContent,
    ToolOutputImage,
    ToolOutputText,
)
from agents.tool_context import ToolContext

from dsh_host.adapters.gathering import Gathering
from dsh_host.adapters.steps import AnyAgent, FrameworkStep, ShownTool, Watcher
from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.wire.blocks import IMAGE_TYPES, PDF, Media, text_or_parts

__all__ = ["HostAgent"]

_MEDIA = IMAGE_TYPES | {PDF}

type _Part = ToolOutputText | ToolOutputImage | ToolOutputFileContent


@dataclass
class HostAgent[C](agents.Agent[C]):
    """The SDK's `Agent`, which also has the tools of `tools_from`, listed afresh for each request.

    Conditions get the `RunContextWrapper` as `model_selection`.
    """

    tools_from: AnyAgent = field(kw_only=True)
    on_event: Watcher | None = field(default=None, kw_only=True)
    _prompts: WeakKeyDictionary[RunContextWrapper[C], str] = field(
        default_factory=WeakKeyDictionary, kw_only=True, repr=False, compare=False
    )
    """The host's prompt text for each run's latest request."""

    async def get_all_tools(self, run_context: RunContextWrapper[C]) -> list[Tool]:
        step = FrameworkStep(self.tools_from, self.on_event)
        await step.open(run_context, new_turn=run_context not in self._prompts)
        self._prompts[run_context] = step.system
        gathering = Gathering(step)
        return [*await super().get_all_tools(run_context), *(_tool(each, gathering) for each in step.tools)]

    async def get_system_prompt(self, run_context: RunContextWrapper[C]) -> str | None:
        own = await super().get_system_prompt(run_context)
        return "\n\n".join(filter(None, (own, self._prompts.get(run_context)))) or own


def _tool(shown: ShownTool, gathering: Gathering) -> FunctionTool:
    # Guardrails see the calls in the model's order, before any `on_tool_start` hook can delay one.
    def keep_place(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        gathering.expect(data.context.tool_call_id)
        return ToolGuardrailFunctionOutput.allow()

    async def invoke(context: ToolContext[Any], arguments: str) -> str | list[_Part]:
        return _output(await gathering.run(ToolCall(context.tool_call_id, shown.name, arguments)))

    return FunctionTool(
        shown.name,
        shown.description,
        shown.parameters,
        invoke,
        strict_json_schema=False,
        tool_input_guardrails=[ToolInputGuardrail(keep_place)],
    )


def _output(result: ToolExecutionResult) -> str | list[_Part]:
    """A tool cannot add a message here, so its contexts follow its content."""
    content = [*result.content, *(block for each in result.additional_contexts for block in each.content)]
    return text_or_parts(content, _MEDIA, _part)


def _part(piece: str | Media) -> _Part:
    if isinstance(piece, str):
        return ToolOutputText(text=piece)
    if piece.media_type == PDF:
        return ToolOutputFileContent(file_data=piece.url, filename=piece.name)
    return ToolOutputImage(image_url=piece.url)
