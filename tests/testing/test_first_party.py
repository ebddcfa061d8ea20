"""Our own plugins keep the contract, with settings and calls that reach their rules."""

import sys
from importlib.metadata import distribution

import anyio
import pytest

from dsh_host import ToolError, ToolHints, tool
from dsh_host.testing import check_plugin


@tool(hints=ToolHints(idempotent=True))
async def fetch(address: str) -> str:
    """Fetch a page."""
    await anyio.sleep(1)
    if address == "flaky":
        raise ToolError("try again", "TRANSIENT")
    return f"the page at {address}"


def fetching(*addresses):
    return {"tools": [fetch], "calls": [("fetch", {"address": each}) for each in addresses]}


def as_program(calls):
    attempts = ", ".join(f"attempt({call.name!r}, {call.arguments!r})" for call in calls)
    code = f"""import asyncio
async def attempt(name, arguments):
    try:
        await tools[name](arguments)
    except Exception:
        pass
await asyncio.gather({attempts})"""
    return [("run_code", {"code": code})]


MCP_SERVER = """
import json, sys
results = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "s", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "hi"}]},
}
for request in map(json.loads, sys.stdin):
    result = results.get(request["method"])
    answer = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
PASSES_ANSWERS_ON = {"answers-validly"}

# `unreached` lists what the run cannot exercise. All else must pass.
TABLE = {
    "fs": {
        "calls": [
            ("read", {"path": "notes.txt"}),
            ("glob", {"pattern": "*"}),
            ("grep", {"pattern": "one"}),
            ("write", {"path": "new.txt", "content": "a"}),
            ("edit", {"path": "new.txt", "old_string": "a", "new_string": "b"}),
        ],
    },
    "limits": {
        "settings": {
            "budgets": [{"tools": ["fetch"], "calls": 2}],
            "rates": [{"tools": ["probe_echo"], "calls": 5, "window_ms": 4000}],
            "caps": [{"tools": ["probe_wait"], "calls": 2}],
        },
        **fetching("a", "b", "c"),
        "unreached": PASSES_ANSWERS_ON,
    },
    "mcp": {
        "settings": {"servers": {"s": {"command": sys.executable, "args": ["-ISc", MCP_SERVER]}}},
        "calls": [("mcp__s__echo", {})],
    },
    "otel": {"settings": {"record_arguments": True, "record_results": True}, "unreached": PASSES_ANSWERS_ON},
    "ptc": {
        "settings": {"type_check": False, "max_parallel_sub_calls": 3},
        "express": as_program,
        "express_limit": 3,
    },
    "permissions": {
        "settings": {
            "allow": ["probe_ask"],
            "ask": ["fetch(address=ask)"],
            "deny": ["fetch(address=deny)", "read(.env*)"],
        },
        "plugins": ["fs"],
        **fetching("ask", "deny", "other"),
    },
    "redact": {"settings": {"patterns": ["secret-[0-9]+"]}, **fetching("secret-123")},
    "repeat": {},
    "retry": {"settings": {"delay_ms": 3000}, **fetching("flaky"), "unreached": PASSES_ANSWERS_ON},
    "search": {"tools": [fetch], "calls": [("search_tools", {"query": "fetch a page"})]},
    "spill": {
        "settings": {"always_offer": True},
        "calls": [("read_spill", {"id": "absent"})],
        "unreached": {"tool-output"},  # its ids are random
    },
    "shell": {"unreached": {"tool-output"}},  # its own tests run commands
    "timeout": {},
}
INSTALLED = sorted(each.name for each in distribution("dsh-host").entry_points.select(group="dsh_host"))


@pytest.mark.parametrize("name", INSTALLED)
def test_a_first_party_plugin_conforms(name, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("one\ntwo\n")
    monkeypatch.chdir(tmp_path)
    options = dict(TABLE.get(name, {}))
    unreached = options.pop("unreached", set())
    report = check_plugin(name, **options)
    assert {each.rule for each in report.not_exercised} == unreached, str(report)
