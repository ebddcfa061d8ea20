"""The host for plain code. Its loop runs in a background thread, and any thread may use it."""

from dsh_host.sync.host import Agent, Host, PluginHandle, Session, open_host
from dsh_host.sync.service import ToolsService
from dsh_host.sync.step import Step

__all__ = ["Agent", "Host", "PluginHandle", "Session", "Step", "ToolsService", "open_host"]
