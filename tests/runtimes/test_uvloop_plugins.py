"""Our own plugins pass the conformance suite on uvloop too. Its clock is real, so the waits are short."""

import anyio
import pytest
import uvloop

from dsh_host import ToolError, ToolHints, tool
from dsh_host.testing import check_plugin
from testing.test_first_party import INSTALLED, TABLE

BRIEF_SETTINGS = {
    "limits": {"rates": [{"tools": ["probe_echo"], "calls": 5, "window_ms": 20}]},
    "retry": {"delay_ms": 2},
}


@tool(name="fetch", hints=ToolHints(idempotent=True))
async def brief_fetch(address: str) -> str:
    """Fetch a page."""
    await anyio.sleep(0.002)
    if address == "flaky":
        raise ToolError("try again", "TRANSIENT")
    return address


@pytest.mark.parametrize("name", INSTALLED)
def test_a_first_party_plugin_conforms(name, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("one\ntwo\n")
    monkeypatch.chdir(tmp_path)
    options = dict(TABLE.get(name, {}))
    options["tools"] = [brief_fetch if each.name == "fetch" else each for each in options.get("tools", ())]
    if name in BRIEF_SETTINGS:
        options["settings"] = options["settings"] | BRIEF_SETTINGS[name]
    options.pop("unreached", None)
    report = check_plugin(name, loops=[uvloop.new_event_loop], **options)
    assert (report.loops, list(report.failed)) == (["uvloop"], [])
