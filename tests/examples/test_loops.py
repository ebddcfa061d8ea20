"""Each example loop as a process, with the real SDK and a loopback server that enforces the API's rules."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from provider_servers import PROVIDERS, serve

EXAMPLES = Path(__file__).parents[2] / "docs/examples"


@pytest.mark.parametrize(
    ("script", "format", "history"),
    [
        ("openai_loop.py", "openai-responses", "input"),
        ("anthropic_loop.py", "anthropic", "messages"),
        ("gemini_loop.py", "gemini", "contents"),
    ],
)
def test_it_reads_the_folder_under_policy_and_prints_the_answer(script, format, history, tmp_path):
    (tmp_path / "notes.txt").write_text("buy milk\n")
    (tmp_path / ".env").write_text("KEY=hunter2\n")
    provider = PROVIDERS[format]
    replies = [
        provider.calling(("c1", "glob", {"pattern": "*.txt"})),
        provider.calling(("c2", "read", {"path": "notes.txt"}), ("c3", "read", {"path": ".env"})),
        provider.saying("You need milk."),
    ]
    with serve(provider, *replies) as server:
        done = subprocess.run(
            [sys.executable, EXAMPLES / script, "What do I need?"],
            cwd=tmp_path,
            env={"PATH": os.environ["PATH"], **server.environment},  # no real key, proxy or cloud setting
            capture_output=True,
            text=True,
            timeout=120,
        )
    assert (done.returncode, done.stdout, done.stderr) == (0, "You need milk.\n", "")
    assert list(provider.tools_in(server.requests[0]["tools"])) == ["glob", "grep", "read"]
    results = dict(provider.results_in(server.requests[-1][history]))
    assert list(results) == ["c1", "c2", "c3"]
    assert "notes.txt" in results["c1"]
    assert "buy milk" in results["c2"]
    assert "denied by policy" in results["c3"]
    assert "hunter2" not in str(server.requests)
