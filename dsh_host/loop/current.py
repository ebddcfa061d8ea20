"""Which loop is running."""

import sys

from dsh_host.loop.base import Loop
lazy from dsh_host.loop.on_asyncio import AsyncioLoop
lazy from dsh_host.loop.on_trio import TrioLoop


def current_loop() -> Loop:
    """The running loop. The one that is not in use is never imported."""
    if "trio" in sys.modules and sys.modules["trio"].lowlevel.in_trio_task():
        return TrioLoop()
    return AsyncioLoop()
