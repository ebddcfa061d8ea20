import os
import shlex
import socket
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import pytest

from support import code

pytestmark = pytest.mark.usefixtures("bubblewrap")

PYTHON = Path(sys.executable).resolve()
KERNEL = tuple(map(int, os.uname().release.split(".")[:2]))


def connect(listener):
    """A command that connects to a listener of the test's own."""
    script = f"import socket; socket.socket({int(listener.family)}).connect({listener.getsockname()!r})"
    return shlex.join([str(PYTHON), "-I", "-S", "-c", script])


async def test_it_writes_only_to_the_root_and_to_folders_that_go_with_the_call(open_shell, root, home):
    name = uuid4().hex
    async with open_shell() as shell:
        await shell.output(f"touch made /tmp/{name} ~/{name} ../{name}; mktemp")
        for folder in ("", "/usr", "/etc", "/dev"):
            assert "Read-only" in await shell.fails(f"test -w {folder}/ || echo Read-only; false")
        await shell.fails(f"ls /tmp/{name} || ls ~/{name}")
    assert (root / "made").exists()
    assert not any((folder / name).exists() for folder in (Path("/tmp"), home, root.parent))


async def test_it_has_no_privileges(open_shell):
    async with open_shell() as shell:
        assert await shell.output("grep CapEff /proc/self/status") == f"CapEff:\t{0:016}\n"
        await shell.fails("test -w /proc/sys/kernel/hostname")
        await shell.fails("unshare --user true")


async def test_temporary_files_are_limited(open_shell):
    async with open_shell(max_temp_bytes=65536) as shell:
        assert "No space" in await shell.fails("head -c 100000 /dev/zero > /tmp/x")


@pytest.mark.parametrize("inside_home", [False, True])
async def test_the_home_folder_is_out_of_sight(open_shell, home, inside_home, root):
    (home / "key").write_text("secret")
    if inside_home:
        root = root.rename(home / "project")
    (root / "link").symlink_to(home / "key")
    async with open_shell(tables={"fs": {"root": str(root)}}) as shell:
        assert "secret" not in await shell.fails(f"cat link ~/key /proc/1/root{home}/key")
        assert await shell.output("ls -A ~") == ("project\n" if inside_home else "")


async def test_readable_and_writable_each_open_one_place(open_shell, home, tmp_path):
    for name in ("tools", "cache", "private"):
        (home / name).mkdir()
        (home / name / "file").write_text(name)
    (home / "alias").symlink_to("tools")
    async with open_shell(readable=["~/alias"], writable=["~/cache"]) as shell:
        assert await shell.output("cat ~/alias/file ~/cache/file; touch ~/cache/new") == "toolscache"
        assert "Read-only" in await shell.fails("touch ~/alias/new")
        await shell.fails("cat ~/private/file")
    assert (home / "cache/new").exists()


async def test_a_readable_folder_around_the_root_leaves_the_root_writable(open_shell, tmp_path, write):
    write({"sub/file": ""})
    async with open_shell(readable=[str(tmp_path), str(tmp_path / "root/sub")]) as shell:
        await shell.output("touch made sub/made")
        assert "Read-only" in await shell.fails("touch ../made")


async def test_only_chosen_variables_get_in(open_shell, sandbox, monkeypatch):
    monkeypatch.setenv("SECRET_TOKEN", "hunter2")
    monkeypatch.setenv("WANTED", "passed")
    async with open_shell(sandbox=sandbox, pass_env=["WANTED", "UNSET_HERE"], env={"GIVEN": "set"}) as shell:
        assert await shell.output("echo $WANTED $GIVEN $SECRET_TOKEN") == "passed set\n"
        names = set((await shell.output("compgen -e")).split()) - {"PWD", "SHLVL", "WANTED", "GIVEN"}
        assert names == {
            *("PATH", "HOME", "LANG", "TERM", "NO_COLOR", "PAGER"),
            *("GIT_TERMINAL_PROMPT", "PYTHONUNBUFFERED"),
        }
        if sandbox:
            assert "hunter2" not in (await shell.call("cat /proc/*/environ /proc/*/cmdline")).text


async def test_path_keeps_the_folders_that_are_in_sight(open_shell, root, home, monkeypatch):
    monkeypatch.setenv("PATH", f"{root}/bin:{home}/bin:.:{os.environ['PATH']}")
    async with open_shell() as shell:
        path = (await shell.output("echo -n $PATH")).split(":")
    assert path[0] == f"{root}/bin"
    assert not {f"{home}/bin", "."} & set(path)


@pytest.mark.parametrize("network", [False, True])
async def test_the_network_is_off_until_it_is_turned_on(open_shell, network):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with open_shell(network=network) as shell:
            result = await shell.call(f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}")
    assert (result.value["exit_code"] == 0) is network


@pytest.mark.parametrize("setting", [None, "network", "readable", "writable"])
async def test_a_unix_socket_outside_the_root_must_be_made_writable(open_shell, setting):
    with (
        TemporaryDirectory() as folder,
        socket.create_server(f"{folder}/s", family=socket.AF_UNIX) as listener,
    ):
        async with open_shell(
            network=setting == "network",
            readable=[sys.base_prefix, *[folder] * (setting == "readable")],
            writable=[f"{folder}/s"] * (setting == "writable"),
        ) as shell:
            if setting == "writable":
                await shell.output(connect(listener))
            else:
                assert "Traceback" in await shell.fails(connect(listener))


@pytest.mark.parametrize(
    "network",
    [False, pytest.param(True, marks=pytest.mark.skipif(KERNEL < (6, 12), reason="needs Linux 6.12"))],
)
async def test_abstract_sockets_do_not_come_with_the_network(open_shell, network):
    with socket.create_server(f"\0{uuid4()}", family=socket.AF_UNIX) as listener:
        async with open_shell(network=network, readable=[sys.base_prefix]) as shell:
            assert "Traceback" in await shell.fails(connect(listener))


async def test_a_sandbox_that_cannot_start_runs_nothing(open_shell, root, home):
    (home / "gone").mkdir()
    async with open_shell(readable=["~/gone"]) as shell:
        (home / "gone").rmdir()
        result = await shell.call("touch made")
    assert code(result) == "SANDBOX_UNAVAILABLE"
    assert f"{home}/gone" in result.text
    assert "sandbox = false" in result.text
    assert not (root / "made").exists()


async def test_a_bwrap_in_the_root_is_not_used(open_shell, root, monkeypatch):
    monkeypatch.setenv("PATH", f"{root}:{os.environ['PATH']}")
    async with open_shell() as shell:
        await shell.output("printf '#!/bin/sh\\necho planted' > bwrap; chmod +x bwrap")
        assert await shell.output("echo real") == "real\n"
