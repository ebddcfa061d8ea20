import re
import subprocess
import sys
import warnings
from contextlib import ExitStack

import pytest

from installed_plugins import write_plugin


@pytest.fixture(autouse=True)
def allow_unclosed_event_streams():
    """The SDK's HTTP client leaves them to the collector."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Async generator 'http(x|core)2", ResourceWarning)
        yield


@pytest.fixture
def serve_line(tmp_path, monkeypatch):
    """The command line of `serve` with this config. `plugin` is the source of an installed plugin."""
    monkeypatch.delenv("DSH_HOST_TOKEN", raising=False)

    def serve_line(*args, config="", plugin=""):
        (tmp_path / "host.toml").write_text(config)
        write_plugin(tmp_path / "site", "acme", plugin)
        python = ["env", f"PYTHONPATH={tmp_path / 'site'}", sys.executable]
        return [*python, "-m", "dsh_host", "--config", str(tmp_path / "host.toml"), "serve", *map(str, args)]

    return serve_line


@pytest.fixture
def start(serve_line):
    """Starts `serve` with its streams on pipes, and ends it after the test."""
    with ExitStack() as stack:

        def start(*args, **options):
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            process = stack.enter_context(subprocess.Popen(serve_line(*args, **options), **pipes))
            stack.callback(process.terminate)
            return process

        yield start


@pytest.fixture
def start_http(start):
    """Gives the process and its URL."""

    def start_http(*args, **options):
        process = start("--http", "0", *args, **options)
        line = process.stderr.readline().decode()
        url = re.search(r"http://127\.0\.0\.1:\d+/mcp", line)
        assert url, line
        return process, url[0]

    return start_http
