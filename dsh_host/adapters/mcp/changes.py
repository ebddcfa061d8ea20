"""Telling a client that its tools have changed."""

from collections.abc import Sequence
from contextlib import suppress

import anyio
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

from dsh_host import Agent, ToolActivationError, ToolDefinition


class Changes:
    def __init__(self, agent: Agent) -> None:
        self._tools = agent.tools
        self._bus = InMemorySubscriptionBus()
        self._registered = self._tools.definitions()
        self._stirred = anyio.Event()
        self.listen = ListenHandler(self._bus)
        self.session: ServerSession | None = None
        """A handshake's, which is told without having to listen."""
        self.listed: Sequence[ToolDefinition] | None = None

    def stir(self) -> None:
        """Some scope's tools have changed, which may be no concern of this agent's."""
        self._stirred.set()

    async def watch_registry(self) -> None:
        while True:
            await self._stirred.wait()
            self._stirred = anyio.Event()
            before, self._registered = self._registered, self._tools.definitions()
            if before != self._registered:
                await self._announce()

    async def check_admission(self) -> None:
        """A call can change what is admitted, as a search does, with nothing registered."""
        if self.listed is None:
            return
        with suppress(ToolActivationError):  # the next request reports it
            tool_set = await self._tools.resolve()
            before, self.listed = self.listed, self._tools.definitions(tool_set)
            tool_set.dispose()
            if before is not self.listed and before != self.listed:
                await self._announce()

    async def _announce(self) -> None:
        if self.session is not None:
            await self.session.send_tool_list_changed()
        await self._bus.publish(ToolsListChanged())
