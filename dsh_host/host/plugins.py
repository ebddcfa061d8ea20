"""The plugins of one scope: loading them, failing closed, and keeping their listeners in order."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from dsh_host.dispatch.hooks import SPECS, HookError, HookRegistry
from dsh_host.host import discovery
from dsh_host.host.closing import close_all
from dsh_host.host.config import PluginTable
from dsh_host.host.discovery import Candidate
from dsh_host.host.ordering import CycleError, registration_order, setup_order
from dsh_host.host.plugin import PluginHandle
from dsh_host.host.plugin_info import PluginStatus
from dsh_host.values.errors import ConfigError, PluginError, describe_exception, innermost

if TYPE_CHECKING:
    from dsh_host.host.owner import ScopeOwner

logger = logging.getLogger("dsh_host")


class Plugins:
    def __init__(self, owner: ScopeOwner) -> None:
        self._owner = owner
        self._config = owner._host._config
        self._registry = HookRegistry()
        self._arrived: list[PluginHandle] = []
        self._skipped: list[PluginStatus] = []
        self.closing: dict[PluginHandle, None] = {}

    def statuses(self) -> list[PluginStatus]:
        """In call order, then those that were not loaded."""
        return [each.status for each in reversed(registration_order(self._arrived))] + self._skipped

    async def start(self, candidates: Sequence[Candidate], *, tolerant: bool) -> None:
        """Import and check every plugin before any is set up."""
        for candidate in candidates:
            if candidate.table and not candidate.table.enabled:
                self._skipped.append(PluginStatus(candidate.name, "disabled", candidate.distribution))
                continue
            try:
                self._arrived.append(self._import(candidate, None))
            except (Exception, SystemExit) as error:
                self._failed(candidate, error, tolerant)
        for plugin in self._in_setup_order(tolerant):
            try:
                await self._set_up(plugin)
            except (Exception, SystemExit) as error:
                self._failed(plugin._candidate, error, tolerant)
        for plugin in self._in_setup_order(tolerant):
            try:
                self._check_requirements(plugin)  # one may have failed in this very loop
                _run_ready_callbacks(plugin)
            except Exception as error:
                await plugin.aclose()
                self._failed(plugin._candidate, error, tolerant)

    def _in_setup_order(self, tolerant: bool) -> list[PluginHandle]:
        while True:
            try:
                return setup_order(registration_order(self._arrived))
            except CycleError as cycle:
                members = [each for each in self._arrived if each in cycle.members]
                culprit = next((each for each in members if _is_optional(each._candidate)), members[0])
                self._arrived.remove(culprit)
                self._failed(culprit._candidate, cycle, tolerant)

    async def use(self, plugin: object, settings: object, parent: PluginHandle | None) -> PluginHandle:
        candidate = discovery.given(plugin, self._owner._host._installed)
        if parent is not None and not isinstance(plugin, str):
            candidate.name = parent.name
            candidate.table = PluginTable({})
        else:
            candidate.table = self._config.tables.get(candidate.name) or PluginTable({})
        if isinstance(settings, Mapping):
            candidate.table = PluginTable(self._config.expand(settings, f"plugins.{candidate.name}"))
        elif settings is not None:
            candidate.table, candidate.settings = PluginTable({}), settings
        elif not candidate.table.enabled:
            candidate.problem = f"[plugins.{candidate.name}] has enabled = false"
        try:
            handle = self._import(candidate, parent)
            if parent is None:
                setup_order(registration_order([*self._arrived, handle]))
            (parent._children if parent else self._arrived).append(handle)
            await self._set_up(handle)
        except (Exception, SystemExit) as error:
            raise self._error(candidate, error, "") from self._cause(error)
        if parent is not None and not parent._ready:
            return handle  # its callbacks run with its parent's
        try:
            _run_ready_callbacks(handle)
        except Exception as error:
            await handle.aclose()
            raise self._error(candidate, error, "") from self._cause(error)
        return handle

    def _import(self, candidate: Candidate, parent: PluginHandle | None) -> PluginHandle:
        handle = PluginHandle(self._owner, candidate, parent)
        if any(each._plugin is handle._plugin for top in self._arrived for each in top._family()):
            raise ConfigError("it is already loaded in this scope")
        return handle

    async def _set_up(self, plugin: PluginHandle) -> None:
        try:
            self._check_requirements(plugin)
        except ConfigError:
            self.remove(plugin)
            raise
        await plugin._set_up()

    def _check_requirements(self, plugin: PluginHandle) -> None:
        missing = [name for name in plugin.info.requires if not self._owner._has_plugin(name)]
        if missing:
            raise ConfigError(f'it requires the plugin "{missing[0]}", which is not loaded')

    def has(self, name: str) -> bool:
        return any(each.name == name and each._listening for top in self._arrived for each in top._family())

    def refresh(self) -> None:
        listening = [
            each for top in registration_order(self._arrived) for each in top._family() if each._listening
        ]
        self._registry.arrange([each._hooks for each in listening])
        hooks = {hook for each in listening for hook in each._hooks.names if hook in SPECS} - {"host_setup"}
        listeners = {hook: self._registry.listeners(hook) for hook in hooks}
        self._owner._host._watch_changes(self._owner, listeners.pop("tools_change", ()))
        self._owner._scope.set_listeners(listeners)

    def remove(self, plugin: PluginHandle) -> None:
        with suppress(ValueError):
            (plugin._parent._children if plugin._parent else self._arrived).remove(plugin)
        if plugin._closing is not None:
            self.closing[plugin] = None
        if plugin._listening:
            self.refresh()

    async def aclose(self) -> None:
        """Close each plugin before those that it requires."""
        plugins = [*self.closing, *reversed(setup_order(self._arrived))]
        await close_all(*(plugin.aclose for plugin in plugins))

    def _failed(self, candidate: Candidate, error: BaseException, tolerant: bool) -> None:
        if not (tolerant or _is_optional(candidate)):
            way_round = (
                f"To start without it, set enabled = false or optional = true in [plugins.{candidate.name}]"
            )
            raise self._error(candidate, error, way_round) from self._cause(error)
        self._skipped.append(
            PluginStatus(candidate.name, "failed", candidate.distribution, error=self._reason(error))
        )
        if not tolerant:
            logger.warning("optional %s", self._error(candidate, error, ""))

    def _error(self, candidate: Candidate, error: BaseException, way_round: str) -> PluginError:
        origin = f" ({candidate.distribution})" if candidate.distribution else ""
        message = f'plugin "{candidate.name}"{origin} cannot be loaded: {self._reason(error)}'
        if way_round:
            message += f"{'' if message.endswith('?') else '.'} {way_round}"
        return PluginError(message)

    def _reason(self, error: BaseException) -> str:
        error = innermost(error)
        plain = isinstance(error, (ConfigError, HookError, CycleError))
        return self._config.scrub(str(error) if plain else describe_exception(error)).rstrip(".")

    def _cause(self, error: BaseException) -> BaseException | None:
        """A traceback would show the cause's own message, secrets and all."""
        return None if self._config.has_secrets else error


def _is_optional(candidate: Candidate) -> bool:
    return candidate.table is not None and candidate.table.optional


def _run_ready_callbacks(plugin: PluginHandle) -> None:
    for each in plugin._family():
        while each._on_ready:
            each._on_ready.pop(0)()
        each._ready = True
