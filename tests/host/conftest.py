import asyncio

import pytest
import trio
import trio.testing

from installed_plugins import install

__all__ = ["install"]


@pytest.fixture(params=["trio", "asyncio"])
def run(request):
    """Runs an async function on each loop in turn. A deadlock fails the test instead of hanging it."""
    return _on_trio if request.param == "trio" else _on_asyncio


def _on_trio(main):
    async def bounded():
        with trio.fail_after(3600):
            await main()

    trio.run(bounded, clock=trio.testing.MockClock(autojump_threshold=0))


def _on_asyncio(main):
    asyncio.run(asyncio.wait_for(main(), 20))
