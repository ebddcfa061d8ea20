"""The host on asyncio, uvloop included.

`open_host` takes whichever loop is running, so this is the function in `dsh_host`. Tools and listeners run
on the caller's loop, with its context variables, and trio is never imported.
"""

from dsh_host.host.host import open_host

__all__ = ["open_host"]
