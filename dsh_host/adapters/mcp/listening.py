"""Running the app on a socket, on the host's own loop."""

import importlib
import logging
import os
import socket
from collections.abc import Awaitable, Callable

from hypercorn.config import Config

from dsh_host.adapters.mcp.app import McpApp
from dsh_host.loop.current import current_loop


async def serve_http(app: McpApp, listener: socket.socket, until: Callable[[], Awaitable[object]]) -> None:
    async def stop() -> None:
        await until()
        await app.aclose()  # the server would wait for its open streams

    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = Config()
    config.bind = [f"fd://{os.dup(listener.fileno())}"]
    config.errorlog = logging.getLogger("hypercorn.error")
    config.include_server_header = False
    server = importlib.import_module(f"hypercorn.{current_loop().name}")
    await server.serve(app, config, shutdown_trigger=stop, mode="asgi")
