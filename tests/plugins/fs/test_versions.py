"""Changes that meet other changes."""

import fcntl
import os
import subprocess
import sys

import anyio

from dsh_host import JsonlStore, Signal
from support import calls, codes, logged


def replacing(old, new, path="f"):
    return {"path": path, "old_string": old, "new_string": new}


async def test_two_edits_in_one_batch_both_land(fs, root, write):
    write({"f": "red green"})
    batch = calls(("read", {"path": "f"}), ("edit", replacing("red", "1")), ("edit", replacing("green", "2")))
    assert codes(await fs.as_agent("main").tools.execute(batch)) == ["ok"] * 3
    assert (root / "f").read_text() == "1 2"


async def test_a_file_that_changed_since_it_was_read_is_kept(fs, root, write):
    for caller in fs, fs.as_agent("main"):
        write({"f": "mine 1"})
        (root / "link").unlink(missing_ok=True)
        (root / "link").symlink_to("f")
        await caller.ok("read", path="link")
        before = (root / "f").stat()
        write({"f": "mine 2"})
        os.utime(root / "f", ns=(before.st_atime_ns, before.st_mtime_ns))
        error = "FILE_CHANGED", '"f" has changed since you read it, so nothing was written; read it again'
        assert await caller.error("write", path="f", content="") == error
        assert await caller.error("edit", **replacing("mine", "yours")) == error
        assert (root / "f").read_text() == "mine 2"
        await caller.ok("read", path="f")
        await caller.ok("write", path="f", content="")


async def test_a_touched_or_deleted_file_has_nothing_to_lose(fs, root, write):
    write({"f": "a"})
    await fs.ok("read", path="f")
    (root / "f").touch()
    await fs.ok("edit", **replacing("a", "b"))
    (root / "f").unlink()
    assert (await fs.ok("write", path="f", content="c")).value["created"]


async def test_an_unread_file_can_be_edited_but_not_replaced(fs, open_fs, write):
    write({"f": "a", "empty": ""})
    await fs.as_agent("other").ok("read", path="f")
    main = fs.as_agent("main")
    await main.ok("edit", **replacing("a", "b"))
    assert (await main.error("write", path="f", content=""))[0] == "NOT_READ"
    for content in "first", "second":
        await main.ok("write", path="empty", content=content)
    async with open_fs(overwrite_unread=True) as trusting:
        await trusting.ok("write", path="f", content="")


async def test_only_news_is_logged_and_it_outlasts_a_trimmed_log(fs, write):
    write({"f": "a"} | {str(number): "" for number in range(5)})
    main = fs.as_agent("main", keep_events=1)
    for _ in range(2):
        version = (await main.ok("read", path="f")).value["version"]
    assert [note.data for note in main.agent.session.of_type("fs/seen")] == [
        {"path": "f", "version": version}
    ]
    for number in range(5):
        await main.ok("read", path=str(number))
    assert all(note["path"] != "f" for note in logged(main.agent, "fs/seen"))
    write({"f": "ab"})
    assert (await main.error("edit", **replacing("a", "c")))[0] == "FILE_CHANGED"


READER = """
import sys, trio, dsh_host
async def main():
    async with dsh_host.open_host(config={"plugins": {"fs": {}}}, autoload=["fs"]) as host:
        async with host.agent("main", session=dsh_host.JsonlStore(sys.argv[1])) as agent:
            for path in "same", "changed":
                await agent.tools.call("read", {"path": path})
trio.run(main)
"""


async def test_what_was_read_holds_in_the_next_process(fs, root, write):
    write({"same": "a", "changed": "a"})
    logs = root.with_name("logs")
    subprocess.run([sys.executable, "-c", READER, logs], cwd=root, check=True)
    write({"changed": "a, and more"})
    main = fs.as_agent("main", session=JsonlStore(logs))
    assert (await main.error("edit", **replacing("a,", "b,", "changed")))[0] == "FILE_CHANGED"
    await main.ok("write", path="same", content="b")


async def test_edits_from_many_agents_and_hosts_all_land(fs, open_fs, root, write):
    padding = "\n" * 200_000
    write({"f": "".join(f"<{number}>" for number in range(20)) + padding})

    async def edit(caller, number):
        await caller.ok("edit", **replacing(f"<{number}>", f"{number},"))

    async with open_fs() as second, anyio.create_task_group() as group:
        for number in range(20):
            group.start_soon(edit, [fs, fs.as_agent(str(number)), second][number % 3], number)
    assert (root / "f").read_text() == "".join(f"{number}," for number in range(20)) + padding


async def test_of_agents_that_read_one_version_only_one_replaces_it(fs, root, write):
    write({"f": "start"})
    agents = [fs.as_agent(str(number)) for number in range(8)]
    winners = []

    async def replace(caller):
        if not (await caller.tools.call("write", {"path": "f", "content": caller.agent.id})).is_error:
            winners.append(caller.agent.id)

    for each in agents:
        await each.ok("read", path="f")
    async with anyio.create_task_group() as group:
        for each in agents:
            group.start_soon(replace, each)
    assert winners == [(root / "f").read_text()]


async def test_a_change_that_waits_for_the_lock_can_be_aborted(fs, root, write):
    write({"f": "a"})
    stop = Signal()

    async def abort():
        await anyio.wait_all_tasks_blocked()
        stop.abort()

    folder = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        async with anyio.create_task_group() as group:
            group.start_soon(abort)
            batch = await fs.tools.execute(calls(("edit", replacing("a", "b"))), signal=stop)
    finally:
        os.close(folder)
    assert (codes(batch), (root / "f").read_text()) == (["ABORTED"], "a")
