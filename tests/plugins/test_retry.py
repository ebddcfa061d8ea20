from itertools import pairwise

import anyio
import pytest

from dsh_host import ConfigError, Signal, ToolError, ToolHints, ToolOutput, open_host
from support import act, code, make_tool, on_both_loops

READ_ONLY = ToolHints(read_only=True)


class Flaky:
    """A tool that acts out each answer in turn, and then the last for ever."""

    def __init__(self, *answers, hints=READ_ONLY, **fields):
        self.times = []

        async def execute(args, context):
            self.times.append(anyio.current_time())
            answer = answers[min(len(self.times), len(answers)) - 1]
            return await anyio.sleep_forever() if answer == "hang" else act(answer)

        self.tool = make_tool("t", execute, hints=hints, **fields)

    def host(self, mask_errors=False, **settings):
        return open_host(
            tools=[self.tool], config={"mask_errors": mask_errors, "plugins": {"retry": settings}}
        )

    async def call(self, **settings):
        async with self.host(**settings) as host:
            return await host.tools.call("t")


async def test_it_is_off_without_a_table():
    flaky = Flaky(ConnectionError(), "fine")
    async with open_host(tools=[flaky.tool]) as host:
        assert (await host.tools.call("t")).is_error


@on_both_loops
async def test_waits_double_with_jitter_up_to_the_cap_and_the_last_failure_stands():
    flaky = Flaky(*[OSError(f"attempt {number}") for number in range(1, 9)])
    result = await flaky.call(attempts=6, delay_ms=1000, max_delay_ms=4000)
    waits = [later - earlier for earlier, later in pairwise(flaky.times)]
    assert result.text == "Error: OSError: attempt 6"
    assert all(most / 2 <= wait <= most for wait, most in zip(waits, [1, 2, 4, 4, 4], strict=True))
    assert len(set(waits)) == 5


@on_both_loops
async def test_each_attempt_has_its_own_timeout():
    flaky = Flaky("hang", "hang", "fine", timeout_ms=10_000)
    assert (await flaky.call(delay_ms=0)).value == "fine"
    assert [each - flaky.times[0] for each in flaky.times] == pytest.approx([0, 10, 20])


@pytest.mark.parametrize(
    ("hints", "settings", "attempts"),
    [
        (ToolHints(), {}, 1),
        (ToolHints(read_only=False, idempotent=False, destructive=False), {}, 1),
        (ToolHints(idempotent=True), {}, 3),
        (ToolHints(), {"safe": ["t*"]}, 3),
        (READ_ONLY, {"safe": ["*"], "exclude": ["t"]}, 1),
    ],
)
async def test_only_a_tool_that_is_safe_to_repeat_is_retried(hints, settings, attempts, autojump_clock):
    flaky = Flaky(ConnectionResetError(), hints=hints)
    await flaky.call(**settings)
    assert len(flaky.times) == attempts


@pytest.mark.parametrize(
    ("error", "settings", "attempts"),
    [
        (TimeoutError(), {}, 3),
        (RuntimeError("pool exhausted"), {}, 3),
        (ExceptionGroup("", [ConnectionError("reset")]), {}, 3),
        (ToolError("busy", "TRANSIENT"), {}, 3),
        (ToolError("no such file"), {}, 1),
        (ToolError("missing: notes.txt"), {}, 1),
        (ToolError("ConnectionError: quoted", "NOT_FOUND"), {}, 1),
        (KeyError("x"), {}, 1),
        (FileNotFoundError("x"), {}, 1),
        (KeyError("x"), {"not_on": []}, 3),
        (ToolError("busy", "BUSY"), {"on": ["BUSY"]}, 3),
        (ConnectionError(), {"on": ["BUSY"]}, 1),
        (ToolError("no such file"), {"on": ["*"]}, 3),
        (ConnectionError(), {"mask_errors": True}, 3),
        (KeyError("x"), {"mask_errors": True}, 1),
        (ToolError("lost", "TOOL_OUTCOME_UNKNOWN"), {"on": ["*"]}, 1),
        (ToolError("stop", "ABORTED"), {"on": ["*"]}, 1),
        (ToolError("bad", "INVALID_ARGS"), {"on": ["*"]}, 1),
    ],
)
async def test_only_a_failure_that_may_pass_is_retried(error, settings, attempts, autojump_clock):
    flaky = Flaky(error)
    await flaky.call(**settings)
    assert len(flaky.times) == attempts


async def test_invalid_output_is_never_retried(autojump_clock):
    flaky = Flaky("text", output=ToolOutput({"type": "integer"}))
    assert code(await flaky.call(on=["*"])) == "INVALID_TOOL_OUTPUT"
    assert len(flaky.times) == 1


@on_both_loops
async def test_an_abort_ends_the_wait_and_nothing_runs_again():
    flaky, signal = Flaky(ConnectionError()), Signal()

    async def abort():
        await anyio.sleep(0.5)
        signal.abort()

    async with flaky.host(delay_ms=4000) as host, anyio.create_task_group() as tasks:
        tasks.start_soon(abort)
        assert (await host.tools.call("t", signal=signal)).is_error
        assert [anyio.current_time() - each for each in flaky.times] == pytest.approx([0.5])


@on_both_loops
async def test_a_guard_added_during_the_wait_ends_the_attempts():
    flaky = Flaky(ConnectionError())

    async def freeze(host):
        await anyio.sleep(0.1)
        host.tools.guard(lambda execution: "frozen")

    async with flaky.host(delay_ms=1000, attempts=9, on=["*"]) as host, anyio.create_task_group() as tasks:
        tasks.start_soon(freeze, host)
        assert "frozen" in (await host.tools.call("t")).text
        [started] = flaky.times
        assert anyio.current_time() - started <= 1


@pytest.mark.parametrize(
    ("settings", "cause"), [({"attempts": 0}, "attempts"), ({"on": ["ABORTED"]}, "never retried")]
)
async def test_unusable_settings_stop_start_up(settings, cause):
    with pytest.raises(ConfigError, match=cause):
        await Flaky("fine").call(**settings)


@pytest.mark.parametrize(
    "limits", [{"budgets": [{"calls": 2}]}, {"rates": [{"calls": 2, "window_ms": 60_000, "max_wait_ms": 0}]}]
)
async def test_an_attempt_that_limits_refuses_leaves_the_last_failure(limits):
    flaky = Flaky(OSError("first"), OSError("second"), "fine")
    config = {"plugins": {"retry": {"delay_ms": 0}, "limits": limits}}
    async with open_host(tools=[flaky.tool], config=config) as host:
        assert (await host.tools.call("t")).text == "Error: OSError: second"
        assert (await host.tools.call("t")).error.info.name == "CallLimitError"


async def test_a_name_that_fits_no_tool_is_reported(caplog):
    async with Flaky("fine").host(safe=["t*"], exclude=["tt"]):
        (message,) = caplog.messages
    assert '"tt" in plugins.retry.exclude names no known tool' in message
