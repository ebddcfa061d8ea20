import os
import shutil
import time

import pytest

from dsh_host import JsonlStore, open_host
from dsh_host.testing import play
from support import code, plugin

pytestmark = pytest.mark.usefixtures("bubblewrap")

CONFIG = "[plugins.shell]\nroot = '{root}'\n[plugins.permissions]\nallow = ['bash']\n"


def changes(path):
    """Ways to change or replace a file. Each prints its own text if it works."""
    attempts = [
        f"echo x >> {path}",
        f"rm -f {path}",
        f"chmod 777 {path}",
        f"mv {path} moved",
        f"touch new && mv -f new {path}",
        f"ln {path} hard",
    ]
    while path := os.path.dirname(path):
        attempts.append(f"mv {path} moved")
    return "; ".join(f"({each}) 2>/dev/null && echo '{each}'" for each in attempts) + "; true"


async def test_git_works_but_its_config_and_hooks_stay(open_shell, git, write, root):
    git("init")
    write({".git/hooks/pre-push": "hook", "file": "text"})
    config = (root / ".git/config").read_text()
    async with open_shell() as shell:
        assert await shell.output(changes(".git/config")) == ""
        assert await shell.output(changes(".git/hooks/pre-push")) == ""
        await shell.fails("git config core.pager less || touch .git/hooks/pre-commit")
        await shell.output("git add file && git -c user.name=t -c user.email=t@example.com commit -m one")
        assert await shell.output("git log --format=%s") == "one\n"
    assert (root / ".git/config").read_text() == config


async def test_a_repository_without_hooks_cannot_gain_any(open_shell, git, root):
    git("init", "--template=")
    async with open_shell() as shell:
        await shell.fails("mkdir -p .git/hooks && touch .git/hooks/pre-commit")
    assert not any((root / ".git/hooks").iterdir())


async def test_nested_repositories_and_submodules_are_protected(open_shell, git):
    git("init")
    git("init", "vendor/lib")
    git("-C", "vendor/lib", "commit", "--allow-empty", "-m", "one")
    git("-c", "protocol.file.allow=always", "submodule", "add", "./vendor/lib", "sub")
    async with open_shell() as shell:
        for path in ("vendor/lib/.git/config", "sub/.git", ".git/modules/sub/config"):
            assert await shell.output(changes(path)) == ""


async def test_a_worktree_works_once_its_repository_is_writable(open_shell, git, root, tmp_path):
    git("init")
    git("commit", "--allow-empty", "-m", "one")
    git("worktree", "add", "../tree")
    async with open_shell(root=str(tmp_path / "tree"), writable=[str(root / ".git")]) as shell:
        await shell.output("git branch other")
        await shell.fails("git config core.pager less || echo x > .git")


@pytest.mark.parametrize(
    ("command", "name"),
    [("git init -q", ".git"), ("echo ../other > .git/commondir; chmod 0 .git .", ".git/commondir")],
)
async def test_a_name_that_would_bring_a_new_config_is_set_aside(open_shell, git, root, command, name):
    if name != ".git":
        git("init")
    async with open_shell() as shell:
        result = await shell.call(command)
    assert code(result) == "PATH_PROTECTED"
    assert not (root / name).exists()
    (aside,) = root.glob(f"{name}.refused-*")
    assert aside.name in result.text


async def test_a_link_to_the_hooks_is_put_back(open_shell, git, root, write):
    git("init")
    write({"scripts/hooks/pre-push": "hook"})
    shutil.rmtree(root / ".git/hooks")
    (root / ".git/hooks").symlink_to("../scripts/hooks")
    async with open_shell() as shell:
        assert await shell.output(changes("scripts/hooks/pre-push")) == ""
        replace = "rm .git/hooks; mkdir .git/hooks; touch .git/hooks/pre-commit"
        assert code(await shell.call(replace)) == "PATH_PROTECTED"
        await shell.call(f"{replace}; sleep 9", timeout_ms=300)
    assert os.listdir(root / ".git/hooks") == ["pre-push"]


async def test_the_config_and_the_session_log_stay(root, write):
    write({"etc/dsh/host.toml": CONFIG.format(root=root)})
    store = JsonlStore(root / "var/logs")
    commands = [changes("etc/dsh/host.toml"), changes("var/logs/main.jsonl"), "touch var/logs/new 2>&-"]
    async with (
        open_host(config=root / "etc/dsh/host.toml") as host,
        host.agent("main", session=store) as agent,
    ):
        (step,) = await play(agent, [("bash", {"command": each}) for each in commands])
    assert [each.text for each in step.results] == ["[no output]", "[no output]", "[exit code 1]"]
    assert os.listdir(root / "var/logs") == ["main.jsonl"]


@pytest.mark.parametrize("store", [JsonlStore, lambda folder: JsonlStore.file(folder / "main.jsonl")])
async def test_a_log_that_is_not_yet_written_cannot_be_forged(open_shell, root, store):
    async with open_shell() as shell, shell.host.agent("later", session=store(root / "logs")) as later:
        await shell.fails("mkdir -p logs && echo forged > logs/main.jsonl")
        (step,) = await play(later, [("bash", {"command": "echo hi"})])
        assert step.results[0].text == "hi\n"


async def test_a_config_that_is_a_link_stays_one(root, write):
    write({"real/host.toml": CONFIG.format(root=root)})
    (root / "host.toml").symlink_to("real/host.toml")
    async with open_host(config=root / "host.toml") as host:
        result = await host.tools.call("bash", {"command": "echo x >> host.toml; ln -sf other host.toml"})
    assert code(result) == "PATH_PROTECTED"
    assert (root / "host.toml").read_text() == CONFIG.format(root=root)


async def test_the_protect_setting_outranks_writable(open_shell, write, root, home):
    write({".husky/pre-commit": "hook"})
    (home / "cache").mkdir()
    async with open_shell(protect=[str(root / ".husky"), "~"], writable=["~/cache"]) as shell:
        assert await shell.output(changes(".husky/pre-commit")) == ""
        await shell.fails("touch ~/cache/x")


async def test_what_is_denied_to_read_is_closed(open_shell, write, root):
    files = {".env": "hunter2", "app/conf/.env.local": "hunter2", "keys/id": "hunter2", "a/b/c": "hunter2"}
    write(files | {"open": "public"})
    (root / "link").symlink_to(".env")
    async with open_shell(deny=["read(.env*)", "read(keys/)", "read(/a/b/c)"]) as shell:
        for path in (*files, "link", "app/../.env"):
            assert "Permission denied" in await shell.fails(f"cat {path}")
        for path in files:
            assert await shell.output(changes(path)) == ""
        assert (await shell.call("grep -rs -e hunter2 -e public .")).value["output"] == "./open:public\n"
    assert all((root / path).read_text() == "hunter2" for path in files)


async def test_files_beside_a_hidden_one_can_still_be_renamed(open_shell, write, git):
    write({"app/.env": "hunter2", "app/code": "", "lib/other": ""})
    git("init")
    git("add", "app/code")
    async with open_shell(deny=["read(.env)"]) as shell:
        await shell.output("git mv app/code lib/code")


async def test_a_rule_reaches_into_readable_folders(open_shell, home):
    (home / ".env").write_text("hunter2")
    async with open_shell(deny=["read(.env)"], readable=["~"]) as shell:
        assert "Permission denied" in await shell.fails("cat ~/.env")


async def test_new_files_and_new_rules_apply_to_the_next_command(open_shell, write, root, monkeypatch):
    write({"app/notes": "hunter2"})
    later = time.time_ns() + 10**10
    monkeypatch.setattr(time, "time_ns", lambda: later)  # so that the listings are old enough to keep
    async with open_shell(deny=["read(.env)"]) as shell:
        await shell.output("cat app/notes")
        write({"app/.env": "hunter2"})
        await shell.fails("cat app/.env")
        await shell.agent.use(
            plugin(host_setup=lambda context: context.tools.hide_paths(lambda path: path.name == "notes"))
        )
        await shell.fails("cat app/notes")


async def test_a_folder_that_cannot_be_listed_does_not_open_its_secrets(open_shell, write, root):
    write({"app/.env": "hunter2"})
    (root / "app").chmod(0o100)
    async with open_shell(deny=["read(.env)"]) as shell:
        assert "hunter2" not in await shell.fails("chmod 700 app; cat app/.env")
    (root / "app").chmod(0o700)


async def test_denying_every_read_leaves_nowhere_to_run(open_shell):
    async with open_shell(deny=["read"]) as shell:
        assert code(await shell.call("true")) == "PATH_HIDDEN"


async def test_too_many_hidden_files_are_refused_with_advice(open_shell, write):
    write({f"data/{number}.key": "" for number in range(1001)})
    async with open_shell(deny=["read(*.key)"]) as shell:
        assert "deny their folders" in (await shell.call("true")).error.message
    async with open_shell(deny=["read(*.key)", "read(data)"]) as shell:
        await shell.output("true")


async def test_git_passes_over_a_hidden_tracked_file_that_is_assumed_unchanged(open_shell, write, git):
    write({".env.example": "KEY=", "code": "one"})
    git("init")
    git("add", ".")
    git("commit", "-m", "one")
    async with open_shell(deny=["read(.env*)"]) as shell:
        await shell.fails("git add -A")
        git("update-index", "--assume-unchanged", ".env.example")
        assert await shell.output("echo two > code; git add -A && git status -s") == "M  code\n"
