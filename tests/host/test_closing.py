import asyncio

import anyio
import pytest

from dsh_host import ClosedError, ToolCall, ToolModelInput, hookimpl, open_host, tool

TARGETS = ["plugin", "agent", "host"]


class Worker:
    """A plugin with a resource, and a tool that uses it once it is released."""

    def __init__(self):
        self.log, self.started, self.release = [], anyio.Event(), anyio.Event()
        self.target = None

    @hookimpl
    def host_setup(self, context):
        @tool(concurrency_safe=True)
        async def work(close: bool = False, wait: bool = True) -> None:
            """Work."""
            self.started.set()
            if wait:
                await self.release.wait()
            if close:
                await self.target.aclose()
                self.release.set()
            self.log.append("worked")

        context.tools.register(work)
        context.on_close(lambda: self.log.append("closed"))

    async def load(self, host, target):
        agent = host.agent("a")
        self.target = {"plugin": await agent.use(self), "agent": agent, "host": host}[target]
        return agent


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("also_from_inside", [False, True])
def test_closing_refuses_new_calls_and_waits_for_running_ones(run, target, also_from_inside):
    async def main():
        async with open_host(autoload=False) as host, anyio.create_task_group() as tasks:
            agent = await (worker := Worker()).load(host, target)
            tasks.start_soon(agent.tools.call, "work", {"close": also_from_inside})
            await worker.started.wait()
            tasks.start_soon(worker.target.aclose)
            for _ in range(10):
                await anyio.lowlevel.checkpoint()
            if target == "plugin":
                assert agent.tools.get("work") is None
            else:
                with pytest.raises(ClosedError):
                    await agent.tools.call("work")
            worker.release.set()
            await worker.target.aclose()
            assert worker.log == ["worked", "closed"]

    run(main)


@pytest.mark.parametrize("target", TARGETS)
def test_closing_from_inside_a_call_spares_the_calls_beside_it(run, target):
    async def main():
        async with open_host(autoload=False) as host:
            agent = await (worker := Worker()).load(host, target)
            calls = [ToolCall("1", "work", {}), ToolCall("2", "work", {"close": True, "wait": False})]
            batch = await agent.tools.execute(calls)
        assert [each.result.is_error for each in batch.results] == [False, False]
        assert worker.log == ["worked", "worked", "closed"]

    run(main)


def test_a_call_that_closes_its_own_sub_agent_waits_for_it(run):
    async def main():
        @tool
        async def delegate() -> list[str]:
            """Delegate."""
            async with host.agent("child", parent=agent) as child:
                await child.use(worker)
                await child.tools.call("work", {"wait": False})
            return worker.log

        async with open_host(tools=[delegate], autoload=False) as host:
            agent, worker = host.agent("a"), Worker()
            assert (await agent.tools.call("delegate")).value == ["worked", "closed"]

    run(main)


async def test_an_executor_keeps_its_resources_until_its_batch_ends():
    class Slow(Worker):
        @hookimpl
        def host_setup(self, context):
            context.tools.set_executor(self)
            context.on_close(lambda: self.log.append("closed"))

        def describe(self, tools):
            return ToolModelInput([])

        async def execute(self, input):
            self.started.set()
            await anyio.wait_all_tasks_blocked()
            self.log.append("executed")
            return await input.pipeline.run(input.calls, 1)

    async with open_host(autoload=False) as host, anyio.create_task_group() as tasks:
        agent = await (slow := Slow()).load(host, "plugin")
        tasks.start_soon(agent.tools.call, "work")
        await slow.started.wait()
        await slow.target.aclose()
    assert slow.log == ["executed", "closed"]


async def test_a_failure_to_close_that_nobody_waits_for_is_logged(caplog):
    class Clumsy(Worker):
        @hookimpl
        def host_setup(self, context):
            super().host_setup(context)
            context.on_close(lambda: 1 / 0)

    async with open_host(autoload=False) as host:
        agent = await Clumsy().load(host, "plugin")
        await agent.tools.call("work", {"close": True, "wait": False})
        await anyio.wait_all_tasks_blocked()
    assert "closing failed: ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("cancels", [1, 5])
def test_native_cancellation_still_closes_everything(cancels):
    async def main():
        worker = Worker()

        async def serve():
            async with open_host(autoload=False) as host, await worker.load(host, "host") as agent:
                await agent.tools.call("work")

        task = asyncio.create_task(serve())
        await worker.started.wait()
        for _ in range(cancels):
            task.cancel()
            await asyncio.sleep(0)
        await asyncio.wait([task])
        assert (task.cancelled(), worker.log, len(asyncio.all_tasks())) == (True, ["closed"], 1)

    asyncio.run(main())


@pytest.mark.parametrize("error", [KeyError("x"), KeyboardInterrupt(), ExceptionGroup("g", [OSError()])])
def test_an_exception_leaves_every_block_as_itself(run, error):
    reply = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "work", "input": {}}]}

    async def fail():
        async with (
            open_host(plugins=[Worker()], autoload=False) as host,
            host.agent("a") as agent,
            agent.step("anthropic") as step,
            step.stream(reply),
        ):
            raise error

    async def main():
        with pytest.raises(type(error)) as caught:
            await fail()
        assert caught.value is error

    run(main)
