"""`mcp-server-git` and `mcp-server-time` from PyPI, as entries for a table or a file of servers."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

OLDEST_GIT = (2, 52)
"""What GitPython, and so `mcp-server-git`, asks for."""

TIME_SERVER = {"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone", "UTC"]}


def git(repository: Path, *args: str) -> str:
    return subprocess.check_output(["git", *args], cwd=repository, text=True)


def git_server(repository: Path) -> dict:
    """Makes the folder a repository with one commit on `trunk`. Outside CI, an old git skips the test."""
    version = tuple(map(int, re.findall(r"\d+", git(repository, "--version"))[:2]))
    if version < OLDEST_GIT:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("mcp-server-git needs git 2.52 or newer")
    git(repository, "init", "--initial-branch=trunk")
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    git(repository, *author, "commit", "--allow-empty", "--no-gpg-sign", "--message=first")
    return {"command": sys.executable, "args": ["-m", "mcp_server_git", "--repository", str(repository)]}
