"""An agent's tools as a pydantic-ai toolset."""

from base64 import b64decode
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from typing import Any, Self

from pydantic_ai import BinaryContent, RunContext, ToolDefinition, ToolFailed, ToolReturn
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool

from dsh_host.adapters.gathering import Gathering
from dsh_host.adapters.steps import AnyAgent, FrameworkStep, ShownTool, Watcher
from dsh_host.contract.results import ToolCall
from dsh_host.values.content import ContentBlock
from dsh_host.values.frozen import thaw
from dsh_host.values.text import parse_json
from dsh_host.wire.blocks import IMAGE_TYPES, PDF, as_pieces, as_text, has_media

__all__ = ["HostToolset"]

_MEDIA = IMAGE_TYPES | {PDF}


class HostToolset(AbstractToolset[Any]):
    """The tools of `agent`, run through its host. Conditions get the `RunContext` as `model_selection`."""

    _step: FrameworkStep | None = None
    _gathering: Gathering
    _run_step: int | None = None

    def __init__(self, agent: AnyAgent, *, on_event: Watcher | None = None, id: str | None = None) -> None:
        self._agent = agent
        self._on_event = on_event
        self._id = id

    @property
    def id(self) -> str | None:
        return self._id

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        return copy(self)

    async def get_instructions(self, ctx: RunContext[Any]) -> str | None:
        return (await self._step_for(ctx)).system or None

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {each.name: self._tool(each, ctx) for each in (await self._step_for(ctx)).tools}

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> ToolReturn[Any]:
        result = await self._gathering.run(ToolCall(ctx.tool_call_id or "", name, _as_sent(tool_args)))
        contexts = [part for each in result.additional_contexts for part in _parts(each.content)]
        if result.is_error:
            ctx.enqueue(*contexts)  # a failure can carry nothing but its text
            raise ToolFailed(as_text(result.content))
        content = _parts(result.content) if has_media(result.content, _MEDIA) else as_text(result.content)
        return ToolReturn(content, content=contexts or None, metadata=thaw(result.meta))

    async def _step_for(self, ctx: RunContext[Any]) -> FrameworkStep:
        if self._step is None or self._run_step != ctx.run_step:
            step = await FrameworkStep(self._agent, self._on_event).open(ctx, new_turn=self._step is None)
            self._step, self._run_step, self._gathering = step, ctx.run_step, Gathering(step)
        return self._step

    def _tool(self, shown: ShownTool, ctx: RunContext[Any]) -> ToolsetTool[Any]:
        definition = ToolDefinition(
            name=shown.name,
            description=shown.description,
            parameters_json_schema=shown.parameters,
            strict=False,
            sequential=not shown.always_safe,  # hooks may delay any call, but never past such a barrier
        )
        return ToolsetTool(
            toolset=self, tool_def=definition, max_retries=ctx.max_retries, args_validator=_AcceptAll()
        )


class _Parsed(dict[str, Any]):
    """Arguments as the framework's hooks want them, with the text that the model sent."""

    def __init__(self, sent: str) -> None:
        self.sent = sent
        value = None
        with suppress(ValueError, RecursionError):
            value = parse_json(sent)
        self.original = value if isinstance(value, dict) else {"_unparsed_arguments": sent}
        super().__init__(thaw(self.original))


class _AcceptAll:
    """Leaves validation and repair to the host."""

    def validate_json(self, input: str | bytes | bytearray, **options: Any) -> _Parsed:
        return _Parsed(input if isinstance(input, str) else input.decode())

    def validate_python(self, input: Any, **options: Any) -> Any:
        return input


def _as_sent(arguments: dict[str, Any]) -> object:
    """The model's own text, unless a hook has changed the arguments."""
    if isinstance(arguments, _Parsed) and arguments == arguments.original:
        return arguments.sent
    return arguments


def _parts(content: Sequence[ContentBlock]) -> list[str | BinaryContent]:
    return [
        piece if isinstance(piece, str) else BinaryContent(b64decode(piece.data), media_type=piece.media_type)
        for piece in as_pieces(content, _MEDIA)
    ]
