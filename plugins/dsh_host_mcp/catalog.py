"""The tools of one server, as the host has them registered."""

import json
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from dsh_host import ClosedError, JsonSchemaError, ToolsService, did_you_mean
from dsh_host_mcp.remote_tool import Invoke, RemoteTool
from dsh_host_mcp.roster import Plan, prefix_of

_DEFINING = ("title", "description", "inputSchema", "outputSchema", "annotations")


class Catalog:
    def __init__(self, plan: Plan, tools: ToolsService, invoke: Invoke) -> None:
        self._plan = plan
        self._tools = tools
        self._invoke = invoke
        self._registered: dict[str, tuple[str, RemoteTool, Callable[[], None]]] = {}
        self.filled = False

    def holds(self, tool: RemoteTool) -> bool:
        return any(each is tool for _, each, _ in self._registered.values())

    def swap(self, listed: Sequence[Any], modern: bool) -> None:
        """Nothing here waits, so no step sees half a list. A tool that is unchanged stays registered."""
        self.filled = True
        wanted = self._select(self._by_name(listed))
        for name, (fingerprint, _, dispose) in list(self._registered.items()):
            if name not in wanted or _fingerprint(wanted[name]) != fingerprint:
                dispose()
                del self._registered[name]
        for name, raw in wanted.items():
            if name in self._registered:
                continue
            try:
                self._require_own(name)
                tool = RemoteTool(self._plan, raw, self._invoke, modern)
                self._registered[name] = _fingerprint(raw), tool, self._tools.register(tool.definition)
            except ClosedError:
                return
            except (JsonSchemaError, TypeError, ValueError) as error:
                self._plan.report(f'has a tool "{name}" that is left out: {error}')

    def _by_name(self, listed: Iterable[Any]) -> dict[str, dict[str, Any]]:
        tools: dict[str, dict[str, Any]] = {}
        for raw in listed:
            match raw:
                case {"name": str(name)} if name:
                    if tools.setdefault(name, raw) != raw:
                        self._plan.report(f'has two tools named "{name}", so the second is left out')
                case _:
                    self._plan.report("has a tool with no name, which is left out")
        return tools

    def _select(self, tools: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        include, exclude = self._plan.settings.include, self._plan.settings.exclude or ()
        for pattern in (*(include or ()), *exclude):
            if not any(fnmatchcase(name, pattern) for name in tools):
                hint = did_you_mean(pattern, list(tools))
                self._plan.report(f'has no tool that matches "{pattern}"' + (f": {hint}" if hint else ""))
        return {
            name: raw
            for name, raw in tools.items()
            if (include is None or _matches(name, include)) and not _matches(name, exclude)
        }

    def _require_own(self, name: str) -> None:
        """The longer server name wins, even while it is down: rules for it must not fit another's tool."""
        for other in self._plan.longer_names:
            if (prefix_of(self._plan.name) + name).startswith(prefix_of(other)):
                raise ValueError(f'its name would pass for that of a tool of server "{other}"')


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _fingerprint(raw: dict[str, Any]) -> str:
    """As text, since `True == 1`."""
    return json.dumps([raw.get(key) for key in _DEFINING], sort_keys=True)
