"""An agent's tools as a LangGraph node."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages import convert_to_messages as as_messages
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda

from dsh_host import sync
from dsh_host.adapters.steps import AnyAgent, FrameworkStep, ShownTool, Watcher
from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.values.content import ContentBlock, UserMessage
from dsh_host.values.frozen import thaw
from dsh_host.wire.blocks import IMAGE_TYPES, PDF, Media, as_pieces, as_text, has_media

__all__ = ["HostToolNode"]

_MEDIA = IMAGE_TYPES | {PDF}
_SOURCE = "dsh_host_source"


class HostToolNode(Runnable[Any, Any]):
    """Takes the place of LangGraph's `ToolNode`: a reply's calls run as one batch of `agent`.

    `agent` may be a function of the run's config, which conditions also get as `model_selection`.
    `invoke` needs an agent from `dsh_host.sync`, and `ainvoke` takes either kind.
    """

    def __init__(
        self,
        agent: AnyAgent | Callable[[RunnableConfig], AnyAgent],
        *,
        name: str = "tools",
        messages_key: str = "messages",
        on_event: Watcher | None = None,
    ) -> None:
        self._agent_for = agent if callable(agent) else lambda config: agent
        self._messages_key = messages_key
        self._on_event = on_event
        self.name = name
        self._node = self._runnable(self._answer, name)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._node.invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._node.ainvoke(input, config, **kwargs)

    def bind_model(self, model: BaseChatModel, **options: Any) -> Runnable[LanguageModelInput, AIMessage]:
        """`model.bind_tools(..., **options)` with the tools and the prompt text of each moment."""

        async def prepare(
            step: FrameworkStep, input: object, config: RunnableConfig
        ) -> Runnable[Any, AIMessage]:
            await step.open(config, new_turn=False)
            declared = [_declaration(each) for each in step.tools]
            bound = model.bind_tools(declared, **options) if declared else model
            return RunnableLambda(lambda given: _with_system(given, step.system)) | bound

        return self._runnable(
            prepare, "bind_model"
        )  # a lambda goes on to invoke the runnable that it returns

    def condition(self, state: Any) -> Literal["tools", "__end__"]:
        """`tools_condition`, which also counts the calls whose arguments LangChain could not parse."""
        last = self._messages(state)[-1]
        return "tools" if isinstance(last, AIMessage) and _calls(last) else "__end__"

    async def _answer(self, step: FrameworkStep, state: Any, config: RunnableConfig) -> Any:
        before, reply, after = _around_last_reply(self._messages(state))
        answered = {each.tool_call_id for each in after if isinstance(each, ToolMessage)}
        calls = [each for each in _calls(reply) if each.id not in answered]
        await step.open(config, new_turn=not _ends_with_results(before))
        batch = await step.execute(calls)
        results = [_result(call, each.result) for call, each in zip(calls, batch.results, strict=True)]
        messages = [*results, *map(_context, batch.additional_contexts)]
        return messages if isinstance(state, list) else {self._messages_key: messages}

    def _messages(self, state: Any) -> Sequence[object]:
        if isinstance(state, list):
            return state
        key = self._messages_key
        messages = state.get(key) if isinstance(state, Mapping) else getattr(state, key, None)
        if not messages:
            raise ValueError(f'the state has no "{key}": give the node the whole state, or set messages_key')
        return messages  # type: ignore[no-any-return]

    def _runnable(
        self, function: Callable[[FrameworkStep, Any, RunnableConfig], Awaitable[Any]], name: str
    ) -> Runnable[Any, Any]:
        """`function` for `invoke` and for `ainvoke`, with a step that it has yet to open."""

        def blocking(input: Any, config: RunnableConfig) -> Any:
            agent = self._agent_for(config)
            if not isinstance(agent, sync.Agent):
                raise TypeError("invoke needs an agent from dsh_host.sync: with this one, use ainvoke")
            return agent._portal.run(partial(function, FrameworkStep(agent, self._on_event), input, config))

        async def awaited(input: Any, config: RunnableConfig) -> Any:
            return await function(FrameworkStep(self._agent_for(config), self._on_event), input, config)

        return RunnableLambda(blocking, awaited, name=name)


def _declaration(tool: ShownTool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _with_system(input: LanguageModelInput, text: str) -> list[BaseMessage]:
    """Some providers take a system message only at the start, so `text` goes after those there."""
    messages = as_messages([input] if isinstance(input, str) else input)
    if text:
        others = (place for place, each in enumerate(messages) if not isinstance(each, SystemMessage))
        messages.insert(next(others, len(messages)), SystemMessage(text))
    return messages


def _around_last_reply(messages: Sequence[object]) -> tuple[Sequence[object], AIMessage, Sequence[object]]:
    for place in reversed(range(len(messages))):
        if isinstance(reply := messages[place], AIMessage):
            return messages[:place], reply, messages[place + 1 :]
    raise ValueError("the state has no AIMessage: give the node the whole state, not single calls")


def _ends_with_results(messages: Sequence[object]) -> bool:
    last = messages[-1] if messages else None
    return isinstance(last, ToolMessage) or (
        isinstance(last, HumanMessage) and _SOURCE in last.response_metadata
    )


def _calls(reply: AIMessage) -> list[ToolCall]:
    sent = (*reply.tool_calls, *reply.invalid_tool_calls)
    return [ToolCall(each.get("id") or "", each.get("name") or "", each.get("args")) for each in sent]


def _result(call: ToolCall, result: ToolExecutionResult) -> ToolMessage:
    return ToolMessage(
        _content(result.content),
        tool_call_id=call.id,
        name=call.name,
        status="error" if result.is_error else "success",
        artifact=thaw(result.meta),
    )


def _context(message: UserMessage) -> HumanMessage:
    return HumanMessage(_content(message.content), response_metadata={_SOURCE: thaw(message.source)})


def _content(content: Sequence[ContentBlock]) -> str | list[str | dict[Any, Any]]:
    if has_media(content, _MEDIA):
        return [_block(piece) for piece in as_pieces(content, _MEDIA)]
    return as_text(content)


def _block(piece: str | Media) -> dict[str, Any]:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    data = {"base64": piece.data, "mime_type": piece.media_type}
    if piece.media_type == PDF:
        return {"type": "file", **data, "extras": {"filename": piece.name}}
    return {"type": "image", **data}
