"""What a host and an agent have in common: a scope, its plugins and its running calls."""

from functools import cached_property
from typing import TYPE_CHECKING

from dsh_host.dispatch.call import Call
from dsh_host.dispatch.dispatcher import Dispatcher, Runtime
from dsh_host.host.closing import Closing, close_all
from dsh_host.host.plugin import PluginHandle
from dsh_host.host.plugin_info import PluginStatus
from dsh_host.host.plugins import Plugins
from dsh_host.host.service import ToolsService

if TYPE_CHECKING:
    from dsh_host.host.host import Host


class ScopeOwner:
    def __init__(self, host: Host, above: ScopeOwner | None, dispatcher: Dispatcher) -> None:
        self._host = host
        self._above = above
        self._dispatcher = dispatcher
        self._runtime: Runtime = dispatcher.runtime
        self._scope = dispatcher.scope
        self._below: dict[ScopeOwner, None] = {}
        self._closing: Closing | None = None
        self._released = False
        self.tools = ToolsService(self)
        if above is not None:
            above._below[self] = None

    @property
    def plugins(self) -> list[PluginStatus]:
        """This scope's plugins in call order, then those that were disabled or failed."""
        return self._plugins.statuses()

    async def use(self, plugin: object, *, settings: object = None) -> PluginHandle:
        """Load a plugin into this scope: a module, an object, or the name of an entry point.

        `settings` is a mapping, or an instance of the plugin's settings class, in place of its table.
        """
        self._dispatcher.require_open()
        return await self._plugins.use(plugin, settings, None)

    async def aclose(self) -> None:
        """Refuse new batches, wait for the running ones, then close descendants and plugins."""
        await self._close(shielded=False)

    @cached_property
    def _plugins(self) -> Plugins:
        return Plugins(self)

    def _has_plugins(self) -> bool:
        return "_plugins" in self.__dict__

    def _has_plugin(self, name: str) -> bool:
        if self._has_plugins() and self._plugins.has(name):
            return True
        return self._above is not None and self._above._has_plugin(name)

    def _subtree(self) -> list[ScopeOwner]:
        owners = [self]
        for owner in owners:
            owners.extend(owner._below)
        return owners

    def _calls_involving(self, plugin: str) -> list[Call]:
        busy = [owner._dispatcher for owner in self._subtree() if owner._dispatcher.batches]
        return [call for dispatcher in busy for call in dispatcher.calls_involving(plugin)]

    def _require_held(self) -> None:
        if self._released:
            self._dispatcher.require_open()

    def _refuse_new_batches(self) -> None:
        for owner in self._subtree():
            owner._dispatcher.closed = True

    async def _close(self, *, shielded: bool) -> None:
        if self._closing is None and not self._released:
            self._refuse_new_batches()
            if self._below or self._dispatcher.batches or self._has_plugins():
                self._closing = Closing(self._runtime, self._drain_and_release)
            else:
                self._release()
        if self._closing is not None:
            await self._closing.wait(shielded=shielded)

    async def _drain_and_release(self) -> None:
        try:
            await self._dispatcher.wait_for_batches()
            await close_all(*(each.aclose for each in self._below), self._close_plugins)
        finally:
            self._release()

    async def _close_plugins(self) -> None:
        if self._has_plugins():
            await self._plugins.aclose()

    def _release(self) -> None:
        self._released = True
        self._scope.detach()
        if self._above is not None:
            del self._above._below[self]
