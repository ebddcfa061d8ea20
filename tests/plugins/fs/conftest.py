import inspect
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

import anyio
import pytest

from dsh_host import ToolExecutionFailure, ToolExecutionSuccess, hookimpl, open_host


@pytest.fixture(autouse=True, params=["trio", "asyncio"])
def backend(request):
    return request.param


def pytest_itemcollected(item):
    """Run each async test here on `backend`, in real time, since the tools wait for threads and processes."""
    test = item.obj

    async def opened(fixtures):
        async with AsyncExitStack() as stack:
            if "fs" in fixtures:
                fixtures["fs"] = await stack.enter_async_context(fixtures["fs"])
            await test(**fixtures)

    if inspect.iscoroutinefunction(test):
        item.obj = lambda **fixtures: anyio.run(opened, fixtures, backend=item.callspec.params["backend"])


class Fs:
    """A host with the fs plugin, called as a model would."""

    def __init__(self, host, agent=None):
        self.host = host
        self.agent = agent
        self.tools = (agent or host).tools

    def as_agent(self, id, **options):
        return Fs(self.host, self.host.agent(id, **options))

    async def ok(self, name, **arguments):
        result = await self.tools.call(name, arguments)
        assert isinstance(result, ToolExecutionSuccess), result.text
        return result

    async def error(self, name, **arguments):
        """The code and the message of a call that must fail."""
        result = await self.tools.call(name, arguments)
        assert isinstance(result, ToolExecutionFailure), result.text
        return result.error.info.code, result.error.message

    async def paths(self, pattern="**", **arguments):
        return (await self.ok("glob", pattern=pattern, **arguments)).value["paths"]

    async def hits(self, pattern, **arguments):
        matches = (await self.ok("grep", pattern=pattern, **arguments)).value["matches"]
        return [(match["path"], match["line"], match["text"]) for match in matches]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def open_fs(root):
    @asynccontextmanager
    async def open_fs(*plugins, hide=None, ask=False, **settings):
        @hookimpl
        def host_setup(context):
            if hide:
                context.tools.hide_paths(hide)
            context.tools.waive_approval(lambda execution: not ask)

        plugins = (*plugins, SimpleNamespace(name="rules", host_setup=host_setup))
        config = {"plugins": {"fs": {"root": str(root), **settings}}}
        async with open_host(config=config, autoload=["fs"], plugins=plugins) as host:
            yield Fs(host)

    return open_fs


@pytest.fixture
def fs(open_fs):
    """Opened for the test, on its loop."""
    return open_fs()
