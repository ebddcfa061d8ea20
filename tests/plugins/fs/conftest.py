from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from dsh_host import ToolExecutionFailure, ToolExecutionSuccess, hookimpl, open_host


class Fs:
    """A host with the fs plugin, called as a model would."""

    def __init__(self, host):
        self.host = host

    async def ok(self, name, **arguments):
        result = await self.host.tools.call(name, arguments)
        assert isinstance(result, ToolExecutionSuccess), result.text
        return result

    async def error(self, name, **arguments):
        """The code and the message of a call that must fail."""
        result = await self.host.tools.call(name, arguments)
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
def write(root):
    def write(files):
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return write


@pytest.fixture
def open_fs(root):
    @asynccontextmanager
    async def open_fs(*plugins, hide=None, **settings):
        if hide:

            @hookimpl
            def host_setup(context):
                context.tools.hide_paths(hide)

            plugins = (*plugins, SimpleNamespace(host_setup=host_setup))
        config = {"plugins": {"fs": {"root": str(root), **settings}}}
        async with open_host(config=config, autoload=["fs"], plugins=plugins) as host:
            yield Fs(host)

    return open_fs


@pytest.fixture
async def fs(open_fs):
    async with open_fs() as fs:
        yield fs
