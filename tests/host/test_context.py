import contextlib
import gc
import weakref

import anyio
import pytest

from dsh_host import ClosedError, Deny, PluginError, hookimpl, open_host, tool


@tool
async def ping() -> str:
    """Answer."""
    return "pong"


class Setup:
    def __init__(self, function, name="demo"):
        self.function, self.name = function, name

    @hookimpl
    def host_setup(self, context):
        self.context = context
        return self.function(context)


class Refuser:
    @hookimpl
    async def tools_pre_execute(self):
        return Deny("no")


class Counter:
    count = 0


def test_tasks_stop_and_then_resources_close_in_reverse(run):
    log = []

    @contextlib.asynccontextmanager
    async def resource():
        async with anyio.create_task_group():
            yield "handle"
            await anyio.lowlevel.checkpoint()
            log.append("resource")

    async def task():
        try:
            await anyio.sleep_forever()
        finally:
            log.append("task")

    async def set_up(context):
        log.append(await context.enter(resource()))
        context.on_close(lambda: log.append("callback"))
        context.start_soon(task)

    async def main():
        with anyio.CancelScope() as scope:
            async with open_host(plugins=[Setup(set_up)], autoload=False):
                scope.cancel()
                await anyio.sleep_forever()

    run(main)
    assert log == ["handle", "task", "callback", "resource"]


@pytest.mark.parametrize("where", ["task", "resource"])
def test_a_crash_in_the_background_closes_the_host_with_that_error(run, where):
    error = LookupError("crashed")

    async def main():
        go = anyio.Event()

        async def crash():
            await go.wait()
            raise error

        async def set_up(context):
            (context if where == "task" else await context.enter(anyio.create_task_group())).start_soon(crash)

        clumsy = Setup(lambda context: context.on_close(lambda: 1 / 0), "clumsy")
        async with open_host(plugins=[Setup(set_up), clumsy], autoload=False):
            go.set()
            await anyio.sleep_forever()

    with pytest.raises(LookupError) as caught:
        run(main)
    assert caught.value is error


@pytest.mark.parametrize("stop", ["cancel", "close"])
def test_an_unfinished_set_up_is_stopped_and_cleaned_up(run, stop):
    log = []

    async def main():
        started = anyio.Event()

        async def clean_up():
            await anyio.lowlevel.checkpoint()
            log.append("clean")

        async def set_up(context):
            context.on_close(clean_up)
            started.set()
            await anyio.sleep_forever()

        async def load():
            with pytest.raises(PluginError, match="cancelled before it had finished"):
                await agent.use(Setup(set_up))

        async with open_host(autoload=False) as host:
            agent = host.agent("a")
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(load)
                await started.wait()
                await agent.aclose() if stop == "close" else tasks.cancel_scope.cancel()
            assert (agent.plugins, log) == ([], ["clean"])

    run(main)


async def test_a_set_up_that_its_own_resource_cuts_short_is_not_taken_for_finished():
    async def set_up(context):
        (await context.enter(anyio.CancelScope())).cancel()
        await anyio.sleep_forever()

    with pytest.raises(PluginError, match="cancelled before it had finished"):
        async with open_host(plugins=[Setup(set_up)], autoload=False):
            pass


@pytest.mark.parametrize("fails", [False, True])
async def test_unloading_leaves_nothing(fails):
    async def set_up(context):
        context.tools.register(extra)
        context.tools.guard(lambda execution: "guarded")
        context.tools.admit(lambda definition, context: False)
        context.tools.redact(str.upper)
        context.prompt("Be brief.")
        context.state(lambda: context).of(agent)
        context.start_soon(anyio.sleep_forever)
        await context.use(Refuser())
        if fails:
            raise ValueError("late")

    @tool
    async def extra() -> None:
        """Do nothing."""

    async with open_host(tools=[ping], autoload=False) as host:
        agent, plugin = host.agent("a"), Setup(set_up)
        with contextlib.suppress(PluginError):
            handle = await host.use(plugin)
            assert (await agent.tools.call("ping")).error.message == "NO"
            await handle.aclose()
            await handle.aclose()
            del handle
        async with agent.step("anthropic") as step:
            assert ([each["name"] for each in step.tools], step.system) == (["ping"], "")
        assert ((await agent.tools.call("ping")).value, host.plugins) == ("pong", [])
        for method in ("prompt", "start_soon", "on_close"):
            with pytest.raises(ClosedError):
                getattr(plugin.context, method)(print)
        plugin = weakref.ref(plugin)
        await anyio.wait_all_tasks_blocked()
        gc.collect()
        assert plugin() is None


async def test_state_is_per_agent_and_lasts_through_the_plugins_own_closing():
    seen = []
    plugin = Setup(lambda context: context.on_close(lambda: seen.append(state.of(None).count)))
    async with open_host(plugins=[plugin], autoload=False) as host:
        state, first, second = plugin.context.state(Counter), host.agent("a"), host.agent("b")
        state.of(first).count, state.of(None).count = 1, 7
        assert (plugin.context.state(Counter).of(first).count, state.of(second).count) == (1, 0)
        held = weakref.ref(state.of(first))
        await first.aclose()
        assert held() is None
    assert seen == [7]


async def test_on_ready_waits_for_every_plugin_that_starts_with_it():
    log = []

    async def first(context):
        context.tools.register(ping)
        await context.use(Setup(lambda inner: inner.on_ready(lambda: log.append("inner ready"))))
        context.on_ready(lambda: log.append("ready"))

    plugins = [Setup(first), Setup(lambda context: log.append("second"), "second")]
    async with open_host(plugins=plugins, autoload=False):
        assert log == ["second", "ready", "inner ready"]


async def test_what_would_never_run_is_refused():
    plugin = Setup(lambda context: None)
    async with open_host(plugins=[plugin], autoload=False):
        context = plugin.context
        for method in (context.on_ready, context.prompt, context.tools.guard):
            with pytest.raises(TypeError, match="plain function"):
                method(anyio.sleep_forever)
        with pytest.raises(ClosedError, match="during host_setup"):
            context.on_ready(print)
        with pytest.raises(ClosedError, match="during host_setup"):
            await context.enter(contextlib.nullcontext())


async def test_a_report_is_logged_once_and_kept_in_the_status(caplog):
    plugin = Setup(lambda context: [context.report("odd rule") for _ in range(2)])
    async with open_host(plugins=[plugin], autoload=False) as host:
        assert host.plugins[0].reports == ["odd rule"]
    assert caplog.messages == ['plugin "demo": odd rule']


async def test_a_failure_to_close_one_plugin_is_raised_after_the_others_have_closed():
    log = []
    tidy = Setup(lambda context: context.on_close(lambda: log.append("closed")))
    clumsy = Setup(lambda context: context.on_close(lambda: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        async with open_host(plugins=[tidy, clumsy], autoload=False):
            pass
    assert log == ["closed"]
