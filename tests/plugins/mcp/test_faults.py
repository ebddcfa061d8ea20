"""Servers that die, hang, chatter or will not leave."""

import shlex
import sys

import anyio
import pytest

from dsh_host import Signal
from support import code

DO = "mcp__s__do"


def in_shell(server, template):
    return {
        "command": "sh",
        "args": ["-c", template.format(shlex.join([server["command"], *server["args"]]))],
    }


@pytest.mark.parametrize("script", [{}, {"helper": "holding the pipes"}])
async def test_a_call_lost_with_its_server_is_not_repeated_and_the_next_reconnects(
    loop, script, scripted, connect, journal, reports, until
):
    server = scripted({"name": "do", "annotations": {"readOnlyHint": True}}, **script)
    async with connect(s=server | {"trusted": True}, tables={"retry": {"on": ["*"]}}) as host:
        lost = await host.tools.call(DO, {"exit": "out of memory"})
        assert code(lost) == "TOOL_OUTCOME_UNKNOWN"
        assert 'MCP server "s" exited with status 3, so the outcome of this call is unknown' in lost.text
        assert reports().endswith("it last printed: out of memory")
        assert (await host.tools.call(DO, {"n": 1})).value == {"n": 1}
    assert journal.count("call do") == 2
    await until(lambda: not journal.alive())  # a killed helper closes its pipes just before it is gone


async def test_a_call_with_no_answer_is_cancelled_and_the_next_gets_a_new_process(
    loop, scripted, connect, journal
):
    async with connect(s=scripted() | {"call_timeout_ms": 300}) as host:
        lost = await host.tools.call(DO, {"hold": True})
        assert code(lost) == "TOOL_OUTCOME_UNKNOWN"
        assert "did not answer within 0.3 s" in lost.text
        assert (await host.tools.call(DO, {"n": 1})).value == {"n": 1}
        assert journal.alive() == journal.pids()[1:] != []
    assert (journal.count("call do"), journal.count("cancelled")) == (2, 1)


async def test_progress_keeps_a_call_alive_even_while_another_times_out(scripted, connect, journal, until):
    async with connect(s=scripted() | {"call_timeout_ms": 600}) as host, anyio.create_task_group() as tasks:
        tasks.start_soon(host.tools.call, DO, {"hold": True})
        await until(lambda: journal.count("call do"))
        assert code(await host.tools.call(DO, {"progress": [0.1] * 10})) == "ok"
        await until(lambda: not journal.alive())


async def test_an_abort_leaves_the_connection_as_it_was(loop, scripted, connect, journal, until):
    async with connect(s=scripted()) as host, anyio.create_task_group() as tasks:
        signal = Signal()
        tasks.start_soon(lambda: host.tools.call(DO, {"hold": True}, signal=signal))
        await until(lambda: journal.count("call do"))
        signal.abort()
        await until(lambda: journal.count("cancelled"))
        assert (await host.tools.call(DO, {"release": True})).value == {"release": True}
    assert len(journal.pids()) == 1


async def test_a_cancelled_call_leaves_no_half_line_behind(loop, scripted, connect, journal, until):
    async with connect(s=scripted()) as host, anyio.create_task_group() as tasks:
        tasks.start_soon(host.tools.call, DO, {"progress": [0.5]})
        await until(lambda: journal.count("call do"))
        with anyio.move_on_after(0.1):
            await host.tools.call(DO, {"text": "x" * 1_000_000})
        assert (await host.tools.call(DO, {"n": 1})).value == {"n": 1}
    assert len(journal.pids()) == 1


async def test_calls_that_arrive_together_share_one_reconnection(loop, scripted, connect, journal):
    async with connect(s=scripted()) as host:
        await host.tools.call(DO, {"exit": ""})

        async def call(n):
            assert (await host.tools.call(DO, {"n": n})).value == {"n": n}

        async with anyio.create_task_group() as tasks:
            for n in range(10):
                tasks.start_soon(call, n)
    assert len(journal.pids()) == 2


async def test_a_server_that_does_not_come_back_fails_calls_as_not_run(loop, scripted, connect, tmp_path):
    broken = tmp_path / "broken"
    async with connect(s=in_shell(scripted(), f"test -e {broken} && exit 7; exec {{}}")) as host:
        await host.tools.call(DO, {"exit": ""})
        broken.touch()
        result = await host.tools.call(DO)
        assert code(result) == "MCP_UNAVAILABLE"
        assert "exited with status 7, so the call did not run" in result.text
        broken.unlink()
        assert code(await host.tools.call(DO)) == "ok"


async def test_each_server_that_cannot_start_costs_only_its_own_tools(
    loop, scripted, connect, journal, reports
):
    async with connect(
        missing={"command": "no-such-mcp-server"},
        dying={"command": sys.executable, "args": ["-c", "print('usage: serve'); raise KeyError('token')"]},
        mute=scripted(mute=True) | {"startup_timeout_ms": 300},
        locked=scripted(list_fails=True),
        s=scripted(),
    ) as host:
        assert [each.name for each in host.tools.definitions()] == [DO]
        assert len(journal.alive()) == 1
    for expected in [
        "\"missing\" could not be started ([Errno 2] No such file or directory: 'no-such-mcp-server')",
        '"dying" exited with status 1, so its tools are unavailable',
        "usage: serve",
        "KeyError: 'token'",
        '"mute" was not ready within 0.3 s',
        '"locked" did not list its tools (MCP error -32603: the index is locked)',
    ]:
        assert expected in reports()


async def test_servers_start_at_the_same_time(loop, scripted, connect):
    async with connect(**{name: scripted(wait_for_servers=3) for name in "abc"}) as host:
        assert len(host.tools.definitions()) == 3


async def test_a_server_that_exits_on_anything_but_a_handshake_gets_one(loop, scripted, connect, reports):
    async with connect(s=scripted(strict=True)) as host:
        assert code(await host.tools.call(DO)) == "ok"
    assert reports() == ""


@pytest.mark.parametrize(
    "banner",
    [
        "Server v1 ready\n\n",
        "caf\xe9 \x1b[2J\r\n",
        '{"level": "info"}\n[1]\n{{{\n',
        "Loading...",
        "\xef\xbb\xbf",
    ],
)
async def test_a_banner_does_not_disturb_the_protocol(banner, scripted, connect, caplog):
    async with connect(s=scripted(banner=banner) | {"handshake": True}) as host:
        assert (await host.tools.call(DO, {"n": 1})).value == {"n": 1}
    assert caplog.text == ""


async def test_a_servers_ping_is_answered(scripted, connect):
    async with connect(s=scripted()) as host:
        assert (await host.tools.call(DO, {"ping": True})).value == {"pong": {}}


async def test_stderr_reaches_only_the_report_with_no_escapes_or_secrets(
    scripted, connect, reports, capfd, monkeypatch
):
    monkeypatch.setenv("PIN", "4711")
    server = scripted() | {"env": {"PIN": "${env:PIN}", "KEY": "written-in-place"}}
    async with connect(s=server) as host:
        noise = "line\n" * 100_000 + "\x1b]0;title\x07 4711 written-in-place"
        result = await host.tools.call(DO, {"exit": noise})
    assert reports().endswith("printed: " + "line | " * 7 + r"\x1b]0;title\x07 ${env:PIN} ***")
    assert "line" not in result.text
    assert capfd.readouterr().err == ""


async def test_a_secret_cut_by_the_tail_is_not_shown_in_part(scripted, connect, reports):
    async with connect(s=scripted() | {"env": {"KEY": "secret" * 10}}) as host:
        await host.tools.call(DO, {"exit": "secret" * 10 + "." * 8160 + "\nlast"})
    assert reports().endswith("it last printed: last")


async def test_a_message_past_the_limit_ends_the_connection(scripted, connect, monkeypatch):
    monkeypatch.setattr("dsh_host_mcp.stdio.MAX_MESSAGE_BYTES", 1 << 20)
    async with connect(s=scripted()) as host:
        assert "over the limit of 1 MiB" in (await host.tools.call(DO, {"text": "x" * (2 << 20)})).text
        assert code(await host.tools.call(DO)) == "ok"


@pytest.mark.parametrize(
    "script",
    [{"stubborn": True, "helper": "in the group"}, {"helper": "in the group"}, {"helper": "detached"}],
    ids=str,
)
async def test_no_process_is_left_when_the_host_closes(
    loop, script, scripted, connect, journal, until, monkeypatch
):
    monkeypatch.setattr("dsh_host_mcp.stdio.GRACE_SECONDS", 0.3)
    async with connect(s=in_shell(scripted(**script), "{}; true")):
        assert len(journal.alive()) == 2
    await until(lambda: not journal.alive())


async def test_no_process_is_left_when_start_up_is_cancelled(loop, scripted, connect, journal, until):
    async def start():
        async with connect(s=scripted(mute=True)):
            pytest.fail("the server never answered")

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(start)
        await until(journal.pids)
        tasks.cancel_scope.cancel()
    assert journal.alive() == []
