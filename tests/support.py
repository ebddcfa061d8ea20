"""Small tools, plugins and event loops for tests."""

import asyncio
import functools
import inspect
import selectors
import threading
from concurrent.futures import Future
from types import ModuleType

import pytest
import trio
import trio.testing

from dsh_host import Text, ToolCall, ToolDefinition, ToolOutput, UserMessage, hookimpl, open_host

HANG_SECONDS = 30

bare_host = functools.partial(open_host, autoload=False)


class _JumpingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        ready = super().select(None if timeout is None else 0)
        if timeout and not ready:
            self.now += timeout
        return ready


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    """An asyncio loop that jumps to its next timer instead of waiting for it."""

    def __init__(self):
        self._clock = _JumpingSelector()
        super().__init__(self._clock)

    def time(self):
        return self._clock.now


LOOPS = {
    "trio": lambda main: trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0)),
    "asyncio": lambda main: asyncio.run(main(), loop_factory=VirtualTimeLoop),
}


def unless_it_hangs(function, *args):
    """Call `function` in a thread that can be left behind, since a stuck batch ignores cancellation."""
    outcome = Future()

    def run():
        try:
            outcome.set_result(function(*args))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result(HANG_SECONDS)


def on_both_loops(test):
    """Run an async test on trio and on asyncio, in virtual time. It must wait through anyio."""

    @functools.wraps(test)
    def run(*, loop, **fixtures):
        unless_it_hangs(LOOPS[loop], functools.partial(test, **fixtures))

    loop = inspect.Parameter("loop", inspect.Parameter.KEYWORD_ONLY)
    run.__signature__ = inspect.Signature([*inspect.signature(test).parameters.values(), loop])
    return pytest.mark.parametrize("loop", LOOPS)(run)


async def _echo(args, context):
    return args


def make_tool(name="t", execute=_echo, **fields):
    """A tool that takes any object and, unless told otherwise, returns it."""
    defaults = {"description": "", "parameters": {"type": "object"}, "output": ToolOutput({})}
    return ToolDefinition(name=name, execute=execute, **defaults | fields)


def plugin(name="policy", /, **hooks):
    """A plugin of these functions or bound methods, by hook name."""
    module = ModuleType(name)
    for hook, function in hooks.items():
        hookimpl(getattr(function, "__func__", function))
        setattr(module, hook, function)
    return module


def act(answer):
    """Return `answer`, or raise it if it is an exception."""
    if isinstance(answer, BaseException):
        raise answer
    return answer


def answering(answer):
    """An async listener or body that always acts out `answer`."""

    async def function(*ignored):
        return act(answer)

    return function


def listener(answer):
    """`answering`, with a signature that pluggy accepts."""

    async def function():
        return act(answer)

    return function


def calls(*names):
    """A call to each name, with the ids c0, c1 and so on. A pair also gives the arguments."""
    pairs = [(each, {}) if isinstance(each, str) else each for each in names]
    return [ToolCall(f"c{index}", *pair) for index, pair in enumerate(pairs)]


def code(result):
    """A failure's code, "error" if it has none, or "ok"."""
    if not result.is_error:
        return "ok"
    return result.error.info.code if result.error.info else "error"


def codes(batch):
    return [code(each.result) for each in batch.results]


def note(text):
    return UserMessage([Text(text)], {"kind": "test"})


def logged(agent, type):
    return [event.data for event in agent.session.events if event.type == type]
