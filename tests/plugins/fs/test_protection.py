import os
import subprocess

import pytest

from dsh_host import JsonlStore, open_host
from support import code, plugin


def git(folder, *arguments):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *arguments], cwd=folder, env=env, check=True, capture_output=True)


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


async def assert_protected(tools, root, *paths):
    before = contents(root)
    for path in paths:
        write = await tools.call("write", {"path": path, "content": "x"})
        edit = await tools.call("edit", {"path": path, "old_string": "e", "new_string": "x"})
        assert (code(write), code(edit)) == ("PATH_PROTECTED", "PATH_PROTECTED"), path
    assert contents(root) == before


async def test_gits_files_are_protected_in_every_layout(fs, root):
    git(root, "init")
    git(root, "commit", "--allow-empty", "-m", "Start")
    git(root, "worktree", "add", "tree")
    git(root, "init", "nested")
    git(root, "init", "--bare", "bare")
    git(root, "init", "--separate-git-dir", "kept-apart", "apart")
    (root / "innocent").symlink_to(".git/config")
    await assert_protected(
        fs.tools,
        root,
        *(".git/config", ".git/hooks/pre-commit", ".git/worktrees/tree/commondir", "innocent"),
        *("tree/.git", "nested/.git/config", "nested/../.git/config", "new/.git", ".GIT/Config"),
        *("bare/hooks/update", "kept-apart/config"),
    )
    for path in ".gitignore", ".github/hooks/a", "config", "tree/config", "apart/hooks/a", "nested/HEAD":
        await fs.ok("write", path=path, content="x")


async def test_hooks_and_settings_that_are_links_are_protected_where_they_lead(fs, root, write):
    write({"scripts/check": "e", "sub/settings": "e", "sub/.git/HEAD": "", ".git/hooks/other": ""})
    (root / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    (root / "sub/.git/hooks").symlink_to("../hooks")
    (root / "sub/.git/config").symlink_to("../settings")
    await assert_protected(
        fs.tools, root, ".git/hooks/pre-commit", "scripts/check", "sub/hooks/new", "sub/settings"
    )
    await fs.ok("write", path="scripts/other", content="x")


async def test_a_repository_cannot_be_put_together_file_by_file(fs, root):
    for path in "r/config", "r/objects/a", "r/refs/a":
        await fs.ok("write", path=path, content="x")
    await assert_protected(fs.tools, root, "r/HEAD")


@pytest.mark.parametrize("allow", ['["write", "edit"]', "[]"])
async def test_the_config_and_the_log_are_protected_and_nobody_is_asked(root, write, allow):
    write({"real.toml": f"[plugins.fs]\n[plugins.permissions]\nallow = {allow}\n"})
    (root / "host.toml").symlink_to("real.toml")
    asked = []

    async def approval_request(request):
        asked.append(request.execution.arguments["path"])
        return "allowed-once"

    plugins = [plugin(approval_request=approval_request)]
    async with open_host(config=root / "host.toml", autoload=["fs", "permissions"], plugins=plugins) as host:
        await host.agent("logged", session=JsonlStore(root / "logs")).tools.call(
            "read", {"path": "host.toml"}
        )
        tools = host.agent("main").tools
        paths = "host.toml", "real.toml", "REAL.toml", "logs/logged.jsonl", "logs/new.jsonl"
        await assert_protected(tools, root, *paths)
        assert code(await tools.call("write", {"path": "logs.txt", "content": ""})) == "ok"
    assert asked == (["logs.txt"] if allow == "[]" else [])
