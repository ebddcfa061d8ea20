"""The file store: what it writes, what it accepts, and what it refuses and leaves alone."""

import codecs
import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from dsh_host import JsonlStore, SessionConflict, SessionError, SessionEvent, dump_event, to_json
from support import bare_host, make_tool

FIXTURE = Path(__file__).with_name("version-1.jsonl")
HEADER = b'{"format":"dsh-host-session","version":1,"id":"a"}\n'


def notes(start, stop):
    return [SessionEvent("test/noted", seq, 1000 + seq, {"n": seq}) for seq in range(start, stop)]


def reply(**arguments):
    return {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c", "name": "t", "input": arguments}],
    }


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.fixture
def store(path):
    return JsonlStore.file(path)


@pytest.fixture
async def written(store, path):
    """A header and three events."""
    await store.append("a", notes(0, 3), expected_seq=0)
    return path.read_bytes()


@pytest.fixture
async def one_call(store, path):
    """The header, then step/reply, tool/call, tool/dispatch and tool/result."""
    async with (
        bare_host(tools=[make_tool()]) as host,
        host.agent("a", session=store) as agent,
        agent.step("anthropic") as step,
    ):
        await step.run(reply())
    return path.read_bytes()


async def assert_refused(path, content, complaint):
    path.write_bytes(content)
    path.chmod(0o644)
    store = JsonlStore.file(path)
    for attempt in (store.load, store.claim, lambda id: store.append(id, notes(0, 1), expected_seq=0)):
        with pytest.raises(SessionError, match=f"^{path}, {complaint}"):
            await attempt("a")
    assert (path.read_bytes(), mode(path)) == (content, 0o644)


async def test_a_file_is_a_header_and_then_each_events_json(written):
    header, *lines = written.splitlines(keepends=True)
    assert header == HEADER
    for line, event in zip(map(json.loads, lines), notes(0, 3), strict=True):
        assert line == to_json(event) | {"crc": line["crc"]}


async def test_files_and_new_folders_are_private(tmp_path):
    store = JsonlStore(tmp_path / "new" / "deeper")
    await store.append("a", notes(0, 1), expected_seq=0)
    assert [mode(each) for each in (store.path.parent, store.path, store.path_of("a"))] == [
        0o700,
        0o700,
        0o600,
    ]
    store.path_of("a").chmod(0o664)
    await store.append("a", notes(1, 2), expected_seq=1)
    assert mode(store.path_of("a")) == 0o600


async def test_the_events_and_each_new_name_are_synced_before_append_returns(tmp_path, monkeypatch):
    synced, fsync = {}, os.fsync

    def noting(descriptor):
        fsync(descriptor)
        synced[os.fstat(descriptor).st_ino] = os.fstat(descriptor).st_size

    monkeypatch.setattr(os, "fsync", noting)
    store = JsonlStore(tmp_path / "new")
    await store.append("a", notes(0, 3), expected_seq=0)
    assert synced == {each.stat().st_ino: each.stat().st_size for each in (tmp_path, *tmp_path.rglob("*"))}


async def test_opening_a_new_session_creates_nothing(tmp_path):
    async with bare_host() as host, host.agent("a", session=JsonlStore(tmp_path / "new")) as agent:
        assert agent.history() == []
    assert not list(tmp_path.iterdir())


async def test_opening_a_crashed_session_changes_nothing(store, path, one_call):
    path.write_bytes(crashed := one_call[:-20])
    path.chmod(0o444)
    before = path.stat()
    async with bare_host() as host, host.agent("a", session=store) as agent:
        assert agent.session.events[-1].type == "tool/dispatch"
    assert (path.read_bytes(), path.stat().st_ctime_ns) == (crashed, before.st_ctime_ns)


async def test_a_file_cut_at_any_byte_keeps_its_whole_lines_and_goes_on(store, path, written, caplog):
    for size in range(len(written)):
        path.write_bytes(written[:size])
        caplog.clear()
        whole = written[: size + 1].count(b"\n")
        kept = max(whole - 1, 0)
        assert await store.load("a") == notes(0, kept)
        torn = b"" if written[size:].startswith(b"\n") else written[:size].rpartition(b"\n")[2]
        report = f"{path}, line {whole + 1}: dropped an unfinished last line of {len(torn)} bytes"
        assert caplog.messages == ([report] if torn else [])
        await store.append("a", notes(kept, 3), expected_seq=kept)
        assert path.read_bytes().rstrip() == written.rstrip()


async def test_the_zeros_that_a_power_cut_leaves_are_a_torn_line(store, path, written):
    path.write_bytes(written[:-1] + bytes(4096))
    await store.append("a", notes(2, 3), expected_seq=2)
    assert path.read_bytes() == written


async def test_a_line_is_torn_wherever_a_token_is_cut(store, path):
    event = SessionEvent("test/noted", 0, 0, [True, False, None, -1.5e-30, 'é😀"\\', {"a": {}}])
    line = dump_event(event).encode()
    for size in range(len(line)):
        path.write_bytes(HEADER + line[:size])
        assert await store.load("a") == []


@pytest.mark.parametrize("slip", [b",}", b' "crc":"0"}', b",crc:0}"])
async def test_a_last_line_with_a_slip_in_it_is_not_dropped_as_torn(path, one_call, slip):
    up_to_marker = b"\n".join(one_call.split(b"\n")[:4])
    await assert_refused(path, up_to_marker.rpartition(b',"crc"')[0] + slip, r"line 4: not valid JSON.*\d$")


@pytest.mark.parametrize("ending", [b"\n", b"\r\n\r\n"])
async def test_a_torn_line_that_an_editor_ended_is_refused_with_the_remedy(path, written, ending):
    await assert_refused(path, written[:-5] + ending, r"line 4: .* at column \d\d\. If a crash .* delete it")
    await assert_refused(path, written[:-5] + ending + b"{}\n", r"line 4: .* at column \d\d$")


async def test_no_damaged_byte_changes_what_a_session_says(store, path, one_call):
    events, harmless = await store.load("a"), 0
    for place in range(len(HEADER), len(one_call)):
        damaged = bytearray(one_call)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        try:
            assert await store.load("a") == events
            harmless += 1
        except SessionError as error:
            assert str(error).startswith(f"{path}, line {one_call.count(b'\n', 0, place) + 1}: ")  # noqa: PT017
    assert harmless <= len("crc") * len(events)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (b'{"type":"test/noted","seq":1', "not valid JSON"),
        (b"\0" * 100, "not valid JSON"),
        (b'{"type":"\xff"}', "not UTF-8 at byte 10"),
        (b"[1]", "not an event"),
        pytest.param(b"[" * 500_000, "not an event", id="deep"),
        (b'{"type":"x","seq":"1","time":0,"data":0}', "not an event: its type"),
        (b'{"type":"x","seq":1,"time":0,"data":NaN}', ".*NaN is not a finite number"),
        (b'{"type":"x","seq":1,"time":0,"data":1e999}', ".*1e999 is not a finite number"),
        (b'{"type":"x","seq":0,"time":0,"data":0}', "expected event 1, not event 0"),
        (b'{"type":"x","seq":2,"time":0,"data":0}', "expected event 1, not event 2"),
        (HEADER.strip(), "not an event"),
    ],
)
async def test_damage_is_refused_with_its_line(path, written, line, complaint):
    lines = written.split(b"\n")
    await assert_refused(path, b"\n".join([*lines[:2], b"", line, *lines[3:]]), f"line 4: {complaint}")


@pytest.mark.parametrize(
    ("kind", "change", "complaint"),
    [
        ("tool/dispatch", lambda event: event.update(type="tool/dispatched"), "is not one of the host's"),
        ("approval/policy", lambda event: event.update(type="approval/revoked"), "is not one of the host's"),
        ("approval/policy", lambda event: event.update(data="never"), 'no valid "policy"'),
        ("tool/dispatch", lambda event: event["data"].update(callSeq=0), "names no unanswered call"),
        ("tool/dispatch", lambda event: event["data"].update(step=9), "names no unanswered call"),
        ("tool/call", lambda event: event["data"].pop("callId"), 'no valid "callId"'),
        ("tool/result", lambda event: event.pop("sourceEventSeqs"), "which call it answers"),
        ("tool/result", lambda event: event["data"]["message"].update(toolCallId="x"), "no unanswered call"),
        ("step/reply", lambda event: event["data"].update(calls=[1]), 'no valid "id"'),
        ("approval/deferred", lambda event: event["data"].update(callId="x"), "no call of its step"),
    ],
)
async def test_an_edit_that_recovery_cannot_follow_is_refused(path, kind, change, complaint):
    records = [json.loads(line) for line in FIXTURE.read_text().splitlines()]
    index = [each.get("type") for each in records].index(kind)
    del records[index]["crc"]
    change(records[index])
    edited = "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in records)
    await assert_refused(path, edited.encode(), f"line {index + 1}: .*{complaint}")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (
            HEADER.replace(b":1", b":2") + b"a later kind of line",
            "format version 2 is newer .* upgrade dsh-host",
        ),
        (HEADER.replace(b":1", b":2").strip(), "format version 2 is newer"),
        (HEADER.replace(b":1", b":true"), "True is not a format version"),
        (HEADER.replace(b',"id":"a"', b""), "the header has no id"),
        (HEADER.decode().encode("utf-16"), "not a dsh-host session.* UTF-8"),
        (b"my notes, with no newline", "not a dsh-host session"),
        (b'{"name": "package"}', "not a dsh-host session"),
        (bytes(100), "not a dsh-host session"),
    ],
)
async def test_another_version_or_kind_of_file_is_refused(path, content, complaint):
    await assert_refused(path, content, f"line 1: {complaint}")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: codecs.BOM_UTF8 + text,
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\n" + text.replace(b"\n", b" \n\t\r\n\n") + b"  ",
        lambda text: codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n").strip(),
        lambda text: "\n".join(
            json.dumps(json.loads(line), sort_keys=True) for line in text.splitlines()
        ).encode(),
    ],
    ids=["bom", "crlf", "blank lines", "notepad", "reformatted"],
)
async def test_a_file_that_an_editor_saved_works_like_a_clean_one(store, path, written, resave, caplog):
    path.write_bytes(resave(written))
    await store.append("a", notes(3, 5), expected_seq=3)
    assert await store.load("a") == notes(0, 5)
    assert path.read_bytes().startswith(resave(written))
    assert not caplog.messages


async def test_every_id_has_a_file_of_its_own_inside_the_folder(tmp_path):
    store = JsonlStore(tmp_path / "log")
    ids = ["main", "Main", ".", "..", "../up", "a/b", "a_b", " ", "\0", "\udc80", "é", "日本" * 500]
    for id in [*ids, store.path_of("Main").stem]:
        await store.append(id, notes(0, 1), expected_seq=0)
        assert json.loads(store.path_of(id).read_text().splitlines()[0])["id"] == id
    assert list(tmp_path.iterdir()) == [store.path]
    assert len({each.name.lower() for each in store.path.iterdir()}) == len(ids) + 1
    assert store.path_of("main").name == "main.jsonl"


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
async def test_only_a_regular_file_is_a_session(store, path, make):
    make(path)
    for attempt in (store.load, store.claim):
        with pytest.raises(SessionError, match=r"Not a regular file|Is a directory"):
            await attempt("a")


@pytest.mark.parametrize(
    "meddle",
    [
        Path.unlink,
        lambda path: path.copy(path.with_name("copy")).replace(path),
        lambda path: path.write_bytes(HEADER),
        lambda path: path.write_bytes(path.read_bytes() + b"more\n"),
    ],
    ids=["removed", "replaced", "emptied", "added to"],
)
async def test_a_writer_stops_if_its_file_is_changed_under_it(store, path, meddle):
    await store.claim("a")
    await store.append("a", notes(0, 1), expected_seq=0)
    meddle(path)
    with pytest.raises(SessionConflict, match="while in use"):
        await store.append("a", notes(1, 2), expected_seq=1)
    await store.release("a")


def test_a_forked_child_does_not_keep_a_released_claim(path):
    script = """if True:
        import os, sys
        from pathlib import Path
        from dsh_host.session.disk import LockedFile
        lock, (wait, wake) = LockedFile(Path(sys.argv[1])), os.pipe()
        if not os.fork():
            os.close(wake), os.read(wait, 1), os._exit(0)
        lock.close()
        LockedFile(lock.path).close()
    """
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == 0


async def test_big_integers_and_lone_surrogates_survive_a_whole_step(store, path):
    turn = reply(big=-(10**400), text="\ud800 \u2028 \0")
    async with bare_host(tools=[make_tool()]) as host:
        async with host.agent("a", session=store) as agent, agent.step("anthropic") as step:
            messages = await step.run(turn)
            await agent.session.append("test/noted", {"over the limit of json": [10**5000, "\udfff", True]})
        async with host.agent("a", session=store) as reopened:
            assert reopened.session.events == agent.session.events
            (logged,) = reopened.history()
    assert logged.turn_messages + logged.result_messages == messages
    assert path.read_bytes().isascii()
