"""What a host and an agent have in common: a scope, its plugins and its running calls."""

from functools import cached_property
from typing import TYPE_CHECKING

from dsh_host.dispatch.batch import Batch
from dsh_host.dispatch.call import Call
from dsh_host.dispatch.dispatcher import Dispatcher, Runtime, enclosing_calls
from dsh_host.host.closing import Closing, close_all, wait_for_batch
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
        """Refuse new batches, wait for the running ones, then close descendants and plugins.

        One of those batches' own calls cannot wait for itself: there this returns at once, and closing
        goes on behind it.
        """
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

    def _batches(self) -> list[Batch]:
        """Those that are running here or in a descendant."""
        return [batch for owner in self._subtree() for batch in owner._dispatcher.batches]

    def _calls_involving(self, plugin: str) -> list[Call]:
        return [
            call
            for batch in self._batches()
            for call in batch.running
            if call.policy.involves(plugin) or (call.registration and call.registration.plugin == plugin)
        ]

    def _holds_current_call(self) -> bool:
        """If so, waiting for this scope's calls may be waiting for oneself."""
        return any(self._scope in call.batch.scope.chain() for call in enclosing_calls())

    def _require_held(self) -> None:
        if self._released:
            self._dispatcher.require_open()

    def _refuse_new_batches(self) -> None:
        for owner in self._subtree():
            owner._dispatcher.closed = True

    async def _close(self, *, shielded: bool) -> None:
        if self._closing is None and not self._released:
            self._refuse_new_batches()
            if self._below or self._dispatcher.batches or self._has_plugins() or self._dispatcher.saver:
                self._closing = Closing(self._host, self._drain_and_release)
            else:
                self._release()
        if self._closing is not None and not self._holds_current_call():
            await self._closing.wait(shielded=shielded)

    async def _drain_and_release(self) -> None:
        try:
            while self._dispatcher.batches:
                await wait_for_batch(next(iter(self._dispatcher.batches)))
            await close_all(*(each.aclose for each in self._below), self._close_plugins, self._close_session)
        finally:
            self._release()

    async def _close_plugins(self) -> None:
        if self._has_plugins():
            await self._plugins.aclose()

    async def _close_session(self) -> None:
        if self._dispatcher.saver is not None:
            await self._dispatcher.saver.close()

    def _release(self) -> None:
        self._released = True
        self._scope.detach()
        if self._above is not None:
            del self._above._below[self]
