"""The host and its agents, for plain code."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial, wraps
from pathlib import Path
from typing import Concatenate, Self

from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.events import SessionEvent
from dsh_host.contract.settings import HostSettings
from dsh_host.contract.storage import PathKind, PendingApproval, SessionStore
from dsh_host.host.agent import Agent as AsyncAgent
from dsh_host.host.config import Config, ConfigSource
from dsh_host.host.host import Host as AsyncHost
from dsh_host.host.host import hosting
from dsh_host.host.owner import ScopeOwner
from dsh_host.host.plugin import PluginHandle as AsyncPluginHandle
from dsh_host.host.plugin_info import PluginInfo, PluginStatus
from dsh_host.host.step import Step as AsyncStep
from dsh_host.session.log import Session as AsyncSession
from dsh_host.sync.job import Block
from dsh_host.sync.mirror import Attribute, Mirror, awaited, called
from dsh_host.sync.portal import Portal
from dsh_host.sync.service import ToolsService
from dsh_host.sync.step import Step


class PluginHandle(Mirror[AsyncPluginHandle]):
    """A loaded plugin. `close` unloads it."""

    name = Attribute[str]()
    info = Attribute[PluginInfo]()
    status = Attribute[PluginStatus](computed=True)

    def close(self) -> None:
        """Remove all that the plugin added, wait for the calls that use it, then free its resources."""
        self._portal.clean_up(self._inner.aclose)


class Session(Mirror[AsyncSession]):
    """An agent's append-only log."""

    events = Attribute[Sequence[SessionEvent]]()
    of_type = called(AsyncSession.of_type)
    append = awaited(AsyncSession.append)


class _Owner[I: ScopeOwner](Mirror[I]):
    plugins = Attribute[list[PluginStatus]](computed=True)

    def __init__(self, portal: Portal, inner: I) -> None:
        super().__init__(portal, inner)
        self.tools = ToolsService(portal, inner.tools)

    def use(self, plugin: object, *, settings: object = None) -> PluginHandle:
        """Load a plugin into this scope: a module, an object, or the name of an entry point."""
        handle = self._portal.run(partial(self._inner.use, plugin, settings=settings))
        return PluginHandle(self._portal, handle)


def _stepping[**P](
    method: Callable[Concatenate[AsyncAgent, P], AsyncStep],
) -> Callable[Concatenate[Agent, P], Step]:
    @wraps(method)
    def step(self: Agent, /, *args: P.args, **kwargs: P.kwargs) -> Step:
        return Step(self._portal, method(self._inner, *args, **kwargs))

    return step


class Agent(_Owner[AsyncAgent]):
    """Get one from `host.agent(id)`. It sees its ancestors' tools and is bound by their policy."""

    id = Attribute[str]()
    turn = Attribute[int]()
    pending = Attribute[list[PendingApproval]](computed=True)
    end_turn = called(AsyncAgent.end_turn)
    next_position = called(AsyncAgent.next_position)
    history = called(AsyncAgent.history)
    resume = awaited(AsyncAgent.resume)
    step = _stepping(AsyncAgent.step)

    def __init__(self, portal: Portal, inner: AsyncAgent, parent: Agent | None) -> None:
        super().__init__(portal, inner)
        self.parent = parent
        self.session = Session(portal, inner.session)

    def require[T](self, kind: type[T]) -> T:
        """The first dep of this type: the agent's own, then its ancestors'. Raises `ToolError`."""
        return self._inner.require(kind)

    def close(self) -> None:
        """Refuse new batches, wait for the running ones, then close descendants and plugins."""
        self._portal.clean_up(self._inner.aclose)

    def __enter__(self) -> Self:
        self._portal.run(self._inner.__aenter__)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._portal.clean_up(partial(self._inner.__aexit__, kind, error, trace))


class Host(_Owner[AsyncHost]):
    """The root scope. Get one from `open_host`."""

    settings = Attribute[HostSettings]()
    protected_paths = Attribute[dict[Path, PathKind]]()

    def __init__(self, portal: Portal, block: Block[AsyncHost]) -> None:
        super().__init__(portal, block.enter())
        self._block = block

    def agent(
        self,
        id: str,
        *,
        parent: Agent | None = None,
        deps: Iterable[object] = (),
        session: SessionStore | None = None,
        keep_events: int | None = None,
    ) -> Agent:
        """Open an agent. Close it with `close`, or use it as a context manager."""
        above = parent._inner if isinstance(parent, Agent) else parent
        opening = partial(
            self._inner.agent, id, parent=above, deps=deps, session=session, keep_events=keep_events
        )
        return Agent(self._portal, self._portal.call(opening), parent)

    def close(self) -> None:
        """Refuse new batches, wait for the running ones, close agents and plugins, and end the thread.

        A call cannot wait for itself: from inside one this returns at once, and closing goes on behind it.
        """
        if self._inner._holds_current_call():
            self._portal.call(self._inner._refuse_new_batches)
            self._block.leave_soon()
        else:
            self.__exit__(None, None, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._portal.require_other_thread()
        try:
            self._block.leave(error, self._portal.cancel_all)
        finally:
            self._portal.join()


def open_host(
    *,
    tools: Iterable[ToolDefinition] = (),
    plugins: Iterable[object] = (),
    config: ConfigSource = None,
    autoload: bool | Iterable[str] = True,
) -> Host:
    """Start a host in a background thread. Use it as a context manager, or call `close`.

    The arguments are those of `dsh_host.open_host`. The thread runs trio, or asyncio with the setting
    `loop = "asyncio"`.
    """
    parsed = Config(config)
    portal = Portal(parsed.settings.loop)
    opening = hosting(tools, plugins, parsed, autoload, tolerant=False)
    try:
        portal.start()
        return Host(portal, Block(portal, _serving(portal, opening)))
    except BaseException:
        portal.close()
        portal.join()
        raise


@asynccontextmanager
async def _serving(
    portal: Portal, opening: AbstractAsyncContextManager[AsyncHost]
) -> AsyncIterator[AsyncHost]:
    """The portal outlasts the host, whose last calls may still nest others through it."""
    try:
        async with opening as host:
            try:
                yield host
            except BaseException:  # a crash cancels the block, and other threads' calls belong to it
                portal.crashed_with = host._crashed_with
                portal.cancel_all()
                raise
    finally:
        portal.close()
