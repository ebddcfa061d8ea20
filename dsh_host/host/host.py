"""The host, and `open_host`."""

import itertools
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cache
from pathlib import Path

from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.settings import HostSettings
from dsh_host.contract.storage import PathKind, SessionStore
from dsh_host.dispatch.dispatcher import Dispatcher, Runtime
from dsh_host.host.agent import Agent
from dsh_host.host.config import Config, ConfigSource
from dsh_host.host.discovery import discover, installed
from dsh_host.host.owner import ScopeOwner
from dsh_host.loop.current import current_loop
from dsh_host.registry.policy import Rules
from dsh_host.registry.scope import Scope

logger = logging.getLogger("dsh_host")


class Host(ScopeOwner):
    """The root scope. Get one from `open_host`."""

    def __init__(self, runtime: Runtime, config: Config) -> None:
        self._config = config
        self._installed = cache(installed)
        """Naming a module needs the entry points, which are too slow to read for each agent's `use`."""
        self._agents: dict[str, Agent] = {}
        self._change_observers: dict[ScopeOwner, Rules] = {self: ()}
        self._protected: dict[tuple[Path, object], PathKind] = (
            {(config.path, self): "file"} if config.path else {}
        )
        """By path and by who added it."""
        self._call_numbers = itertools.count(1)
        self._block = runtime.loop.cancel_scope()
        self._crashed_with: BaseException | None = None
        super().__init__(self, None, Dispatcher(runtime, Scope(None, self._tools_changed)))

    @property
    def settings(self) -> HostSettings:
        """The top level of the configuration."""
        return self._config.settings

    @property
    def protected_paths(self) -> dict[Path, PathKind]:
        """The files and folders that no tool may write: the config, stored sessions, and what plugins add.

        Each is absolute, is listed as given and with its links resolved, and may not exist yet.
        """
        held = self._protected.copy().items()
        return {each: kind for (path, _), kind in held for each in (path, path.resolve())}

    def agent(
        self,
        id: str,
        *,
        parent: Agent | None = None,
        deps: Iterable[object] = (),
        session: SessionStore | None = None,
        keep_events: int | None = None,
    ) -> Agent:
        """Open an agent. Close it with `aclose`, or use it as an async context manager.

        With `session`, its log is kept in that store, and entering it loads what is there.
        `keep_events` lets all but that many of the latest events go from memory.
        """
        if session is not None and not (hasattr(session, "load") and hasattr(session, "append")):
            raise TypeError(
                f"session must be a store such as JsonlStore(folder), not {type(session).__name__}"
            )
        if keep_events is not None and (type(keep_events) is not int or keep_events < 1):
            raise ValueError("keep_events must be a positive integer")
        if not isinstance(id, str) or not id:
            raise TypeError(f"an agent's id must be a string that is not empty, not {id!r}")
        if parent is not None and not (isinstance(parent, Agent) and parent._host is self):
            raise TypeError("parent must be an agent of this host")
        (parent or self)._dispatcher.require_open()
        if id in self._agents:
            raise ValueError(f'agent "{id}" is already open: close it first, or choose another id')
        agent = self._agents[id] = Agent(self, id, parent, deps, session, keep_events)
        if session is not None:
            self._protected |= {(path, self): kind for path, kind in getattr(session, "paths", {}).items()}
        return agent

    def _watch_changes(self, owner: ScopeOwner, observers: Rules) -> None:
        if observers or owner is self:
            self._change_observers[owner] = observers
        else:
            self._change_observers.pop(owner, None)

    def _tools_changed(self) -> None:
        for rule in [rule for observers in self._change_observers.values() for rule in observers]:
            try:
                rule.function()
            except Exception:
                logger.warning('tools_change of plugin "%s" failed', rule.plugin, exc_info=True)

    def _crash(self, error: BaseException) -> None:
        if self._crashed_with is None:
            self._crashed_with = error
            self._refuse_new_batches()
            self._block.cancel()


def open_host(
    *,
    tools: Iterable[ToolDefinition] = (),
    plugins: Iterable[object] = (),
    config: ConfigSource = None,
    autoload: bool | Iterable[str] = True,
) -> AbstractAsyncContextManager[Host]:
    """Start a host on the running loop. Leaving the block waits for running calls, then closes it all.

    `config` is a mapping or the path of a TOML file. `autoload` says which installed plugins to load: all,
    none, or the named ones. A plugin or setting that cannot be used raises `ConfigError`.
    """
    return hosting(tools, plugins, config, autoload, tolerant=False)


@asynccontextmanager
async def hosting(
    tools: Iterable[ToolDefinition],
    plugins: Iterable[object],
    source: ConfigSource | Config,
    autoload: bool | Iterable[str],
    *,
    tolerant: bool,
) -> AsyncIterator[Host]:
    """With `tolerant`, every plugin is optional. That is for listing them, never for running calls."""
    loop, config = current_loop(), source if isinstance(source, Config) else Config(source)
    candidates = discover(config, autoload, list(plugins))
    async with loop.tasks() as background:
        host = Host(Runtime(loop, config.settings, background, config), config)
        try:
            with host._block:
                for definition in tools:
                    host.tools.register(definition)
                if candidates:
                    await host._plugins.start(candidates, tolerant=tolerant)
                yield host
        finally:
            try:
                await host._close(shielded=True)
            finally:
                if host._crashed_with is not None:
                    raise host._crashed_with
