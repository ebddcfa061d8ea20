"""`log`, and what every command makes of a bad session file."""

import copy
import io
import json
import os
import random
import re
from pathlib import Path

import pytest

from dsh_host import SessionError
from dsh_host.cli.draw.replay import draw_replay
from dsh_host.cli.draw.text import open_console
from dsh_host.cli.replay import replay
from dsh_host.session.codec import load_event

LOG = Path("s.jsonl")
COMMANDS = {"log": ["log"], "resume": ["resume"], "run": ["run", "--log"]}
CONFIG = '[plugins.fs]\n[plugins.permissions]\ndeny = ["mark(key=no)"]'


@pytest.fixture
def session(cli, install, deployer, reply):
    """A session with a finished step, and one that waits at its second ask. Gives the records."""
    install("acme", deployer)
    Path("host.toml").write_text(CONFIG)
    nested = ("relay", {"name": "mark", "arguments": {"key": "no"}, "times": 9})
    first = reply(("read", {"path": "notes.txt"}), nested, ("mark", {"key": "\x1b[2J s3cret"}))
    second = reply(("deploy", {"to": "eu"}), ("deploy", {"to": "us"}), ("mark", {}))
    for text in (first, second):
        cli("--config", "host.toml", "run", "--log", str(LOG), input=text)
    assert cli("--config", "host.toml", "resume", str(LOG), "--reject", "c1").exit_code == 3
    records = map(json.loads, LOG.read_text().splitlines())
    # With their checksums, damaged events would never get past the store.
    return [{key: value for key, value in each.items() if key != "crc"} for each in records]


def test_the_cards_come_from_the_log_alone(session, spawn):
    before = LOG.read_bytes()
    settings = {"DSH_HOST_CONFIG": "absent.toml", "TZ": "XXX-2"}
    process = spawn("log", str(LOG), plugin="raise SystemExit('imported')", terminal=True, env=settings)
    assert (process.finish()[0], LOG.read_bytes()) == (0, before)
    screen = process.screen
    in_order = [
        "Read notes.txt",
        "two é",
        "relay",
        "\n  ╭─ • mark",
        "\\u001b[2J ***",
        "$ deploy eu",
        "approval: rejected by dsh-host resume",
        "deploy needs approval",
        "$ deploy us",
        "Not started.",
        "6 calls, 1 failed, 2 with no result.",
    ]
    assert re.search(".*".join(map(re.escape, in_order)), screen, re.DOTALL), screen
    assert screen.count("deny by permissions (rule mark(key=no))") == 9
    assert len(re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\+02:00  \S+  result after [\d.]+ s", screen)) == 13
    assert "\x1b" not in screen


def test_a_crashed_call_is_shown_as_unanswered_and_left_so(spawn, deployer, reply):
    spawn("run", "--log", str(LOG), stdin=reply(("die", {})), plugin=deployer).finish()
    before = LOG.read_bytes()
    process = spawn("log", str(LOG), terminal=True)
    assert (process.finish()[0], LOG.read_bytes()) == (0, before)
    assert "still running, or its process died" in process.screen


def test_json_gives_the_events_even_from_a_file_saved_on_windows(session, cli):
    assert json.loads(cli("log", str(LOG), "--json").stdout) == session[1:]
    LOG.write_text(LOG.read_text() + "\n", "utf-8-sig", newline="\r\n")
    assert json.loads(cli("log", str(LOG)).stdout) == session[1:]


@pytest.mark.parametrize("command", ["log", "resume"])
def test_a_missing_file_is_refused_and_an_empty_one_has_no_events(cli, command):
    result = cli(command, str(LOG))
    assert (result.exit_code, LOG.exists()) == (2, False)
    assert result.stderr == "dsh-host: s.jsonl: cannot open the session: No such file or directory\n"
    LOG.touch()
    assert cli(command, str(LOG)).stdout == "[]\n"


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_a_session_must_be_a_regular_file(cli, reply, command, make):
    make(LOG)
    result = cli(*COMMANDS[command], str(LOG), input=reply())
    assert (result.exit_code, result.stderr) == (2, "dsh-host: s.jsonl: a session must be a regular file\n")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: [b'{"role": "assistant"}'], "line 1"),
        (lambda lines: [bytes(range(256))], "line 1"),
        (lambda lines: [lines[0].replace(b'"version":1', b'"version":2'), *lines[1:]], "line 1"),
        (lambda lines: [*lines[:2], lines[2][:30] + b"\n", *lines[3:]], "line 3"),
        (lambda lines: [*lines[:2], b"\xff" + lines[2], *lines[3:]], "line 3"),
        (lambda lines: [*lines[:2], *lines[3:]], "line 3"),
    ],
    ids=["a reply", "binary", "newer", "cut", "not utf-8", "gap"],
)
def test_a_bad_file_is_one_line_and_is_left_alone(session, cli, reply, damage, cause):
    LOG.write_bytes(before := b"".join(damage(LOG.read_bytes().splitlines(keepends=True))))
    for command in COMMANDS.values():
        result = cli(*command, str(LOG), input=reply(("mark", {})))
        (line,) = result.stderr.splitlines()
        assert (result.exit_code, result.stdout, LOG.read_bytes()) == (2, "", before)
        assert f"s.jsonl, {cause}" in line


def members(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from members(value[key])


def damaged(records, seed, first):
    """The lines of `records`, with one member, from the record `first` on, removed or of another type."""
    chance, records = random.Random(seed), copy.deepcopy(records)
    owner, key = chance.choice([each for record in records[first:] for each in members(record)])
    if chance.random() < 0.3:
        del owner[key]
    else:
        owner[key] = chance.choice([None, 10**30, "x", [], [1], {}, {"x": 1}])
    return [json.dumps(each) + "\n" for each in records]


def test_resume_takes_or_refuses_damage_inside_an_event_and_never_trips_on_it(session, cli):
    last_step = max(index for index, each in enumerate(session) if each.get("type") == "step/reply")
    statuses = set()
    for seed in range(int(os.environ.get("DSH_HOST_DAMAGE_SEEDS", 40))):
        LOG.write_text(before := "".join(damaged(session, seed, last_step)))
        result = cli("--config", "host.toml", "resume", str(LOG), "--approve", "c2")
        statuses.add(result.exit_code)
        assert result.exit_code in (0, 2, 3), (seed, result.stderr)
        if result.exit_code == 2:
            assert (len(result.stderr.splitlines()), LOG.read_text()) == (1, before), (seed, result.stderr)
    assert statuses >= {0, 2}


def test_cards_are_drawn_or_refused_whatever_is_inside_an_event(session):
    outcomes = set()
    for seed in range(int(os.environ.get("DSH_HOST_DAMAGE_SEEDS", 40))):
        try:
            events = [load_event(line) for line in damaged(session, seed, 1)[1:]]
            open_console(io.StringIO()).print(draw_replay(replay(events)))
            outcomes.add("drawn")
        except SessionError:
            outcomes.add("refused")
    assert outcomes == {"drawn", "refused"}
