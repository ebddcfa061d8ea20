"""Each limit and fault gives one result that names it, and the next program runs."""

import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import anyio
import psutil
import pytest

from dsh_host import PluginError, Signal, ToolCall, tool
from support import code, logged

NEXT = 'return await tools.add({"a": 1, "b": 2})'
SPIN = "while True: pass"
# `wait` is running by the time the quick call before it has been answered.
WAITING = """\
print("before")
quick = asyncio.create_task(tools.echo({}))
slow = asyncio.create_task(tools.wait({}))
await quick
"""


def workers(processes):
    return [each for each in processes() if "monty" in each.name()]


async def assert_recovers(run, processes):
    assert (await run(NEXT, timeoutMs=30_000)).text == "3"
    with anyio.fail_after(30):
        while any(each.status() == psutil.STATUS_RUNNING for each in workers(processes)):  # noqa: ASYNC110
            await anyio.sleep(0.01)


FAULTS = {
    "exception": ("1 / 0", "(exception): ZeroDivisionError: division by zero\nline 5: 1 / 0"),
    "failed call": ('await tools.read_file({"path": "x"})', "ToolCallError: no such file: x\nline 5: "),
    "recursion": ("def f(): f()\nf()", "(exception): RecursionError"),
    "huge power": ("9**9**9**9", "(max_memory_bytes)"),
    "huge allocation": ("[0] * 10**10", "(max_memory_bytes)"),
    "growing list": ('x = []\nwhile True: x.append("x" * 100_000)', "(max_memory_bytes)"),
    "print flood": ('while True: print("x" * 1000)', "(output-limit): printed and returned more than"),
    "caught flood": ('while True:\n try: print("x" * 1000)\n except BaseException: pass', "(output-limit)"),
    "huge result": ('return "x" * 2_000_000', "(max_output_bytes)"),
    "shared parts": ('x = ["x" * 1000]\nfor _ in range(50): x = [x, x]\nreturn x', "(max_output_bytes)"),
    "set": ("return [{1}]", "(invalid-output): the returned value is not JSON: it holds a set"),
    "nan": ('return float("nan")', "(invalid-output)"),
    "instance": ("class Thing: pass\nreturn Thing()", "it holds a Thing"),
    "many calls": ("await asyncio.gather(*[tools.echo({}) for _ in range(3000)])", "2048 tool calls"),
}


@pytest.mark.parametrize("fault", FAULTS)
async def test_a_fault_under_the_default_limits(dsh_rig, start, office, processes, fault):
    program, cause = FAULTS[fault]
    run = await start(dsh_rig, timeout_ms=600_000 if "flood" in fault else 30_000)
    with anyio.fail_after(30):  # a flood must not have to wait for its time limit
        result = await run(
            WAITING + program if fault != "failed call" else 'print("before")\n\n\n\n' + program
        )
    assert code(result) == "CODE_RUN_FAILED"
    assert cause in result.text
    assert "\nCaptured output:\nbefore" in result.text
    assert len(result.text) < 11_000
    assert office.effects == ([] if fault == "failed call" else ["cleaned up"])
    await assert_recovers(run, processes)


@pytest.mark.parametrize(
    ("program", "place"),
    [("x = = 1", "line 2: x = = 1"), ("x = (\n\n", "line 2: x = ("), ("del tools", "line 2: del tools")],
)
async def test_bad_syntax_fails_with_its_line_before_any_effect(dsh_rig, start, office, program, place):
    run = await start(dsh_rig)
    result = await run(f'await tools.save({{"text": "a"}})\n{program}')
    assert (code(result), office.effects) == ("CODE_RUN_FAILED", [])
    assert result.text.endswith(place)
    assert (await run(NEXT)).text == "3"


async def test_an_indented_body_keeps_its_line_numbers(dsh_rig, start):
    run = await start(dsh_rig)
    assert (await run("  x = 0\n  1 / x\n  x = 2")).text.endswith("line 2: 1 / x")


@pytest.mark.parametrize(
    "program", [SPIN, "9**9**8", "await slow", "await asyncio.sleep(1e6)", "import time\ntime.sleep(1e6)"]
)
async def test_the_time_limit_stops_any_kind_of_wait(dsh_rig, start, office, processes, program):
    run = await start(dsh_rig, type_check=False)
    await run(NEXT)  # starts the worker
    result = await run(WAITING + program, timeoutMs=400)
    assert code(result) == "CODE_RUN_FAILED"
    assert result.text.endswith(
        "(timeout): it was stopped after 400 ms (timeout_ms)\nCaptured output:\nbefore"
    )
    assert office.effects == ["cleaned up"]
    await assert_recovers(run, processes)


@pytest.mark.parametrize(
    ("settings", "program", "cause"),
    [
        ({"timeout_ms": 20}, SPIN, "after 20 ms"),
        ({"max_memory_bytes": 4 << 20}, '"x" * (8 << 20)', "max_memory_bytes"),
        ({"max_output_bytes": 10}, 'print("ééé")\nreturn 1234', "more than 10 bytes"),
        ({"max_sub_calls": 2}, "for _ in range(3): await tools.echo({})", "more than 2 tool calls"),
    ],
)
async def test_each_limit_can_be_set(dsh_rig, start, settings, program, cause):
    run = await start(dsh_rig, **settings)
    assert cause in (await run(program)).text


async def test_a_program_may_use_all_of_a_limit(dsh_rig, start):
    run = await start(dsh_rig, max_output_bytes=10, max_sub_calls=2)
    assert code(await run('for _ in range(2): await tools.echo({})\nprint("ééé")\nreturn 123')) == "ok"


async def test_the_model_cannot_ask_for_more_time_than_the_cap(dsh_rig, start):
    run = await start(dsh_rig, timeout_ms=10, max_timeout_ms=20)
    assert "after 20 ms" in (await run(SPIN, timeoutMs=1e9)).text


@pytest.mark.parametrize("wrong", [{"timeoutMs": 0}, {"description": " "}, {"language": "js"}])
async def test_bad_arguments_start_no_process(dsh_rig, start, processes, wrong):
    run = await start(dsh_rig)
    assert code(await run(NEXT, **wrong)) == "INVALID_ARGS"
    assert processes() == []


@pytest.mark.parametrize("program", [SPIN, "await slow"])
async def test_a_dead_worker(dsh_rig, start, office, processes, program):
    @tool(concurrency_safe=True)
    async def crash() -> None:
        """Kill the workers."""
        for each in workers(processes):
            each.kill()

    run = await start(dsh_rig, crash)
    first = (
        'print("before")\nasyncio.create_task(tools.crash({}))\nslow = asyncio.create_task(tools.wait({}))\n'
    )
    result = await run(f"{first}await asyncio.sleep(0.001)\n{program}")
    assert code(result) == "CODE_RUN_FAILED"
    assert "(worker-exit)" in result.text
    assert result.text.endswith("before")
    assert office.effects == ["cleaned up"]
    await assert_recovers(run, processes)


async def test_a_worker_that_cannot_start(dsh_rig, start, processes, monkeypatch, tmp_path):
    run = await start(dsh_rig)
    monkeypatch.setenv("MONTY_BIN", str(tmp_path / "absent"))
    result = await run(NEXT)
    assert code(result) == "CODE_RUN_FAILED"
    assert "(sandbox-unavailable)" in result.text
    (tmp_path / "absent").symlink_to(Path(sysconfig.get_path("scripts"), "monty"))
    await assert_recovers(run, processes)


async def test_processes_that_died_while_idle_are_replaced(dsh_rig, start, processes):
    run = await start(dsh_rig)
    await run("await tools.echo({})")
    for each in processes():
        each.kill()
        while each.status() != psutil.STATUS_ZOMBIE:  # noqa: ASYNC110
            await anyio.sleep(0.01)
    await assert_recovers(run, processes)


@pytest.mark.parametrize("program", [SPIN, "await slow"])
@pytest.mark.parametrize("by", ["signal", "cancellation"])
async def test_an_abort(dsh_rig, start, office, processes, program, by):
    run = await start(dsh_rig)
    signal, agent = Signal(), dsh_rig.agent
    call = ToolCall("c", "run_code", {"code": WAITING + program})
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lambda: agent.tools.execute([call], signal=signal, log=(1, 1)))
        await office.waiting.wait()
        (signal.abort if by == "signal" else tasks.cancel_scope.cancel)()
    [result] = logged(agent, "tool/result")
    assert result["error"]["code"] == "ABORTED"
    assert result["message"]["content"][0]["text"].endswith("Captured output:\nbefore")
    assert office.effects == ["cleaned up"]
    assert [each.type for each in agent.session.events][-2:] == ["tool/ptc-dispatch", "tool/result"]
    await assert_recovers(run, processes)


async def test_calls_left_at_the_end_are_stopped_and_queued_ones_never_run(dsh_rig, start, office):
    run = await start(dsh_rig)
    late = 'asyncio.create_task(tools.save({"text": "late"}))\nawait asyncio.sleep(0.001)\nreturn 1'
    assert (await run(WAITING + late)).value == {"logs": ["before"], "result": 1}
    assert office.effects == ["cleaned up"]


async def test_workers_start_on_first_use_and_end_with_the_plugin(dsh_rig, processes):
    plugin = await dsh_rig.host.use("ptc", settings={})
    async with dsh_rig.agent.step("anthropic") as step:
        assert step.tools
    assert processes() == []
    await dsh_rig.agent.tools.call("run_code", {"code": "tools"})
    assert workers(processes)
    await plugin.aclose()
    assert processes() == []


def test_a_busy_worker_does_not_outlive_a_host_that_is_killed():
    script = f"""if True:
        from dsh_host import tool
        from dsh_host.sync import open_host

        @tool
        def ready() -> None:
            "Say so."
            print(flush=True)

        with open_host(tools=[ready], config={{"plugins": {{"ptc": {{}}}}}}) as host:
            host.tools.call("run_code", {{"code": "await tools.ready()\\n{SPIN}"}})
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as host:
        try:
            assert host.stdout.readline()
            children = psutil.Process(host.pid).children()
            while not any(each.cpu_percent(0.05) > 10 for each in children):
                pass
        finally:
            host.kill()
    for each in children:
        # Where nothing reaps orphans, a zombie is as dead as it gets.
        with suppress(psutil.NoSuchProcess):
            for _ in range(300):
                if each.status() == psutil.STATUS_ZOMBIE:
                    break
                with suppress(psutil.TimeoutExpired):
                    each.wait(0.1)
            else:
                each.kill()
                pytest.fail(f"{each} was left running")


async def test_without_its_extra_start_up_says_what_to_install(dsh_rig, monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    with pytest.raises(PluginError, match=r'pip install "dsh-host\[ptc\]"'):
        await dsh_rig.host.use("ptc", settings={})


@pytest.mark.parametrize("settings", [{"mode": "code"}, {"timeout_ms": 0}, {"max_memory": 1}])
async def test_a_bad_setting_is_named(dsh_rig, settings):
    with pytest.raises(PluginError, match=next(iter(settings))):
        await dsh_rig.host.use("ptc", settings=settings)
