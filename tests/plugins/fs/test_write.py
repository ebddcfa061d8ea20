import os
import resource
import stat
import sys
from contextlib import contextmanager

import pytest

from support import listener, plugin


def everything(root):
    return sorted(str(path.relative_to(root)) for path in root.rglob("*"))


async def test_a_new_file_gets_its_folders_its_exact_bytes_and_the_usual_mode(fs, root):
    result = await fs.ok("write", path="a/b/c.txt", content="é\r\nx")
    (root / "usual").touch()
    assert result.text == "Created a/b/c.txt (5 bytes)."
    assert (root / "a/b/c.txt").read_bytes() == "é\r\nx".encode()
    assert (root / "a/b/c.txt").stat().st_mode == (root / "usual").stat().st_mode
    assert everything(root) == ["a", "a/b", "a/b/c.txt", "usual"]


async def test_a_replaced_file_keeps_its_mode_and_owner_and_is_never_seen_half_written(fs, root, write):
    write({"run": "old"})
    if os.geteuid() == 0:
        os.chown(root / "run", 1234, 5678)
    (root / "run").chmod(0o751)
    before = (root / "run").stat()
    await fs.ok("read", path="run")
    with (root / "run").open() as reader:
        assert (await fs.ok("write", path="run", content="newer")).text == "Replaced run (5 bytes)."
        await fs.ok("edit", path="run", old_string="er", new_string="est")
        assert reader.read() == "old"
    after = (root / "run").stat()
    assert (stat.S_IMODE(after.st_mode), after.st_uid, after.st_gid) == (0o751, before.st_uid, before.st_gid)
    assert (root / "run").read_text() == "newest"


@pytest.mark.skipif(sys.platform != "linux", reason="os has extended attributes only on Linux")
async def test_extended_attributes_stay(fs, root, write):
    write({"f": "a"})
    try:
        os.setxattr(root / "f", "user.note", b"kept")
    except OSError:
        pytest.skip("this file system has none")
    await fs.ok("edit", path="f", old_string="a", new_string="b")
    assert os.getxattr(root / "f", "user.note") == b"kept"


async def test_the_diff_is_of_the_part_that_differs_and_unseen_losses_are_named(fs, root, write):
    text = "".join(f"{n}\n" for n in range(1, 5000))
    write({"f": text, "dos": b"\xef\xbb\xbfa\r\n"})
    for path in "f", "dos":
        await fs.ok("read", path=path)
    [hunk] = (await fs.ok("write", path="f", content=text.replace("3000", "x"))).value["hunks"]
    assert (hunk["line"], hunk["new_text"]) == (2997, "2997\n2998\n2999\nx\n3001\n3002\n3003\n")
    notes = (await fs.ok("write", path="dos", content="a\n")).text
    assert "byte order mark" in notes
    assert "CRLF" in notes
    inode = (root / "dos").stat().st_ino
    assert (await fs.ok("write", path="dos", content="a\n")).text == "dos already has this content."
    assert (root / "dos").stat().st_ino == inode


async def test_a_link_stays_a_link_and_a_hard_link_carries_no_change_out(fs, root, write):
    write({"real": "a"})
    (root / "link").symlink_to("real")
    root.with_name("outside").hardlink_to(root / "real")
    await fs.ok("edit", path="link", old_string="a", new_string="b")
    assert ((root / "link").is_symlink(), (root / "real").read_text()) == (True, "b")
    assert root.with_name("outside").read_text() == "a"


@contextmanager
def room_for(size):
    """The kernel cuts a write short at this limit, as it does on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


async def test_with_no_room_the_old_file_stays_and_nothing_is_left_behind(fs, root, write):
    write({"f": "old"})
    with room_for(1_000_000):
        edit = await fs.error("edit", path="f", old_string="old", new_string="x" * 2_000_000)
        new = await fs.error("write", path="a/b/c", content="x" * 2_000_000)
    assert edit[0] == new[0] == "NO_SPACE"
    assert (everything(root), (root / "f").read_text()) == (["f"], "old")


@pytest.mark.parametrize(
    ("path", "content", "code"),
    [
        (".", "", "IS_A_FOLDER"),
        ("folder", "", "IS_A_FOLDER"),
        ("new/", "", "IS_A_FOLDER"),
        ("locked/below", "", "NOT_FOUND"),
        ("locked", "", "PERMISSION_DENIED"),
        ("large", "", "TOO_LARGE"),
        ("new/f", "x" * 11, "TOO_LARGE"),
        ("new/f", "\udc80", "INVALID_TEXT"),
        ("new/" + "n" * 300, "", "INVALID_PATH"),
        ("a\0b", "", "INVALID_PATH"),
    ],
)
async def test_a_refused_write_changes_nothing(open_fs, root, write, path, content, code):
    write({"folder/a": "", "locked": "x", "large": "x" * 11})
    (root / "locked").chmod(0o444)
    before = everything(root)
    async with open_fs(max_file_bytes=10, overwrite_unread=True) as fs:
        assert (await fs.error("write", path=path, content=content))[0] == code
    assert everything(root) == before


@pytest.mark.parametrize(("answer", "left"), [("allowed-once", "b"), ("rejected", "a")])
async def test_changes_need_approval(open_fs, root, write, answer, left):
    write({"f": "a"})
    async with open_fs(plugin(approval_request=listener(answer)), ask=True) as fs:
        tools = fs.as_agent("main").tools
        await tools.call("edit", {"path": "f", "old_string": "a", "new_string": "b"})
        await tools.call("write", {"path": "new", "content": ""})
        assert (await fs.tools.call("write", {"path": "no-agent", "content": ""})).is_error
    assert (root / "f").read_text() == left
    assert everything(root) == (["f", "new"] if answer == "allowed-once" else ["f"])


async def test_characters_that_read_could_not_show_are_not_lost_unseen(fs, write, root):
    write({"menu": "café".encode("latin-1")})
    (line,) = (await fs.ok("read", path="menu")).value["lines"]
    assert (await fs.error("write", path="menu", content=line))[0] == "NOT_UTF8"
    assert (root / "menu").read_text("latin-1") == "café"
    assert "not UTF-8" in (await fs.ok("write", path="menu", content="café")).text


async def test_a_line_that_read_shortened_is_not_written_back(fs, root):
    (root / "bundle").write_bytes(original := b"one\r\n" + b"x" * 50_000 + b"\r\n")
    lines = (await fs.ok("read", path="bundle")).value["lines"]
    assert (await fs.error("write", path="bundle", content="\n".join(lines)))[0] == "LINE_CUT_SHORT"
    assert (root / "bundle").read_bytes() == original
    await fs.ok("write", path="bundle", content="one…")


async def test_a_tilde_is_the_home_folder(fs, root, monkeypatch):
    monkeypatch.setenv("HOME", str(root.parent))
    assert (await fs.error("write", path="~/notes", content=""))[0] == "OUTSIDE_ROOT"
    for path in ("~/root/notes", "~lock"):
        await fs.ok("write", path=path, content="")
    assert await fs.paths() == ["notes", "~lock"]
