"""An agent's tools as a LangGraph node."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages import convert_to_messages as as_messages
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config

from dsh_host import sync
from dsh_host.adapters.steps import AnyAgent, FrameworkStep, ShownTool, Watcher
from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.values.content import ContentBlock, UserMessage
from dsh_host.values.frozen import thaw
from dsh_host.wire.blocks import IMAGE_TYPES, PDF, Media, text_or_parts

__all__ = ["HostToolNode"]

_MEDIA = IMAGE_TYPES | {PDF}
_SOURCE = "dsh_host_source"

type _Work[T] = Callable[[FrameworkStep, RunnableConfig], Awaitable[T]]
"""It is given a step that it has yet to open."""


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

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._blocking(partial(self._answer, input), config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._awaited(partial(self._answer, input), config)

    def bind_model(self, model: BaseChatModel, **options: Any) -> Runnable[LanguageModelInput, AIMessage]:
        """`model.bind_tools(..., **options)` with the tools and the prompt text of each moment."""
        return _BoundModel(self, model, options)

    def condition(self, state: Any) -> Literal["tools", "__end__"]:
        """`tools_condition`, which also counts the calls whose arguments LangChain could not parse."""
        last = self._messages(state)[-1]
        return "tools" if isinstance(last, AIMessage) and _calls(last) else "__end__"

    async def _answer(self, state: Any, step: FrameworkStep, config: RunnableConfig) -> Any:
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

    def _blocking[T](self, work: _Work[T], config: RunnableConfig | None) -> T:
        config = ensure_config(config)
        agent = self._agent_for(config)
        step = FrameworkStep(agent, self._on_event)
        if not isinstance(agent, sync.Agent):
            raise TypeError("invoke needs an agent from dsh_host.sync: with this one, use ainvoke")
        return agent._portal.run(partial(work, step, config))

    def _awaited[T](self, work: _Work[T], config: RunnableConfig | None) -> Awaitable[T]:
        config = ensure_config(config)
        return work(FrameworkStep(self._agent_for(config), self._on_event), config)


class _BoundModel(Runnable[LanguageModelInput, AIMessage]):
    """It calls the model itself: each `RunnableLambda` on the way would cost more than a tool call does."""

    def __init__(self, node: HostToolNode, model: BaseChatModel, options: dict[str, Any]) -> None:
        self._node = node
        self._model = model
        self._options = options

    def invoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AIMessage:
        step = self._node._blocking(_opened, config)
        return self._with_tools(step).invoke(_with_system(input, step.system), config, **kwargs)

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AIMessage:
        step = await self._node._awaited(_opened, config)
        return await self._with_tools(step).ainvoke(_with_system(input, step.system), config, **kwargs)

    def stream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[AIMessage]:
        step = self._node._blocking(_opened, config)
        yield from self._with_tools(step).stream(_with_system(input, step.system), config, **kwargs)

    async def astream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessage]:
        step = await self._node._awaited(_opened, config)
        async for chunk in self._with_tools(step).astream(_with_system(input, step.system), config, **kwargs):
            yield chunk

    def _with_tools(self, step: FrameworkStep) -> Runnable[LanguageModelInput, AIMessage]:
        declared = [_declaration(each) for each in step.tools]
        return self._model.bind_tools(declared, **self._options) if declared else self._model


def _opened(step: FrameworkStep, config: RunnableConfig) -> Awaitable[FrameworkStep]:
    return step.open(config, new_turn=False)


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
    return text_or_parts(content, _MEDIA, _block)


def _block(piece: str | Media) -> dict[str, Any]:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    data = {"base64": piece.data, "mime_type": piece.media_type}
    if piece.media_type == PDF:
        return {"type": "file", **data, "extras": {"filename": piece.name}}
    return {"type": "image", **data}
