"""`run --log` and `resume`."""

import json
import os
import re
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from installed_plugins import write_plugin
from provider_servers import PROVIDERS, serve

RUN = ("run", "--log", "s.jsonl")
RESUME = ("resume", "s.jsonl")
READ, MARK, DIE = ("read", {"path": "notes.txt"}), ("mark", {}), ("die", {})
DEPLOY = ("deploy", {"to": "eu"})


@pytest.fixture
def process(spawn, deployer):
    """Runs the command as a real process to its end, and gives its status, its JSON and its stderr."""

    def process(*args, stdin=""):
        started = spawn(*args, stdin=stdin, plugin=deployer)
        status, stdout = started.finish()
        return status, json.loads(stdout or "null"), started.screen

    return process


@pytest.fixture
def here(cli, install, deployer):
    """The same as `process`, but in this one, which is quicker."""
    install("acme", deployer)

    def here(*args, stdin=""):
        result = cli(*args, input=stdin)
        return result.exit_code, json.loads(result.stdout or "null"), result.stderr

    return here


def ran():
    return Path("ran").read_text().split() if Path("ran").exists() else []


def texts(messages):
    return [block["content"] for block in messages[0]["content"]]


def stored():
    return Path("s.jsonl").read_bytes()


def test_a_logged_run_prints_the_same_and_each_run_adds_a_step(here, reply):
    text = reply(READ, MARK, ("raed", {}))
    assert here(*RUN, stdin=text) == here(*RUN, stdin=text) == here("run", stdin=text)
    assert [each["data"]["step"] for each in here("log", "s.jsonl")[1] if each["type"] == "step/reply"] == [
        1,
        2,
    ]
    assert stat.S_IMODE(Path("s.jsonl").stat().st_mode) == 0o600


@pytest.mark.parametrize("config", [(), ("--config", "my host.toml")])
def test_the_printed_command_continues_from_any_folder(process, reply, deployer, tmp_path, config):
    Path("my host.toml").write_text('loop = "asyncio"\n[plugins.fs]')
    text = reply(MARK, DEPLOY, READ).replace("c2", "c2'; touch oops; '")
    status, shown, advice = process(*config, "run", "--log", "my log", stdin=text)
    assert (status, ran()) == (3, ["c1"])
    assert [(each["toolName"], each["arguments"]) for each in shown["pending"]] == [DEPLOY]
    write_plugin(tmp_path / "site", "acme", deployer)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        advice.partition("--reject: ")[2],
        shell=True,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PATH": path},
        capture_output=True,
        check=True,
    )
    marked, deployed, read = texts(json.loads(done.stdout))
    assert (marked, deployed, "two é" in read) == ("marked", "deployed to eu", True)
    assert not list(tmp_path.rglob("oops"))


def test_each_ask_is_answered_in_turn_and_a_grant_is_used_once(here, reply):
    assert here(*RUN, stdin=reply(DEPLOY, DEPLOY, MARK))[0] == 3
    before = stored()
    assert (here(*RESUME)[0], stored()) == (3, before)
    status, shown, _ = here(*RESUME, "--approve", "c1")
    assert (status, shown["pending"][0]["callId"]) == (3, "c2")
    assert here(*RESUME, "--approve", "c1")[0] == 2
    status, messages, _ = here(*RESUME, "--reject", "c2")
    assert (status, ran()) == (0, ["c1", "c3"])
    assert texts(messages) == ["deployed to eu", 'Error: the user rejected tool "deploy"', "marked"]


def test_a_rejection_outlasts_another_deferral(here, reply):
    here(*RUN, stdin=reply(DEPLOY, DEPLOY, DEPLOY, MARK))
    assert here(*RESUME, "--approve", "c1", "--reject", "c4")[0] == 3
    assert here(*RESUME, "--approve", "c2")[0] == 3
    assert "rejected" in texts(here(*RESUME, "--approve", "c3")[1])[3]
    assert ran() == ["c1", "c2", "c3"]


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        ("--approve c9", 'waiting: "c1", "c2"'),
        ("--approve c1 --reject c1", "both"),
        ("--reject c2", 'waits behind call "c1"'),
    ],
)
def test_answers_that_cannot_be_used_change_nothing(here, reply, answers, cause):
    here(*RUN, stdin=reply(DEPLOY, MARK))
    before = stored()
    status, shown, said = here(*RESUME, *answers.split())
    assert (status, shown, ran(), stored()) == (2, None, [], before)
    assert cause in said


def test_a_new_reply_does_not_overtake_a_waiting_step(here, reply):
    here(*RUN, stdin=reply(DEPLOY))
    before = stored()
    status, _, said = here(*RUN, stdin=reply(MARK))
    assert (status, ran(), stored()) == (3, [], before)
    assert "this reply was not run" in said


def test_policy_runs_again(process, reply):
    Path("host.toml").write_text("")
    assert process("--config", "host.toml", *RUN, stdin=reply(DEPLOY))[0] == 3
    Path("host.toml").write_text('[plugins.permissions]\ndeny = ["deploy(to=eu)"]')
    status, messages, _ = process("--config", "host.toml", *RESUME, "--approve", "c1")
    assert (status, ran()) == (0, [])
    assert "denied by policy" in texts(messages)[0]


def test_another_root_is_refused(process, reply, workspace, monkeypatch):
    process(*RUN, stdin=reply(DEPLOY))
    before = stored()
    monkeypatch.chdir(workspace.parent)
    status, _, said = process("resume", str(workspace / "s.jsonl"), "--approve", "c1")
    assert (status, ran(), (workspace / "s.jsonl").read_bytes()) == (2, [], before)
    assert f"fs root {workspace}, and now it is {workspace.parent}" in said


def test_two_processes_that_approve_together_run_the_call_once(process, spawn, deployer, reply):
    process(*RUN, stdin=reply(DEPLOY))
    # Each has loaded the session, and seen the call waiting, before either goes on.
    meeting = """
        load = JsonlStore.load

        async def load_and_wait(store, id):
            events = await load(store, id)
            await wait()
            return events

        JsonlStore.load = load_and_wait
    """
    both = [spawn(*RESUME, "--approve", "c1", plugin=deployer + meeting) for _ in range(2)]
    for each in both:
        each.wait_for("waiting")
    Path("go").touch()
    (won, printed), lost = sorted(each.finish() for each in both)
    assert (won, texts(json.loads(printed)), lost, ran()) == (0, ["deployed to eu"], (2, b""), ["c1"])


def test_a_running_session_can_be_read_but_not_written(process, spawn, deployer, reply):
    running = spawn(*RUN, stdin=reply(MARK, ("wait", {}), MARK), plugin=deployer)
    running.wait_for("waiting")
    before = stored()
    status, events, _ = process("log", "s.jsonl")
    assert (status, events[-1]["type"], events[-1]["data"]["callId"]) == (0, "tool/dispatch", "c2")
    for status, _, said in (process(*RESUME), process(*RUN, stdin=reply(MARK))):
        assert (status, "another writer" in said, stored()) == (2, True, before)
    Path("go").touch()
    assert texts(json.loads(running.finish()[1])) == ["marked", "waited", "marked"]


def test_results_that_were_stored_but_never_printed_are_printed_by_resume(process, spawn, deployer, reply):
    dying = """
        from dsh_host.cli.invocation import Invocation

        Invocation.print_json = lambda *args: os.kill(os.getpid(), signal.SIGKILL)
    """
    process(*RUN, stdin=reply(READ))
    assert spawn(*RUN, stdin=reply(MARK, MARK), plugin=deployer + dying).finish() == (-signal.SIGKILL, b"")
    before = stored()
    status, messages, said = process(*RESUME)
    assert (status, texts(messages), ran(), stored()) == (0, ["marked"] * 2, ["c1", "c2"], before)
    assert "nothing was unfinished" in said


@pytest.mark.parametrize("provider", PROVIDERS.values(), ids=PROVIDERS)
def test_the_provider_accepts_what_was_recovered(process, provider):
    calls = [(f"c{number}", *call) for number, call in enumerate([MARK, DEPLOY, DIE, MARK], 1)]
    response = provider.calling(*calls)
    assert process(*RUN, stdin=json.dumps(response))[0] == 3
    assert process(*RESUME, "--approve", "c2")[0] == -signal.SIGKILL
    status, results, _ = process(*RESUME)
    turn = json.loads(stored().splitlines()[1])["data"]["messages"]
    with serve(provider, response, provider.saying("done")) as server:
        server.ask([provider.user("hi")])
        server.ask([provider.user("hi"), *turn, *results])
    ids, (marked, deployed, unknown, unstarted) = zip(*provider.results_in(results), strict=True)
    assert (status, ids, ran()) == (0, ("c1", "c2", "c3", "c4"), ["c1", "c2", "c3"])
    assert (marked, deployed) == ("marked", "deployed to eu")
    assert "is unknown" in unknown
    assert "had no effect" in unstarted


def test_after_a_crash_the_same_reply_is_refused_and_another_closes_the_step(process, here, reply):
    text = reply(("mark", {"key": "s3cret"}), DIE)
    process(*RUN, stdin=text)
    status, _, said = process(*RUN, stdin=text)
    assert (status, "dsh-host resume" in said, ran()) == (2, True, ["c1", "c2"])
    status, messages, said = here(*RUN, stdin=reply(MARK))
    assert (status, texts(messages), "closed the calls" in said) == (0, ["marked"], True)
    assert b"TOOL_OUTCOME_UNKNOWN" in stored()
    assert b"s3cret" not in stored()


def test_a_torn_last_line_is_reported_and_dropped(here, reply):
    here(*RUN, stdin=reply(MARK))
    Path("s.jsonl").write_bytes(stored()[:-20])
    status, messages, said = here(*RESUME)
    assert (status, "is unknown" in texts(messages)[0], "unfinished last line" in said) == (0, True, True)
    assert here("log", "s.jsonl")[2] == ""


def test_a_full_disk_starts_no_more_calls_and_prints_the_results_that_exist(process, spawn, deployer, reply):
    process(*RUN, stdin=reply(DEPLOY, MARK))
    filling = f"""
        import resource

        def note(context, note=note):
            note(context)
            resource.setrlimit({resource.RLIMIT_FSIZE}, [Path("s.jsonl").stat().st_size] * 2)
    """
    resumed = spawn(*RESUME, "--approve", "c1", plugin=deployer + filling)
    status, stdout = resumed.finish()
    deployed, unstarted = texts(json.loads(stdout))
    assert (status, deployed, "had no effect" in unstarted, ran()) == (1, "deployed to eu", True, ["c1"])
    assert "File too large" in resumed.screen


@pytest.mark.parametrize(
    "fault", ["NaN", "[" * 300 + "]" * 300, '"\\ud800"'], ids=["nan", "deep", "surrogate"]
)
def test_faulty_arguments_still_fail_only_their_call_when_they_come_from_the_log(here, reply, fault):
    text = reply(DEPLOY, ("read", {"path": "notes.txt", "limit": "FAULT"}), MARK).replace('"FAULT"', fault)
    assert here(*RUN, stdin=text)[0] == 3
    blocks = here(*RESUME, "--approve", "c1")[1][0]["content"]
    assert ["is_error" in each for each in blocks] == [False, True, False]


def test_replaced_ids_are_named_when_the_step_is_deferred(here, reply):
    _, shown, said = here(*RUN, stdin=reply(MARK, DEPLOY).replace("c2", "c1"))
    assert f"in order: c1, {shown['pending'][0]['callId']}\n" in said


def test_a_nested_ask_cannot_wait_and_says_how_to_allow_it(here, reply):
    status, messages, _ = here(*RUN, stdin=reply(("relay", {"name": "deploy", "arguments": {"to": "eu"}})))
    assert (status, ran()) == (0, [])
    assert 'allow = ["deploy"]' in texts(messages)[0]


@pytest.mark.parametrize("command", [("run",), ("call", "deploy", '{"to": "eu"}')])
def test_a_plugins_deferral_without_a_log_is_explained(here, install, reply, command):
    install("later", "@hookimpl\nasync def approval_request(): return 'deferred'")
    status, shown, said = here(*command, stdin=reply(MARK, DEPLOY))
    assert (status, ran()) == ((0, ["c1"]) if command == ("run",) else (1, []))
    assert "run --log" in json.dumps(shown), said


def test_on_a_terminal_resume_draws_cards_and_asks_about_later_calls(process, spawn, deployer, reply):
    process(*RUN, stdin=reply(DEPLOY, ("deploy", {"to": "us"})))
    looking = spawn(*RESUME, plugin=deployer, terminal=True)
    assert looking.finish()[0] == 3
    assert "$ deploy eu" in looking.screen
    resumed = spawn(*RESUME, "--approve", "c1", plugin=deployer, terminal=True)
    resumed.wait_for("[N]o")
    resumed.type("n\n")
    assert (resumed.finish()[0], ran()) == (0, ["c1"])
    for text in ("deployed to eu", "rejected by terminal", "2 calls, 1 failed"):
        assert text in resumed.screen


@pytest.mark.parametrize("config", [None, "[plugins.fs]\n"])
def test_the_advice_for_an_ask_with_no_terminal_allows_the_call(here, reply, config):
    Path("host.toml").write_text(config or "")
    options = ("--config", "host.toml") if config else ()
    advice = texts(here(*options, "run", stdin=reply(DEPLOY))[1])[0]
    rule, table, more = re.fullmatch(r".* put (.*) under (\S+) in (.*)", advice).groups()
    Path("host.toml").write_text("\n".join([config or "", *re.findall(r"\[.*\]", more), table, rule]))
    deployed, read = texts(here("--config", "host.toml", "run", stdin=reply(DEPLOY, READ))[1])
    assert (deployed, "two é" in read) == ("deployed to eu", True)


def test_an_allow_rule_is_not_advised_where_it_would_not_help(here, reply):
    Path("host.toml").write_text('[plugins.permissions]\nask = ["deploy"]\nallow = ["deploy"]')
    advice = texts(here("--config", "host.toml", "run", stdin=reply(DEPLOY))[1])[0]
    assert 'plugin "permissions" asks about this call, and no allow rule lifts that' in advice
