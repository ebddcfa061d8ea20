"""What `host_setup` is given."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dsh_host.contract.callbacks import is_async_callable
from dsh_host.contract.executions import ToolActivationContext
from dsh_host.contract.executors import ToolPromptSection
from dsh_host.contract.protocols import AgentView
from dsh_host.contract.storage import PathKind
from dsh_host.host.config import unknown_key
from dsh_host.host.service import ToolsService
from dsh_host.host.state import AgentState
from dsh_host.registry.scope import Disposer
from dsh_host.values.errors import ClosedError

if TYPE_CHECKING:
    from dsh_host.host.host import Host
    from dsh_host.host.plugin import PluginHandle

logger = logging.getLogger("dsh_host")


class PluginContext:
    """A plugin's hold on its scope. All that is added through it goes when the plugin does."""

    def __init__(self, handle: PluginHandle) -> None:
        self._handle = handle
        self._config = handle._owner._host._config
        self._table = handle._candidate.table
        self._took_settings = False
        self._setting_up = True
        self.tools = ToolsService(handle._owner, handle)
        """The tools of the scope that loaded the plugin."""

    @property
    def name(self) -> str:
        """The plugin's name, as in `[plugins.NAME]`."""
        return self._handle.name

    @property
    def host(self) -> Host:
        return self._handle._owner._host

    @property
    def agent(self) -> AgentView | None:
        """The agent that loaded the plugin, or None if the host did."""
        return self._handle._owner._dispatcher.agent

    @property
    def configured(self) -> bool:
        """Whether the plugin has a table, or was loaded by `use`. One that grants a capability needs this."""
        return self._table is not None

    @property
    def config_path(self) -> Path | None:
        """The config file, if there is one."""
        return self._config.path

    def settings[T](self, kind: type[T]) -> T:
        """The plugin's table as an instance of `kind`, an attrs class. A bad key or value stops start-up."""
        self._took_settings = True
        if (instance := self._handle._candidate.settings) is not None:
            if not isinstance(instance, kind):
                raise TypeError(
                    f"settings must be a mapping or a {kind.__name__}, not {type(instance).__name__}"
                )
            return instance
        return self._config.structure(kind, self._table.values if self._table else {}, f"plugins.{self.name}")

    def resolve_path(self, path: str | PathLike[str]) -> Path:
        """A path from the settings, made absolute: from the config file's folder, else the working folder."""
        return self._config.resolve_path(path)

    def protect(self, path: str | PathLike[str], kind: PathKind = "file") -> Disposer:
        """Add to `host.protected_paths`, which no tool may write. `kind` is for a path yet to exist."""
        protected, resolved = self.host._protected, self.resolve_path(path)
        protected[key := (resolved, object())] = "folder" if resolved.is_dir() else kind

        def dispose() -> None:
            protected.pop(key, None)

        return self._handle._own(dispose)

    def pin(self, name: str, value: str) -> Disposer:
        """Note a setting that gives calls their meaning. A step resumes only under the same value."""
        return self.tools._add_rule("pins", lambda: (f"{self.name} {name}", value))

    def state[T](self, factory: Callable[[], T]) -> AgentState[T]:
        """One `factory()` for each agent, made on first use of `.of(agent)` and freed with the agent."""
        states = self._handle._states
        if factory not in states:
            states[factory] = AgentState(factory)
        return states[factory]

    def prompt(
        self, text: str | Callable[[ToolActivationContext], str | None], *, order: float = 1000
    ) -> Disposer:
        """Add to `step.system`. A function is called for each step, and may give None."""

        def section(context: ToolActivationContext) -> ToolPromptSection:
            return ToolPromptSection(self.name, order, text if isinstance(text, str) else text(context) or "")

        if not isinstance(text, str) and (not callable(text) or is_async_callable(text)):
            raise TypeError(f"prompt() takes a string or a plain function, not {text!r}")
        return self.tools._add_rule("prompts", section)

    def start_soon(self, function: Callable[..., Awaitable[object]], *args: Any) -> None:
        """Run a background task until the plugin closes. If it raises, the host closes with that error."""
        self._handle._lifetime.start_soon(function, *args)

    async def enter[T](self, resource: AbstractAsyncContextManager[T] | AbstractContextManager[T]) -> T:
        """Enter a context manager, during set-up, and leave it when the plugin closes."""
        if not self._setting_up:
            raise ClosedError(
                "enter() works only during host_setup: later, open the resource in start_soon()"
            )
        if isinstance(resource, AbstractAsyncContextManager):
            return await self._handle._lifetime.resources.enter_async_context(resource)
        return self._handle._lifetime.resources.enter_context(resource)

    def on_close(self, callback: Callable[[], object]) -> None:
        """Call a plain or async function when the plugin closes. The last one added goes first."""
        self._handle._lifetime.on_close(callback)

    def on_ready(self, callback: Callable[[], object]) -> None:
        """During set-up: call a plain function once the plugins that start with this one are all set up."""
        if is_async_callable(callback):
            raise TypeError("on_ready() takes a plain function: to wait, call start_soon() from it")
        if self._handle._ready:
            raise ClosedError("on_ready() works only during host_setup")
        self._handle._on_ready.append(callback)

    async def use(self, plugin: object, *, settings: object = None) -> PluginHandle:
        """Load a further plugin, which takes this one's place in the order and closes with it."""
        self._handle._require_open()
        return await self._handle._owner._plugins.use(plugin, settings, self._handle)

    def report(self, message: str) -> None:
        """Warn whoever runs the host: in the `dsh_host` log, and in the plugin's status."""
        message = self._config.scrub(message)
        if message not in self._handle._reports:
            self._handle._reports.append(message)
            logger.warning('plugin "%s": %s', self.name, message)

    def _end_set_up(self) -> None:
        self._setting_up = False
        if self._took_settings:
            return
        if self._handle._candidate.settings is not None:
            raise TypeError("it was given settings, but takes none")
        if self._table and self._table.values:
            key = f"plugins.{self.name}.{next(iter(self._table.values))}"
            raise self._config.error(unknown_key(key, "this plugin has no settings"))
