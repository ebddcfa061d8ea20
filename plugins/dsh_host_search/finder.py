"""The search tool, and the rule that admits what it has found."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from fnmatch import fnmatchcase
from functools import lru_cache
from operator import attrgetter
from textwrap import shorten
from typing import cast

import attrs
from anyio import to_thread
from attrs.validators import ge, le

from dsh_host import (
    Agent,
    AgentView,
    ContentBlock,
    JsonValue,
    PluginContext,
    Text,
    ToolActivationContext,
    ToolDefinition,
    ToolHints,
    ToolOutput,
    ToolRunContext,
    ToolsService,
)
lazy from dsh_host_search.index import Index

_NAME = "search_tools"
_EVENT = "search/found"
_ALWAYS_SHOWN = (_NAME, "read_spill")
_INDEXES_KEPT = 8
_SUMMARY_LENGTH = 200
_PROMPT = (
    f"You have more tools than are listed. When no listed tool fits, call {_NAME} with a few words about "
    "what you need. The tools that it finds can be called from your next reply on."
)
_PARAMETERS = {
    "type": "object",
    "properties": {
        "query": {
            "type": "string",
            "maxLength": 10_000,
            "description": "Keywords for one thing that you need to do, or a tool's exact name.",
        }
    },
    "required": ["query"],
    "additionalProperties": False,
}
_HIT = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "description": {"type": "string"}},
    "required": ["name", "description"],
}

_listing: ContextVar[bool] = ContextVar("dsh_host_search.listing", default=False)
"""True while a search asks which tools its agent would have if this plugin hid none."""


@attrs.frozen(kw_only=True)
class SearchSettings:
    pin: Sequence[str] = ()
    max_results: int = attrs.field(default=5, validator=[ge(1), le(1000)])
    max_admitted: int = attrs.field(default=100)

    @max_admitted.validator
    def _check_room(self, _: object, room: int) -> None:
        if room < self.max_results:
            raise ValueError(f"max_admitted must be at least max_results, which is {self.max_results}")


@attrs.define
class _Found:
    names: dict[str, None] = attrs.Factory(dict)  # oldest first
    next_seq: int = 0
    model_selection: object = None

    def add(self, names: Iterable[str], room: int) -> None:
        for name in names:
            self.names.pop(name, None)
            self.names[name] = None
        while len(self.names) > room:
            del self.names[next(iter(self.names))]


class Finder:
    def __init__(self, context: PluginContext, settings: SearchSettings) -> None:
        self._context = context
        self._settings = settings
        self._state = context.state(_Found)
        # By the very tools searched, so one that an agent cannot see has no effect even on its ranking.
        self._index_of = lru_cache(_INDEXES_KEPT)(Index)
        self.tool = ToolDefinition(
            name=_NAME,
            description="Find tools that are not listed yet. You can call them from your next reply on.",
            parameters=_PARAMETERS,
            output=ToolOutput({"type": "array", "items": _HIT}, _render),
            execute=self._search,
            is_concurrency_safe=True,
            hints=ToolHints(read_only=True, open_world=False),
        )

    def admits(self, definition: ToolDefinition, step: ToolActivationContext) -> bool:
        if _listing.get():
            return True
        found, name = self._found(step.agent), definition.name
        found.model_selection = step.model_selection
        return (
            name in found.names
            or name in _ALWAYS_SHOWN
            or any(fnmatchcase(name, pattern) for pattern in self._settings.pin)
            or not self._can_search(step.agent)
        )

    def prompt(self, step: ToolActivationContext) -> str | None:
        return _PROMPT if self._can_search(step.agent) else None

    def _tools(self, agent: AgentView | None) -> ToolsService:
        return self._context.tools if agent is None else cast(Agent, agent).tools

    def _can_search(self, agent: AgentView | None) -> bool:
        """An agent that is restricted to a few tools may lack this one. Nothing is hidden from it."""
        return self._tools(agent).get(_NAME) is self.tool

    def _found(self, agent: AgentView | None) -> _Found:
        """An agent's finds are read from its session, so they hold when that is opened again."""
        found = self._state.of(agent)
        events = () if agent is None else agent.session.of_type(_EVENT)
        # By `seq`, not by place: `keep_events` drops the oldest.
        for event in events[bisect_left(events, found.next_seq, key=attrgetter("seq")) :]:
            found.add(event.data["names"], self._settings.max_admitted)
            found.next_seq = event.seq + 1
        return found

    async def _search(self, args: JsonValue, context: ToolRunContext) -> JsonValue:
        tools = await self._searchable(context)
        hits = await to_thread.run_sync(
            lambda: self._index_of(tools).search(args["query"], self._settings.max_results)
        )
        names = [hit.name for hit in hits]
        if context.agent is None:
            self._found(None).add(names, self._settings.max_admitted)
        elif names:
            await context.agent.session.append(_EVENT, {"names": names})
        return [{"name": hit.name, "description": hit.description} for hit in hits]

    async def _searchable(self, context: ToolRunContext) -> tuple[ToolDefinition, ...]:
        """What restrictions, conditions and other plugins' admission rules leave."""
        tools, selection = self._tools(context.agent), self._found(context.agent).model_selection
        with _listing.set(True):
            tool_set = await tools.resolve(selection, signal=context.signal)
        try:
            return tuple(each for each in tools.definitions(tool_set) if each.name not in _ALWAYS_SHOWN)
        finally:
            tool_set.dispose()


def _render(args: JsonValue, hits: JsonValue) -> Sequence[ContentBlock]:
    if not hits:
        return [Text("No tool matches. Try other words.")]
    lines = [f"- {hit['name']}: {shorten(hit['description'], _SUMMARY_LENGTH)}" for hit in hits]
    return [Text("\n".join(["From your next reply on, you can call:", *lines]))]
