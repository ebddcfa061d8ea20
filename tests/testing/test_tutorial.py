"""docs/tutorial.md, followed in a scratch environment that borrows this one's packages."""

import os
import re
import shlex
import site
import subprocess
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path

import pytest

from dsh_host.testing.conformance.rules import RULES

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(
    r"(?:`(?P<path>demo/\S+)`[^`]*)?^```(?P<kind>console|python)\n(?P<text>.*?)^```", re.DOTALL | re.MULTILINE
)
SETTINGS = {
    "PIP_NO_INDEX": "1",
    "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this as "isolation: no"
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    "PYTEST_PLUGINS": "dsh_host.testing.pytest_plugin",
    "TERM": "dumb",
    "COLUMNS": "300",
}


def scratch_python(folder):
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    lines = [f"import site; site.addsitedir({each!r})\n" for each in site.getsitepackages()]
    (packages / "borrowed.pth").write_text("".join(lines))
    return folder / "bin" / "python"


def on_a_terminal(command, folder):
    screen, terminal = os.openpty()
    environment = {key: value for key, value in os.environ.items() if key != "DSH_HOST_CONFIG"} | SETTINGS
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # how Linux ends a terminal
            while more := reader.read(4096):
                shown += more
    return process.returncode, " ".join(shown.decode().split())


@pytest.mark.skipif(os.name != "posix", reason="needs a pty")
def test_the_tutorial_works_as_written(tmp_path):
    python, work, ran = scratch_python(tmp_path / "env"), tmp_path / "work", []
    work.mkdir()
    for block in BLOCK.finditer((DOCS / "tutorial.md").read_text("utf-8")):
        if block["kind"] == "python":
            (work / block["path"]).write_text(block["text"])
            continue
        for entry in block["text"].split("$ ")[1:]:
            command, *expected = entry.splitlines()
            program, *args = shlex.split(command)
            status, shown = on_a_terminal([python, "-m", program.replace("-", "_"), *args], work)
            assert status == ("FAILED" in entry), shown
            assert [line for line in expected if " ".join(line.split()) not in shown] == [], shown
            ran.append(program)
    assert set(ran) == {"dsh-host", "pip", "pytest"}


def test_the_manual_lists_every_rule():
    page = (DOCS / "testing.md").read_text("utf-8")
    assert [name for name, rule in RULES.items() if f"| `{name}` | {rule.promise} |" not in page] == []
