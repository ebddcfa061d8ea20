"""One loaded plugin, from its import to its closing."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from dsh_host.dispatch.hooks import HookRegistry, PluginHooks, check_hooks
from dsh_host.host.closing import Closing, close_all, wait_for_batch
from dsh_host.host.context import PluginContext
from dsh_host.host.discovery import Candidate
from dsh_host.host.lifetime import Lifetime
from dsh_host.host.plugin_info import API_VERSION, PluginInfo, PluginStatus
from dsh_host.host.state import AgentState
from dsh_host.registry.scope import Disposer
from dsh_host.values.errors import ClosedError, ConfigError

if TYPE_CHECKING:
    from dsh_host.host.owner import ScopeOwner


class PluginHandle:
    """A loaded plugin. `aclose` unloads it."""

    def __init__(self, owner: ScopeOwner, candidate: Candidate, parent: PluginHandle | None = None) -> None:
        self.name = candidate.name
        self._owner = owner
        self._candidate = candidate
        self._parent = parent
        self._children: list[PluginHandle] = []
        self._disposers: dict[Disposer, None] = {}
        self._on_ready: list[Callable[[], object]] = []
        self._reports: list[str] = []
        self._states: dict[Callable[[], Any], AgentState[Any]] = {}
        self._listening = False
        self._ready = False
        self._has_executor = False
        self._waits_for_calls = False
        self._closing: Closing | None = None
        self._lifetime = Lifetime(owner._runtime, owner._host._crash)
        if candidate.problem:
            raise ConfigError(candidate.problem)
        self._plugin = candidate.entry_point.load() if candidate.entry_point else candidate.plugin
        self.info = _checked_info(self._plugin, owner._runtime.loop.name)
        self._hooks: PluginHooks = check_hooks(self._plugin, self.name)

    @property
    def status(self) -> PluginStatus:
        hooks = dict.fromkeys(hook for each in self._family() for hook in each._hooks.names)
        reports = [report for each in self._family() for report in each._reports]
        return PluginStatus(self.name, "loaded", self._candidate.distribution, list(hooks), None, reports)

    async def aclose(self) -> None:
        """Remove all that the plugin added, wait for the calls that use it, then free its resources.

        From inside a call that those might be waiting for, this returns once all is removed.
        """
        await self._close(shielded=False)

    def __repr__(self) -> str:
        return f"<PluginHandle {self.name!r}>"

    def _family(self) -> list[PluginHandle]:
        return [self, *(each for child in self._children for each in child._family())]

    async def _set_up(self) -> None:
        context = PluginContext(self)

        async def run_hooks() -> None:
            registry = HookRegistry()
            registry.arrange([self._hooks])
            for hook in registry.listeners("host_setup"):
                if inspect.isawaitable(pending := hook.function(context)):
                    await pending
            context._end_set_up()
            self._listen()

        try:
            if "host_setup" in self._hooks.names:
                await self._lifetime.begin(run_hooks)
            else:
                context._end_set_up()
                self._listen()
        except BaseException:
            await self._close(shielded=True)
            raise

    def _listen(self) -> None:
        """Switch the listeners on: after set-up, or as soon as there is a tool for them to protect."""
        if not self._listening and self._closing is None:
            self._listening = True
            self._owner._plugins.refresh()

    def _require_open(self) -> None:
        if self._closing is not None:
            raise ClosedError(f'plugin "{self.name}" is closed')

    def _own(self, dispose: Disposer) -> Disposer:
        self._disposers[dispose] = None

        def release() -> None:
            self._disposers.pop(dispose, None)
            dispose()

        return release

    async def _close(self, *, shielded: bool) -> None:
        closing = self._begin_closing()
        if not (self._waits_for_calls and self._owner._holds_current_call()):
            await closing.wait(shielded=shielded)

    def _users(self) -> list[Callable[[], Awaitable[None]]]:
        """A wait for each piece of running work that may need this plugin's resources."""
        if any(each._has_executor for each in self._family()):
            return [partial(wait_for_batch, batch) for batch in self._owner._batches()]
        names = {each.name for each in self._family()}
        return [call.wait_until_finished for name in names for call in self._owner._calls_involving(name)]

    def _begin_closing(self) -> Closing:
        if self._closing is None:
            steps = self._users()
            self._waits_for_calls = bool(steps)
            steps += [child._begin_closing().wait for child in self._children[::-1]]
            self._closing = Closing(self._owner._host, lambda: self._finish_closing(steps))
            self._owner._plugins.remove(self)
            while self._disposers:
                self._disposers.popitem()[0]()
        return self._closing

    async def _finish_closing(self, steps: Sequence[Callable[[], Awaitable[None]]]) -> None:
        try:
            await close_all(*steps, self._lifetime.end)
        finally:
            self._owner._plugins.closing.pop(self, None)
            for state in self._states.values():
                state.clear()


def _checked_info(plugin: object, loop: str) -> PluginInfo:
    info = getattr(plugin, "plugin_info", None) or PluginInfo()
    if not isinstance(info, PluginInfo):
        raise ConfigError(f"plugin_info must be a PluginInfo, not {type(info).__name__}")
    if info.api > API_VERSION:
        raise ConfigError(
            f"it needs plugin api {info.api}, and this host has api {API_VERSION}: upgrade dsh-host"
        )
    if info.loop not in (None, loop):
        opener = "dsh_host.open_host under trio.run" if info.loop == "trio" else "dsh_host.aio.open_host"
        raise ConfigError(
            f"it needs {info.loop}, and the host is running on {loop}: use {opener}, "
            f'or set loop = "{info.loop}" for dsh_host.sync and the command line'
        )
    return info
