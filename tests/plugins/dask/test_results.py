"""A remote body gives what it would have given in the host."""

import asyncio
import functools
import os
import sys
import threading
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import anyio
import anyio.lowlevel
import attrs
import pydantic
import pytest
import trio

from dsh_host import (
    Dep,
    Text,
    ToolError,
    ToolOutput,
    ToolRunContext,
    UserMessage,
    define_tool,
    to_json,
    tool,
)
from dsh_host.testing import check_plugin
from support import bare_host, calls, code, codes, logged, make_tool, plugin

LOCK = threading.Lock()


@tool
def pid() -> int:
    """Uses a global that cannot be pickled."""
    with LOCK:
        return os.getpid()


@tool
def touch(path: Path) -> None:
    path.touch()


class Counter:
    def __init__(self, start):
        self.start = start

    @tool
    def after(self, steps: int) -> int:
        with LOCK:
            return self.start + steps


class QuotaError(ToolError):
    def __init__(self, left):
        super().__init__(f"{left} left", "QUOTA")


class Reworded(Exception):
    def __init__(self, status):
        super().__init__(f"status {status}")


class Unpicklable(Exception):
    def __init__(self):
        super().__init__("holds a lock")
        self.lock = threading.Lock()


class Unprintable(Exception):
    def __str__(self):
        raise ValueError


def locked_tool_error():
    error = QuotaError(1)
    error.lock = threading.Lock()
    return error


FAULTS = [
    lambda: ToolError("no such room", "NO_ROOM"),
    lambda: ToolError("no code"),
    lambda: QuotaError(0),
    locked_tool_error,
    lambda: KeyError("x"),
    lambda: FileNotFoundError(2, "No such file", "a.txt"),
    lambda: ValueError("half a pair \ud800"),
    lambda: Reworded(503),
    Unpicklable,
    Unprintable,
    lambda: SystemExit(3),
    lambda: ExceptionGroup("two", [QuotaError(2), Unpicklable()]),
]


@tool
def fail(index: int) -> None:
    raise FAULTS[index]()


@tool
async def fail_later(index: int) -> None:
    await anyio.lowlevel.checkpoint()
    raise FAULTS[index]()


async def test_only_the_named_tools_leave_the_host(connect, loop):
    here = attrs.evolve(pid, name="here")
    async with connect(pid, here, tools=["p?d"]) as host:
        assert (await host.tools.call("pid")).value != os.getpid()
        assert (await host.tools.call("here")).value == os.getpid()


async def test_each_kind_of_body_runs(connect, loop):
    @dataclass
    class Stay:
        arrive: date
        nights: int

    class Guest(pydantic.BaseModel):
        name: str

    @functools.cache
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    @tool
    async def extend(stay: Stay, guest: Guest, by: int = 1) -> Stay:
        await {"trio": trio, "asyncio": asyncio}[loop].sleep(0)
        return Stay(stay.arrive - timedelta(len(guest.name)), stay.nights + by)

    words = define_tool(
        name="words",
        description="",
        parameters={"text": {"type": "string", "required": True}},
        output=ToolOutput({"type": "integer"}, render=lambda args, value: [Text(f"{value} words")]),
        execute=lambda args, context: len(args["text"].split()),
    )
    wrapped = attrs.evolve(pid, name="wrapped", execute=lambda args, context: fibonacci(80))
    batch = calls(
        ("extend", {"stay": {"arrive": "2030-01-05", "nights": 2}, "guest": {"name": "abc"}}),
        ("words", {"text": "one two"}),
        ("after", {"steps": 2}),
        ("t", {"big": 10**30, "list": [None, "\ud800"]}),
        "wrapped",
    )
    async with connect(extend, words, Counter(40).after, make_tool(), wrapped) as host:
        results = [each.result for each in (await host.tools.execute(batch)).results]
    assert [each.text for each in results[:3]] == ['{"arrive":"2030-01-02","nights":3}', "2 words", "42"]
    assert results[3].value == batch[3].arguments
    assert results[4].value == fibonacci(80)


@pytest.mark.parametrize("name", ["fail", "fail_later"])
async def test_errors_arrive_as_they_do_locally(connect, caplog, name):
    async def failures(opened):
        async with opened as host:
            results = [await host.tools.call(name, {"index": index}) for index in range(len(FAULTS))]
        return [(to_json(each), each.error.raised and each.error.raised.__name__) for each in results]

    local = await failures(bare_host(tools=[fail, fail_later]))
    caplog.clear()
    assert await failures(connect(fail, fail_later)) == local
    assert "raise FAULTS[index]()" in caplog.text


async def test_an_exception_keeps_its_class_and_can_be_masked(connect):
    async with connect(fail, host={"mask_errors": True}) as host:
        error = (await host.tools.call("fail", {"index": 4})).error
    assert error.raised is KeyError
    assert error.message.startswith("internal error")


@pytest.mark.parametrize("make", [lambda: "text", set, threading.Lock])
async def test_the_value_is_validated(connect, make):
    wrong = make_tool(execute=lambda args, context: make(), output=ToolOutput({"type": "integer"}))
    async with connect(wrong) as host:
        assert code(await host.tools.call("t")) == "INVALID_TOOL_OUTPUT"


async def test_calls_overlap_on_two_workers_and_commit_in_order(connect, tmp_path, until):
    @tool(concurrency_safe=True)
    async def meet(me: str, other: str) -> int:
        (tmp_path / me).touch()
        await until((tmp_path / other).exists)
        return os.getpid()

    async with connect(meet) as host:
        agent = host.agent("main")
        pair = calls(("meet", {"me": "a", "other": "b"}), ("meet", {"me": "b", "other": "a"}))
        batch = await agent.tools.execute(pair, log=(1, 1))
    assert len({each.result.value for each in batch.results} - {None, os.getpid()}) == 2
    assert [each["message"]["toolCallId"] for each in logged(agent, "tool/result")] == ["c0", "c1"]


async def test_refused_calls_are_never_shipped(connect, operator, tmp_path):
    def shipped():
        return operator.run_on_scheduler(
            lambda dask_scheduler: len({each.key for each in dask_scheduler.transition_log})
        )

    asks = attrs.evolve(touch, name="asks", needs_approval=True)
    denied, allowed = {"path": str(tmp_path / "denied")}, {"path": str(tmp_path / "allowed")}
    before = shipped()
    async with connect(touch, asks) as host:
        host.tools.guard(lambda execution: "no" if execution.arguments == denied else None)
        batch = calls(("touch", denied), ("asks", allowed), ("touch", {"path": 1}), ("touch", allowed))
        assert [each == "ok" for each in codes(await host.tools.execute(batch))] == [False] * 3 + [True]
    assert shipped() == before + 1
    assert [each.name for each in tmp_path.iterdir()] == ["allowed"]


async def test_the_context_reports_defers_and_concludes(connect, loop):
    @tool
    def work(context: ToolRunContext) -> list[str]:
        for done in range(20):
            context.progress("working", done=done, total=20)
        context.defer_context(UserMessage([Text("remember")], {"kind": "test"}))
        context.conclude_turn()
        return [context.call_id, context.root_call_id, context.name]

    heard = []
    watcher = plugin(tools_progress=lambda progress: heard.append((progress.message, progress.done)))
    async with connect(work, plugins=[watcher]) as host:
        batch = await host.tools.execute(calls("work"))
    result = batch.results[0].result
    assert result.value == ["c0", "c0", "work"]
    assert heard == [("working", done) for done in range(20)]
    assert [each.content[0].text for each in result.additional_contexts] == ["remember"]
    assert batch.concluded


async def test_what_only_the_host_has_fails_clearly(connect, tmp_path, monkeypatch):
    class User:
        def __reduce__(self):
            (tmp_path / "pickled").touch()
            return object, ()

    @tool
    def greet(user: Dep[User]) -> None: ...

    @tool
    def nest(context: ToolRunContext) -> None:
        context.call_sync("greet")

    @tool
    def peek() -> str:
        return agent.id

    unknown_there = plugin("only_in_the_host")
    monkeypatch.setitem(sys.modules, unknown_there.__name__, unknown_there)
    imports = make_tool("imports", lambda args, context: unknown_there.__name__)
    locks = make_tool("locks", lambda args, context: LOCK.locked())
    causes = {
        "greet": "it needs the dep User",
        "nest": "context.call_sync exists only in the host",
        "peek": "the host's Agent",
        "imports": "No module named 'only_in_the_host'",
        "locks": "cannot be pickled",
    }
    async with connect(greet, nest, peek, imports, locks) as host, host.agent("a", deps=[User()]) as agent:
        for name, cause in causes.items():
            result = await agent.tools.call(name)
            assert code(result) == "NOT_REMOTE"
            assert cause in result.text
    assert not (tmp_path / "pickled").exists()


def test_it_conforms(address):
    settings = {"tools": ["pid", "fail"], "address": address, "scheduler_timeout_ms": 20_000}
    report = check_plugin("dask", settings=settings, tools=[pid, fail], calls=[("pid", {})])
    assert report.status("callback-is-total") == "passed"
