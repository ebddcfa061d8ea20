"""A throwaway host, with an agent, a recorder and an approver."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import attrs

from dsh_host.contract.definitions import ToolDefinition
from dsh_host.host.agent import Agent
from dsh_host.host.config import ConfigSource
from dsh_host.host.host import Host, open_host
from dsh_host.testing.intercept import intercept
from dsh_host.testing.recorder import HookRecorder
from dsh_host.testing.scripted import ScriptedApprover


@attrs.frozen
class Rig:
    """Load a plugin with `await rig.host.use(plugin, settings=...)`, and call through `rig.agent.tools`."""

    host: Host
    agent: Agent
    hooks: HookRecorder
    approver: ScriptedApprover


@asynccontextmanager
async def open_rig(
    *, tools: Iterable[ToolDefinition] = (), config: ConfigSource = None
) -> AsyncIterator[Rig]:
    """A host on the running loop, with no installed plugin loaded. `config` holds the host's own settings."""
    async with open_host(tools=tools, config=config, autoload=False) as host:
        hooks, approver = HookRecorder(), ScriptedApprover()
        intercept(host, hooks.wrap, innermost=approver.name)
        await host.use(approver)
        yield Rig(host, host.agent("test"), hooks, approver)
