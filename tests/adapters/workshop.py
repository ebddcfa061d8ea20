"""Tools that note when they start and end."""

import asyncio
import functools
import json

import anyio

from dsh_host import tool
from support import unless_it_hangs


def on_asyncio(test):
    @functools.wraps(test)
    def run(**fixtures):
        unless_it_hangs(asyncio.run, test(**fixtures))

    return run


class Workshop:
    MIXED = [(id, "write" if id == "c" else "read", json.dumps({"id": id})) for id in "abcde"]
    """Two safe calls, an exclusive one, and two more safe ones."""

    def __init__(self):
        self.trace = []

        @tool(concurrency_safe=True)
        async def read(id: str) -> str:
            """The first of each pair ends after the second, so they must overlap."""
            self.trace.append(f"+{id}")
            await self.until(*{"a": ["-b"], "d": ["-e"]}.get(id, ()))
            self.trace.append(f"-{id}")
            return id

        @tool
        async def write(id: str) -> str:
            """Take long enough for a call that ignores the barrier to show itself."""
            self.trace.append(f"+{id}")
            await anyio.sleep(0.01)
            self.trace.append(f"-{id}")
            return id

        @tool(concurrency_safe=True)
        async def hang(id: str) -> None:
            """Wait to be interrupted, and be slow to clean up."""
            self.trace.append(f"+{id}")
            try:
                await anyio.sleep_forever()
            finally:
                with anyio.CancelScope(shield=True):
                    await anyio.sleep(0.02)
                self.trace.append(f"-{id}")

        self.tools = [read, write, hang]

    async def until(self, *marks):
        with anyio.fail_after(10):
            await anyio.sleep(0.001)
            while not set(marks) <= set(self.trace):  # noqa: ASYNC110 - another loop's thread may add them
                await anyio.sleep(0.001)

    def assert_kept_barriers(self):
        first, middle, last = self.trace[:4], self.trace[4:6], self.trace[6:]
        assert (sorted(first[:2]), first[2:]) == (["+a", "+b"], ["-b", "-a"])
        assert middle == ["+c", "-c"]
        assert (sorted(last[:2]), last[2:]) == (["+d", "+e"], ["-e", "-d"])
