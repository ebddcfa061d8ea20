"""docs/examples/fix-a-test.*, and the picture of it."""

import json
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from docs.picture import COMMAND, picture, scratch_repository

pytestmark = pytest.mark.skipif(
    not (shutil.which("bwrap") or os.environ.get("CI")), reason="bubblewrap (bwrap) is not installed"
)


@pytest.fixture
def repository(tmp_path, backend):
    folder = scratch_repository(tmp_path)
    config = folder / "fix-a-test.toml"
    config.write_text(f'loop = "{backend}"\n{config.read_text()}')
    return folder


def run(folder, *command):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, start_new_session=True)


def test_the_sample_fixes_the_failing_test(repository):
    suite = sys.executable, "-m", "unittest"
    assert "FAILED (failures=1)" in run(repository, *suite).stderr
    done = run(repository, *COMMAND)
    assert done.returncode == 0, done.stderr
    grep, read, edit, bash = (each["content"] for each in json.loads(done.stdout)[0]["content"])
    assert grep.startswith("stats.py\n1:def median")
    assert read.endswith("4\t    return ordered[middle]")
    assert edit == "Edited stats.py: 1 replacement, at line 3."
    assert re.search(r"Ran 2 tests.*\s+OK", bash)
    assert "old_string is not in" in run(repository, *COMMAND).stdout  # a second run spoils nothing
    assert run(repository, *suite).returncode == 0
    assert run(repository, "git", "status", "--short").stdout == " M fix-a-test.toml\n M stats.py\n"


def test_the_picture_shows_the_run_and_nothing_of_this_machine(repository):
    svg = picture(repository)
    text = "".join(ElementTree.fromstring(svg).itertext()).replace("\xa0", " ")
    assert all(title in text for title in ("Grep median", "Read stats.py", "Edit stats.py", "Run the tests"))
    assert str(repository.parent) not in text
    assert re.findall(r"\w+://[^\"]*", svg) == ["http://www.w3.org/2000/svg"]
