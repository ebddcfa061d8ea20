"""The host for plain code, on each loop that its thread can run."""

import contextvars
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import anyio.lowlevel
import pytest
import sniffio

import dsh_host
from dsh_host import ApprovalPending, ClosedError, ConfigError, JsonlStore, Signal, sync, tool
from support import HANG_SECONDS, calls, code, codes, listener, logged, make_tool, plugin

USER = contextvars.ContextVar("user", default=None)


def reply(*names):
    blocks = [{"type": "tool_use", "id": each.id, "name": each.name, "input": {}} for each in calls(*names)]
    return {"role": "assistant", "content": blocks}


def host_threads():
    return [each for each in threading.enumerate() if each.name == "dsh-host"]


@pytest.fixture(params=["trio", "asyncio"])
def loop(request):
    return request.param


@pytest.fixture
def open_host(loop):
    yield lambda *tools, **hooks: sync.open_host(
        tools=tools, plugins=[plugin(**hooks)], config={"loop": loop}, autoload=False
    )
    assert host_threads() == []


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as threads:
        yield threads


class Hanging:
    def __init__(self):
        self.started = threading.Event()
        self.tool = make_tool("hang", self._body)

    async def _body(self, args, context):
        self.started.set()
        await anyio.sleep_forever()

    def wait(self):
        assert self.started.wait(HANG_SECONDS)


def test_the_setting_chooses_the_loop(open_host, loop):
    async def which(args, context):
        return sniffio.current_async_library()

    with open_host(make_tool(execute=which)) as host:
        assert host.tools.call("t").value == host.settings.loop == loop


def test_every_public_name_of_the_async_api_is_there_with_the_same_parameters(open_host):
    with open_host() as host, host.agent("main") as agent, agent.step("anthropic") as step:
        for mirror in (host, host.tools, agent, step, host.use(plugin("other"))):
            for name in (name for name in dir(mirror._inner) if not name.startswith("_")):
                theirs, ours = getattr(mirror._inner, name), getattr(mirror, name.replace("aclose", "close"))
                if inspect.ismethod(theirs):
                    assert not inspect.iscoroutinefunction(ours)
                    assert list(inspect.signature(ours).parameters) == list(
                        inspect.signature(theirs).parameters
                    )
    assert inspect.signature(sync.open_host).parameters == inspect.signature(dsh_host.open_host).parameters


def test_a_conversation(open_host):
    with open_host(make_tool(), host_setup=lambda context: context.prompt("Be brief.")) as host:
        with host.agent("main", deps=[7]) as agent, agent.step("anthropic") as step:
            assert ([each["name"] for each in step.tools], step.system) == (["t"], "Be brief.")
            assert step.run(reply("t")) == [reply("t"), *step.result_messages] == step.messages
            assert host.agent("child", parent=agent).require(int) == 7
            agent.session.append("test/noted", {})
        assert [each.type for each in agent.session.events] == ["tool/call", "tool/result", "test/noted"]
        with pytest.raises(ClosedError):
            agent.tools.call("t")


def test_a_plugin_comes_and_goes(open_host):
    with open_host(make_tool()) as host:
        handle = host.use(plugin("strict", tools_pre_execute=listener(dsh_host.Deny("no"))))
        assert host.tools.call("t").is_error
        handle.close()
        assert not host.tools.call("t").is_error


def test_a_deferred_approval_is_resumed_from_the_store_by_another_host(open_host, tmp_path):
    deploy, store = make_tool(needs_approval=True), JsonlStore(tmp_path)
    with (
        open_host(deploy, approval_request=listener("deferred")) as host,
        host.agent("main", session=store) as agent,
        agent.step("anthropic") as step,
        pytest.raises(ApprovalPending),
    ):
        step.run(reply("t"))
    with open_host(deploy) as host, host.agent("main", session=store) as agent:
        assert len(agent.pending) == 1
        turn, results = agent.resume({"c0": "allowed-once"})
        assert (turn, results["content"][0]["content"]) == (reply("t"), "{}")
        assert (agent.pending, len(agent.history())) == ([], 1)


def test_a_stream_yields_each_event_while_the_call_runs(open_host):
    read = threading.Event()

    def body(args, context):
        context.progress("half way")
        return read.wait(HANG_SECONDS)

    seen = []
    with open_host(make_tool(execute=body)) as host, host.agent("main").step("anthropic") as step:
        with step.stream(reply("t")) as events:
            for event in events:
                seen.append(type(event).__name__)
                if isinstance(event, dsh_host.Progress):
                    read.set()
        assert step.batch.results[0].result.value is True
    assert seen == ["CallStarted", "Progress", "CallFinished"]


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_leaving_a_stream_aborts_its_batch_and_the_error_leaves_as_itself(open_host, error):
    hanging = Hanging()

    def leave(step):
        with step.stream(reply("hang", "hang")):
            hanging.wait()
            raise error

    with open_host(hanging.tool) as host, host.agent("main").step("anthropic") as step:
        with pytest.raises(error):
            leave(step)
        assert codes(step.batch) == ["ABORTED", "ABORTED_BEFORE_DISPATCH"]


def test_a_signal_from_another_thread_aborts(open_host, pool):
    hanging, signal = Hanging(), Signal()
    with open_host(hanging.tool) as host:
        result = pool.submit(host.tools.call, "hang", signal=signal)
        hanging.wait()
        signal.abort()
        assert code(result.result(HANG_SECONDS)) == "ABORTED"


def test_many_threads_call_and_change_the_registry_at_once(open_host, pool):
    changed_in, together = set(), threading.Barrier(8)

    def work(name):
        USER.set(name)
        for _ in range(20):
            dispose = host.tools.register(make_tool(name, meet))
            assert host.tools.call(name).value == name
            dispose()
            assert code(host.tools.call(name)) == "UNKNOWN_TOOL"

    def meet(args, context):
        together.wait(HANG_SECONDS)
        return USER.get()

    with open_host(tools_change=lambda: changed_in.add(threading.current_thread().name)) as host:
        list(pool.map(work, "abcdefgh"))
        assert host.tools.definitions() == []
    assert changed_in == {"dsh-host"}


@pytest.mark.parametrize("outer", ["trio", "asyncio"])
def test_it_works_inside_a_running_loop_with_its_context_variables(open_host, outer):
    async def body(args, context):
        await anyio.lowlevel.checkpoint()
        return USER.get()

    async def cell():
        USER.set("guest")
        host = open_host(make_tool(execute=body))
        result = host.tools.call("t")
        host.close()
        return result.value

    assert anyio.run(cell, backend=outer) == "guest"


def test_a_call_from_a_plain_body_is_nested(open_host):
    @tool
    def outer() -> object:
        """Hold the agent's barrier, and call through it."""
        return agent.tools.call("t", {"x": 1}).value

    with open_host(outer, make_tool()) as host, host.agent("main") as agent:
        assert agent.tools.call("outer").value == {"x": 1}
        assert [each["name"] for each in logged(agent, "tool/ptc-dispatch")] == ["t"]


def test_the_loop_thread_can_change_the_registry_but_is_refused_a_wait(open_host):
    async def body(args, context):
        host.tools.register(make_tool("new"))
        return host.tools.call("new")

    with open_host(make_tool(execute=body)) as host:
        assert "cannot wait in the host's own loop thread" in host.tools.call("t").text
        assert code(host.tools.call("new")) == "ok"


def test_closing_waits_for_a_running_call_which_may_still_nest(open_host, pool):
    started, refused = threading.Event(), threading.Event()

    def body(args, context):
        started.set()
        refused.wait(HANG_SECONDS)
        return host.tools.call("t", {"x": 1}).value

    def call_until_refused():
        try:
            while True:
                host.tools.call("t")
        finally:
            refused.set()

    with open_host(make_tool("slow", body), make_tool()) as host:
        slow, latecomer = pool.submit(host.tools.call, "slow"), pool.submit(call_until_refused)
        assert started.wait(HANG_SECONDS)
    assert slow.result(HANG_SECONDS).value == {"x": 1}
    assert isinstance(latecomer.exception(HANG_SECONDS), ClosedError)


def test_a_tool_can_close_its_own_host(open_host):
    with open_host(make_tool(execute=lambda args, context: host.close())) as host:
        assert code(host.tools.call("t")) == "ok"
        with pytest.raises(ClosedError):
            host.tools.call("t")


def test_after_closing_work_is_refused_and_clean_up_is_harmless(open_host):
    with open_host() as host:
        agent, dispose = host.agent("main"), host.tools.register(make_tool())
    dispose()
    agent.close()
    host.close()
    for work in (lambda: host.tools.call("t"), lambda: host.agent("other"), lambda: host.use(plugin())):
        with pytest.raises(ClosedError, match="the host is closed"):
            work()


def test_a_host_that_cannot_start_says_why(open_host):
    with pytest.raises(ConfigError, match="OSError: no disk"):
        open_host(host_setup=listener(OSError("no disk")))


def test_a_failure_to_close_is_raised(open_host):
    host = open_host(host_setup=lambda context: context.on_close(listener(OSError("no disk"))))
    with pytest.raises(OSError, match="no disk"):
        host.close()


def test_a_crash_reaches_the_waiting_thread_later_callers_and_the_owner(open_host):
    hanging, crash = Hanging(), OSError("connection lost")

    async def background():
        await anyio.to_thread.run_sync(hanging.wait)
        raise crash

    host = open_host(hanging.tool, host_setup=lambda context: context.start_soon(background))
    agent = host.agent("main")
    for work in (lambda: agent.tools.execute(calls("hang"), log=(1, 1)), host.tools.definitions, host.close):
        with pytest.raises(OSError, match="connection lost"):
            work()
    assert [each["error"]["code"] for each in logged(agent, "tool/result")] == ["ABORTED"]
