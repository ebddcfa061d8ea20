import os
from types import SimpleNamespace

import pytest

from dsh_host import PathSubject, hookimpl

CALLS = [("read", {}), ("glob", {"pattern": "*"}), ("grep", {"pattern": "secret"})]
CALLS += [("write", {"content": ""}), ("edit", {"old_string": "secret", "new_string": ""})]


@pytest.fixture
def outside(root):
    folder = root.with_name("root-sibling")
    folder.mkdir()
    (folder / "a.txt").write_text("secret")
    (root / "folder-link").symlink_to(folder)
    (root / "file-link").symlink_to(folder / "a.txt")
    (root / "dangling").symlink_to(folder / "missing")
    return folder


@pytest.mark.parametrize(("name", "arguments"), CALLS)
async def test_no_path_leads_outside_the_root(fs, outside, name, arguments):
    for path in (
        "..",
        "../root-sibling/a.txt",
        "folder-link",
        "folder-link/..",
        "file-link",
        "dangling",
        outside,
    ):
        error = await fs.error(name, path=str(path), **arguments)
        assert error == ("OUTSIDE_ROOT", f'"{path}" is outside the workspace')


async def test_searches_follow_no_link_out(fs, outside):
    assert await fs.paths() == []
    assert await fs.paths("folder-link/*") == []
    assert await fs.hits("secret") == []


async def test_links_and_absolute_paths_inside_the_root_work(fs, root, write):
    write({"real/a.txt": "hello"})
    (root / "file-link").symlink_to(root / "real/a.txt")
    (root / "folder-link").symlink_to("real")
    (root / "real/up").symlink_to("..")
    for path in "file-link", "folder-link/a.txt", str(root / "real/a.txt"), "../root/real/a.txt":
        assert (await fs.ok("read", path=path)).value["path"] == "real/a.txt"
    assert await fs.paths() == ["file-link", "real/a.txt"]
    assert (
        await fs.hits("hello") == await fs.hits("hello", path="folder-link") == [("real/a.txt", 1, "hello")]
    )


@pytest.mark.parametrize(("name", "arguments"), CALLS)
@pytest.mark.parametrize("path", ["sub", "sub/a.txt"])
async def test_a_link_swapped_in_after_policy_is_not_followed(
    open_fs, root, write, outside, name, arguments, path
):
    write({"sub/a.txt": "harmless"})
    judged = []

    @hookimpl
    async def tools_pre_execute(execution, call_next):
        judged.extend(execution.subjects)
        (root / "sub").rename(root / "was-sub")
        (root / "sub").symlink_to(outside)
        return await call_next()

    async with open_fs(SimpleNamespace(tools_pre_execute=tools_pre_execute)) as fs:
        code, _ = await fs.error(name, path=path, **arguments)
    assert judged == [PathSubject(root / path, root, "write" if name in ("write", "edit") else "read")]
    assert (outside / "a.txt").read_text() == "secret"
    assert code in ("NOT_A_FILE", "NOT_FOUND")


async def test_pipes_and_looping_links_never_block(fs, root):
    os.mkfifo(root / "pipe")
    os.mkfifo(root / ".gitignore")
    (root / "loop").symlink_to("loop")
    (root / "to-pipe").symlink_to("pipe")
    (root / ".git/info").mkdir(parents=True)
    os.mkfifo(root / ".git/info/exclude")
    for name, arguments in CALLS:
        for path in "pipe", "to-pipe", "loop":
            assert (await fs.error(name, path=path, **arguments))[0] == "NOT_A_FILE"
    assert await fs.paths() == await fs.hits("x") == []


@pytest.mark.parametrize("path", ["a\0b", "\ud800", "a/" * 3000, "a" * 300])
async def test_what_is_no_path_is_refused(fs, path):
    assert (await fs.error("read", path=path))[0] == "INVALID_PATH"


async def test_what_cannot_be_read_is_reported(fs, root, write):
    write({"closed/a": "x", "locked": "x", "open": "x"})
    (root / "locked").chmod(0)
    if os.access(root / "locked", os.R_OK):
        pytest.skip("nothing is unreadable to the superuser")
    (root / "closed").chmod(0)
    try:
        result = await fs.ok("grep", pattern="x")
        assert (await fs.error("read", path="locked"))[0] == "PERMISSION_DENIED"
        assert (await fs.error("glob", pattern="*", path="closed"))[0] == "PERMISSION_DENIED"
    finally:
        (root / "closed").chmod(0o700)
    assert result.text == 'open\n1:x\n[Could not read "closed", "locked".]'
