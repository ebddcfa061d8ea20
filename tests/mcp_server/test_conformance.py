"""The protocol's own conformance suite, from npm, against `serve --http`."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

SUITE = ["npx", "--yes", "@modelcontextprotocol/conformance@latest"]
HERE = Path(__file__).parent


def test_every_scenario_passes_unless_the_manual_says_why_it_does_not_apply(start_http, tmp_path):
    if shutil.which("npx") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the conformance suite needs Node's npx")
    _, url = start_http(plugin=(HERE / "conformance_tools.py").read_text())
    line = [*SUITE, "server", "--url", url, "--suite", "all", "--output-dir", "results"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=300)

    manual = (HERE.parents[1] / "docs/mcp-server.md").read_text("utf-8")
    rows = re.findall(r"^\| (`.*?) \|", manual.partition("## Conformance")[2], re.MULTILINE)
    exempt = re.findall(r"`(.*?)`", " ".join(rows))
    checks = {
        re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*", "", file.parent.name): json.loads(file.read_text())
        for file in tmp_path.glob("results/*/checks.json")
    }
    assert "tools-call-simple-text" in checks, done.stdout + done.stderr
    for scenario, found in checks.items():
        if not any(Path(scenario).match(pattern) for pattern in exempt):
            assert {each["status"] for each in found} - {"INFO"} == {"SUCCESS"}, (scenario, found)
