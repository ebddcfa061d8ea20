"""Requests about tools, sent beside those of the SDK's client and answered as plain JSON.

The client would validate each result twice, report progress out of order, and refuse a whole list of tools
for one that is malformed. It still negotiates the revision and answers the server's own requests.
"""

import itertools
from collections.abc import AsyncIterable, Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol

import anyio
from anyio.abc import ObjectSendStream
from mcp.shared.inbound import MCP_METHOD_HEADER, MCP_PROTOCOL_VERSION_HEADER
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types import (
    CLIENT_CAPABILITIES_META_KEY,
    CLIENT_INFO_META_KEY,
    CONNECTION_CLOSED,
    PROTOCOL_VERSION_META_KEY,
    ErrorData,
    JSONRPCError,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
)
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from opentelemetry.propagate import inject

from dsh_host import ToolError
from dsh_host_mcp.faults import NotDelivered, Refused, ServerFault, Silence

MAX_MESSAGE_BYTES = 64 << 20
NOT_DELIVERED, REFUSED, LOST = -7_310_001, -7_310_002, -7_310_003
"""The codes of errors that a transport makes up, far from any that a server uses."""
_FAULTS = {NOT_DELIVERED: NotDelivered, REFUSED: Refused, LOST: ServerFault}

_CANCEL_SECONDS = 1
_LIST_MAY_HAVE_CHANGED = ("notifications/tools/list_changed", "notifications/subscriptions/acknowledged")
_CLOSED = (anyio.BrokenResourceError, anyio.ClosedResourceError)


class Sender(Protocol):
    async def send(self, item: SessionMessage, /) -> None: ...


type Streams = tuple[AsyncIterable[SessionMessage | Exception], Sender]


class OnProgress(Protocol):
    def __call__(self, message: str | None, *, done: float | None, total: float | None) -> None: ...


class ErrorReply(ToolError):
    """The server answered with a JSON-RPC error."""

    def __init__(self, error: ErrorData) -> None:
        super().__init__(f"MCP error {error.code}: {error.message}", "MCP_ERROR")


class _Waiter:
    __slots__ = ("answered", "on_progress", "outcome", "patience", "seconds")
    outcome: dict[str, Any] | Exception

    def __init__(self, seconds: float, on_progress: OnProgress | None) -> None:
        self.answered = anyio.Event()
        self.seconds = seconds
        self.patience = anyio.move_on_after(seconds)
        self.on_progress = on_progress

    def settle(self, outcome: dict[str, Any] | Exception) -> None:
        self.outcome = outcome
        self.answered.set()


class Channel:
    def __init__(self, write: Sender, on_list_changed: Callable[[], None]) -> None:
        self._write = write
        self._on_list_changed = on_list_changed
        self._ids = map("dsh-{}".format, itertools.count(1))  # the client's own are numbers
        self._waiters: dict[object, _Waiter] = {}
        self._meta: dict[str, Any] = {}
        self._version = ""
        self._closed: ServerFault | None = None
        self.modern = False
        """Whether the revision is one with no handshake."""

    def adopt(self, version: str, client_info: Mapping[str, str]) -> None:
        self._version, self.modern = version, version in MODERN_PROTOCOL_VERSIONS
        if self.modern:
            self._meta = {
                PROTOCOL_VERSION_META_KEY: version,
                CLIENT_INFO_META_KEY: client_info,
                CLIENT_CAPABILITIES_META_KEY: {},
            }

    async def request(
        self,
        method: str,
        params: Mapping[str, Any],
        seconds: float,
        on_progress: OnProgress | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Raises `ErrorReply` or `ServerFault`. Each report of progress restarts the `seconds`."""
        if self._closed is not None:
            raise NotDelivered(*self._closed.args)
        id = next(self._ids)
        meta = self._meta | {"progressToken": id} if on_progress else self._meta.copy()
        inject(meta)
        request = JSONRPCRequest(jsonrpc="2.0", id=id, method=method, params={**params, "_meta": meta})
        waiter = self._waiters[id] = _Waiter(seconds, on_progress)
        try:
            with waiter.patience:
                await self._send(request, headers or {})
                await waiter.answered.wait()
        except anyio.get_cancelled_exc_class():
            await self._cancel(id)
            raise
        except BaseException:
            self._waiters.pop(id, None)
            raise
        if not waiter.answered.is_set():
            await self._cancel(id)
            raise Silence(f"did not answer within {seconds:g} s")
        if isinstance(waiter.outcome, Exception):
            raise waiter.outcome
        return waiter.outcome

    async def _send(self, message: JSONRPCRequest | JSONRPCNotification, extra: Mapping[str, str]) -> None:
        headers = {MCP_PROTOCOL_VERSION_HEADER: self._version}
        if self.modern:
            headers |= {MCP_METHOD_HEADER: message.method, **extra}
        try:
            await self._write.send(SessionMessage(message, ClientMessageMetadata(headers=headers)))
        except _CLOSED:
            raise NotDelivered("closed the connection") from None

    async def _cancel(self, id: str) -> None:
        if self._waiters.pop(id, None) is None:
            return
        notice = JSONRPCNotification(
            jsonrpc="2.0", method="notifications/cancelled", params={"requestId": id}
        )
        with anyio.move_on_after(_CANCEL_SECONDS, shield=True), suppress(NotDelivered):
            await self._send(notice, {})

    async def route(
        self, incoming: AsyncIterable[SessionMessage | Exception], client: ObjectSendStream[SessionMessage]
    ) -> None:
        """Take what is ours and pass the rest to the client, until the server has no more to say."""
        async for item in incoming:
            if isinstance(item, Exception):
                continue
            message = item.message
            if isinstance(message, JSONRPCNotification):
                self._notice(message.method, message.params or {})
            elif isinstance(message, JSONRPCRequest) or not (waiter := self._waiters.pop(message.id, None)):
                with suppress(*_CLOSED):
                    await client.send(item)
            else:
                waiter.settle(_outcome(message))

    def _notice(self, method: str, params: Mapping[str, Any]) -> None:
        if method in _LIST_MAY_HAVE_CHANGED:
            self._on_list_changed()
        elif method == "notifications/progress":
            waiter = self._waiters.get(str(params.get("progressToken")))
            if waiter and waiter.on_progress:
                waiter.patience.deadline = anyio.current_time() + waiter.seconds
                text, done, total = map(params.get, ("message", "progress", "total"))
                waiter.on_progress(
                    text if type(text) is str else None, done=_number(done), total=_number(total)
                )

    def close(self, fault: ServerFault) -> None:
        self._closed = self._closed or fault
        while self._waiters:
            self._waiters.popitem()[1].settle(ServerFault(*fault.args))


def _number(value: Any) -> float | None:
    return value if type(value) in (int, float) and abs(value) < 1e300 else None


def _outcome(reply: JSONRPCResponse | JSONRPCError) -> dict[str, Any] | Exception:
    return (
        reply.result
        if isinstance(reply, JSONRPCResponse)
        else fault_in(reply.error) or ErrorReply(reply.error)
    )


def fault_in(error: ErrorData) -> ServerFault | None:
    """The fault that a transport, rather than the server, put in this error."""
    if error.code == CONNECTION_CLOSED and error.message.startswith("SSE stream"):
        return ServerFault("dropped the connection")
    return _FAULTS[error.code](error.message, error.data) if error.code in _FAULTS else None
