"""One connection to a server, opened and closed in a background task of its own."""

import importlib.metadata
import math
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

import anyio
from anyio.abc import ObjectSendStream
from mcp import Client, MCPError
from mcp.shared.message import SessionMessage
from mcp_types import Implementation

from dsh_host_mcp.catalog import Catalog
from dsh_host_mcp.channel import Channel, ErrorReply, OnProgress, Sender, Streams, fault_in
from dsh_host_mcp.faults import Exited, NotDelivered, ServerFault, Silence, Tail, explained
from dsh_host_mcp.listing import list_tools
from dsh_host_mcp.roster import Plan
lazy from dsh_host_mcp.http import http_transport
lazy from dsh_host_mcp.stdio import stdio_transport

_CLIENT = {"name": "dsh-host", "version": importlib.metadata.version("dsh-host")}
_BETWEEN_LISTS_SECONDS = 0.1
LONGEST_PAUSE_SECONDS = 60


class Connection:
    def __init__(self, plan: Plan, catalog: Catalog) -> None:
        self._plan = plan
        self._catalog = catalog
        self._channel: Channel | None = None
        self._tail = Tail()
        self._calls = 0
        self._list_changed = anyio.Event()
        self._ending = anyio.Event()
        self._closed = anyio.Event()
        self.settled = anyio.Event()
        """Set once the connection is open, or has failed to open."""
        self.usable = False
        self.fault: ServerFault | None = None
        """Why it takes no more calls."""

    async def call(
        self, params: Mapping[str, Any], on_progress: OnProgress, headers: Mapping[str, str] | None
    ) -> dict[str, Any]:
        assert self._channel is not None
        self._calls += 1
        try:
            return await self._channel.request(
                "tools/call", params, self._plan.call_seconds, on_progress, headers
            )
        except (NotDelivered, Silence) as fault:
            self._retire(fault)
            raise
        finally:
            self._calls -= 1
            if self.fault is not None and not self._calls:
                self._ending.set()

    def _retire(self, fault: ServerFault) -> None:
        """Take no more calls, and close once those in flight have ended."""
        if self.usable:
            self.fault, self.usable = fault, False
            self._report(fault, "the next call will reconnect")

    def _report(self, fault: ServerFault, outlook: str) -> None:
        detail = f" ({fault.detail})" if fault.detail else ""
        printed = f"; it last printed: {self._tail}" if str(self._tail) else ""
        self._plan.report(f"{fault}{detail}, so {outlook}{printed}")

    async def run(self, previous: Connection | None) -> None:
        """Nothing that the server does makes this raise."""
        try:
            if previous is not None and previous._ending.is_set():
                await previous._closed.wait()  # its process may hold a port or a lock
            deadline = anyio.current_time() + self._plan.startup_seconds
            handshake = self._plan.settings.handshake or self._plan.settings.type == "sse"
            fault = await self._attempt(handshake, deadline)
            if isinstance(fault, Exited) and not (handshake or self.settled.is_set()):
                # Some older servers exit when their first request is not `initialize`.
                fault = await self._attempt(True, deadline)
            if not self.settled.is_set():
                self.fault = fault
                self._report(fault, "its tools are unavailable")
        finally:
            self.fault, self.usable = self.fault or ServerFault("was shut down"), False
            self._abandon(self.fault)
            for event in (self.settled, self._ending, self._closed):
                event.set()

    async def _attempt(self, handshake: bool, deadline: float) -> ServerFault:
        """Open the transport, use it to its end, and say why it ended."""
        server, self._tail = self._plan.settings, Tail()
        fault: ServerFault | None = None
        try:
            with anyio.CancelScope(deadline=deadline) as startup:
                over_stdio = server.type == "stdio"
                async with (
                    stdio_transport(server, self._tail) if over_stdio else http_transport(server) as streams
                ):
                    try:
                        await self._converse(streams, handshake, startup)
                    except* Exception as errors:
                        # Calls hear of it now, since closing the transport may take seconds.
                        self._abandon(fault := _fault_from(errors))
        except* Exception as errors:
            self._abandon(fault := fault or _fault_from(errors))
        return fault or Silence(f"was not ready within {self._plan.startup_seconds:g} s")

    def _abandon(self, fault: ServerFault) -> None:
        self._retire(fault)
        if self.settled.is_set():
            self._ending.set()
        if self._channel is not None:
            self._channel.close(fault)

    async def _converse(self, streams: Streams, handshake: bool, startup: anyio.CancelScope) -> None:
        """Ends by raising the reason."""
        read, write = streams
        channel = self._channel = Channel(write, lambda: self._list_changed.set())
        to_client, client_reads = anyio.create_memory_object_stream[SessionMessage](0)
        client = Client(
            nullcontext((client_reads, _Borrowed(write))),
            mode="legacy" if handshake else "auto",
            client_info=Implementation(name=_CLIENT["name"], version=_CLIENT["version"]),
            cache=None,
        )

        async def route() -> None:
            await channel.route(read, to_client)
            raise ServerFault("closed the connection")

        async with to_client, client_reads, anyio.create_task_group() as tasks:
            tasks.start_soon(route)
            async with client:
                channel.adopt(client.protocol_version, _CLIENT)
                offered = client.server_capabilities.tools
                await self._list(channel)
                startup.deadline, self.usable = math.inf, True
                self.settled.set()
                tasks.start_soon(self._follow_changes, channel)
                if channel.modern and offered and offered.list_changed:
                    tasks.start_soon(self._listen, channel)
                await self._ending.wait()
            assert self.fault is not None
            raise self.fault

    async def _list(self, channel: Channel) -> None:
        try:
            tools = await list_tools(channel, self._plan)
        except (ErrorReply, ServerFault) as error:
            if self._catalog.filled:
                self._plan.report(f"did not list its tools again, so the old list stays: {error}")
                return
            raise ServerFault("did not list its tools", str(error)) from None
        if self.fault is None:
            self._catalog.swap(tools, channel.modern)

    async def _follow_changes(self, channel: Channel) -> None:
        while True:
            await self._list_changed.wait()
            self._list_changed = anyio.Event()
            await self._list(channel)
            await anyio.sleep(_BETWEEN_LISTS_SECONDS)

    async def _listen(self, channel: Channel) -> None:
        """With no handshake, a server announces changes only while this request is open."""
        pause = 1.0
        while True:
            opened = anyio.current_time()
            try:
                with suppress(ServerFault):
                    await channel.request(
                        "subscriptions/listen", {"notifications": {"toolsListChanged": True}}, math.inf
                    )
            except ErrorReply as error:
                self._plan.report(f"will not announce changes to its tools: {error}")
                return
            pause = 1 if anyio.current_time() - opened > pause else min(pause * 2, LONGEST_PAUSE_SECONDS)
            await anyio.sleep(pause)


class _Borrowed(ObjectSendStream[SessionMessage]):
    """The transport's sending end, for the client. It learns of a closed one from the other direction."""

    def __init__(self, write: Sender) -> None:
        self._write = write

    async def send(self, item: SessionMessage) -> None:
        with suppress(NotDelivered):
            await self._write.send(item)

    async def aclose(self) -> None:
        """The transport closes it."""


def _fault_from(error: BaseException) -> ServerFault:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ServerFault):
        return error
    if isinstance(error, MCPError) and (known := fault_in(error.error)):
        return known
    return ServerFault("failed", explained(error))
