"""Serving one client on the standard streams."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from dsh_host import Host
from dsh_host.adapters.mcp.pipes import Pipes
from dsh_host.adapters.mcp.service import message_limit, open_service, require_async_host
from dsh_host.contract.storage import SessionStore


async def serve_stdio(
    host: Host, *, session: SessionStore | None = None, stdin: int | None = None, stdout: int | None = None
) -> None:
    """Serve one client, as an agent of its own, until its input ends.

    `stdin` and `stdout` are file descriptors. By default they are the process's own, which tools and their
    children then cannot reach: they read nothing, and what they print goes to stderr.
    """
    require_async_host(host)
    with ExitStack() as stack:
        if stdin is None:
            stdin = stack.enter_context(reserved_stdin())
        if stdout is None:
            stdout = stack.enter_context(_diverted(1, 2))
            stack.callback(sys.stdout.flush)
        pipes = Pipes(stdin, stdout, message_limit(host))
        async with open_service(host, "stdio", session) as service:
            await service.server.run(pipes, pipes, service.server.create_initialization_options())


@contextmanager
def reserved_stdin() -> Iterator[int]:
    with open(os.devnull, "rb") as nothing, _diverted(0, nothing.fileno()) as stdin:
        yield stdin


@contextmanager
def _diverted(standard: int, to: int) -> Iterator[int]:
    private = os.dup(standard)
    os.dup2(to, standard)
    try:
        yield private
    finally:
        os.dup2(private, standard)
        os.close(private)
