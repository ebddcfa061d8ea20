"""One agent, as an MCP server that any transport can run."""

import itertools
import logging
import secrets
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from typing import Any

from mcp.server import Server, ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp.shared.exceptions import MCPError
from mcp_types import INTERNAL_ERROR, CallToolRequestParams, PaginatedRequestParams, SetLevelRequestParams
from pydantic import ValidationError

from dsh_host import (
    Agent,
    Answer,
    ApprovalOutcome,
    ApprovalRequest,
    Host,
    JsonValue,
    Next,
    PostToolDecision,
    ToolCall,
    ToolExecution,
    ToolExecutionResult,
    hookimpl,
)
from dsh_host.adapters.mcp.call import ServedCall
from dsh_host.adapters.mcp.changes import Changes
from dsh_host.adapters.mcp.listing import Listing
from dsh_host.adapters.mcp.questions import Questions
from dsh_host.contract.storage import SessionStore
from dsh_host.loop.base import Nursery
from dsh_host.wire.plain import Record

logger = logging.getLogger("dsh_host")

DEPS_KEY = "dsh_host.deps"
"""Where an ASGI scope holds its request's deps."""
_EVENTS_KEPT = 100

type Request = ServerRequestContext[Any]


def require_async_host(host: object) -> None:
    if not isinstance(host, Host):
        raise TypeError(
            "the MCP server needs the host from `async with dsh_host.aio.open_host(...)` or "
            f"dsh_host.open_host, not {type(host).__module__}.{type(host).__name__}"
        )


def message_limit(host: Host) -> int:
    """Room for the longest arguments, escaped, so that it is the host that names their limit."""
    return 2 * host.settings.max_argument_bytes + (1 << 16)


@asynccontextmanager
async def open_service(host: Host, label: str, store: SessionStore | None) -> AsyncIterator[Service]:
    # Each agent has an id of its own, so that servers can share a store and no grant outlives its client.
    id = f"mcp-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{label}-{secrets.token_hex(4)}"
    async with (
        host._runtime.loop.tasks() as tasks,
        host.agent(id, session=store, keep_events=_EVENTS_KEPT) as agent,
    ):
        service = Service(agent, tasks)
        try:
            await agent.use(service)
            tasks.start_soon(service.changes.watch_registry)
            yield service
        finally:
            service.stop()
            tasks.cancel_scope.cancel()


class _RequestDeps:
    """Stands in for an agent's deps, since two of its requests can be running with different ones."""

    def __init__(self) -> None:
        self.current: ContextVar[list[object]] = ContextVar("deps")

    def __iter__(self) -> Iterator[object]:
        return iter(self.current.get(()))


class Service:
    """It is also a plugin of its agent, where its listeners are the innermost."""

    name = "mcp-server"

    def __init__(self, agent: Agent, tasks: Nursery) -> None:
        self._agent = agent
        self._tasks = tasks
        self._deps = agent._deps = _RequestDeps()  # type: ignore[assignment]
        self._current: ContextVar[ServedCall] = ContextVar("call")
        self._running: dict[ServedCall, list[object]] = {}
        self._call_ids = map("mcp-{}".format, itertools.count(1))
        self._questions = Questions()
        self._logs = False
        self.changes = Changes(agent)
        self.server: Server[Any] = Server(
            "dsh-host",
            version=_version(),
            on_subscriptions_listen=self.changes.listen,
            get_tool_input_schema=self._input_schema,
        )
        self.server.add_request_handler("tools/list", PaginatedRequestParams, self._list_tools)
        self.server.add_request_handler("tools/call", CallToolRequestParams, self._call_tool)
        self.server.add_request_handler("logging/setLevel", SetLevelRequestParams, self._set_level)
        self.server.middleware.append(self._around)

    def stop(self) -> None:
        """Interrupt the running calls, and end the streams of list changes."""
        for call in list(self._running):
            call.signal.abort("the server is closing")
        self.changes.listen.close()

    async def _around(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        with self._deps.current.set([] if ctx.request is None else list(ctx.request.scope[DEPS_KEY])):
            try:
                result = await call_next(ctx)
                if ctx.method in ("initialize", "server/discover") and isinstance(result, dict):
                    await self._introduce(ctx, result)
            except MCPError, ValidationError:
                raise
            except Exception:
                logger.exception("%s failed", ctx.method)
                raise MCPError(INTERNAL_ERROR, "the server failed: its log says why") from None
        return result

    async def _introduce(self, request: Request, result: Record) -> None:
        result["capabilities"]["tools"] = {"listChanged": True}
        if request.method == "initialize":
            self.changes.session = request.session
        else:
            result["capabilities"].pop("logging", None)
        if instructions := (await Listing.of(self._agent)).instructions:
            result["instructions"] = instructions

    def _input_schema(self, name: str) -> JsonValue:
        definition = self._agent.tools.get(name)
        return definition and definition.parameters

    async def _set_level(self, request: Request, params: SetLevelRequestParams) -> Record:
        self._logs = params.level in ("debug", "info")
        return {}

    async def _list_tools(self, request: Request, params: PaginatedRequestParams) -> Record:
        listing = await Listing.of(self._agent)
        self.changes.listed = listing.admitted
        tools = listing.tools(request.protocol_version)
        return {"resultType": "complete", "tools": tools, "ttlMs": 0, "cacheScope": "private"}

    async def _call_tool(self, request: Request, params: CallToolRequestParams) -> Record:
        if params.request_state is None:
            call = await self._start(request, params, None)
        else:
            call = await self._take_up(request, params, params.request_state)
        outcome = await call.follow(request)
        if isinstance(outcome, tuple):
            return self._questions.put(*outcome, params)
        await self.changes.check_admission()
        return outcome

    async def _take_up(self, request: Request, params: CallToolRequestParams, state: str) -> ServedCall:
        question, answer = self._questions.take(state, params)
        if question.call is None or question.deliver is None:
            return await self._start(request, params, (question.fingerprint, answer))
        self._running.get(question.call, [])[:] = self._deps
        question.deliver(answer)
        return question.call

    async def _start(
        self, request: Request, params: CallToolRequestParams, grant: tuple[bytes, Answer] | None
    ) -> ServedCall:
        asked = ToolCall(next(self._call_ids), params.name, params.arguments or {})
        call = ServedCall(self._agent, asked, request, logs=self._logs, grant=grant)
        self._running[call] = self._deps.current.get()
        if call.needs_task:
            self._tasks.start_soon(self._run, call)
        else:
            await self._run(call)
        return call

    async def _run(self, call: ServedCall) -> None:
        try:
            with self._current.set(call):
                await call.run()
        finally:
            del self._running[call]

    @hookimpl(trylast=True)
    async def approval_request(
        self, request: ApprovalRequest, call_next: Next[ApprovalOutcome | Answer]
    ) -> ApprovalOutcome | Answer:
        call = self._current.get(None)
        return await (call.ask(request) if call else call_next())

    @hookimpl(trylast=True)
    async def tools_post_execute(
        self, execution: ToolExecution, result: ToolExecutionResult, call_next: Next[PostToolDecision]
    ) -> PostToolDecision:
        if call := self._current.get(None):
            call.before_review(execution, result)
        return await call_next()

    @hookimpl
    def tools_change(self) -> None:
        self.changes.stir()


@cache
def _version() -> str:
    return version("dsh-host")
