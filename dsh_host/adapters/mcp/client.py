"""An HTTP client's agent: a handshake session's, or that of one identity's stateless requests."""

import logging
import math
from collections.abc import Callable
from contextlib import nullcontext

import anyio
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.datastructures import Headers
from starlette.types import Message, Receive, Scope, Send

from dsh_host import Host
from dsh_host.adapters.mcp.access import Refusal
from dsh_host.adapters.mcp.service import message_limit, open_service
from dsh_host.adapters.mcp.shutdown import on_shutdown
from dsh_host.contract.storage import SessionStore

logger = logging.getLogger("dsh_host")

SESSION_HEADER = "mcp-session-id"
_LISTEN = (b"mcp-method", b"subscriptions/listen")
_LAST_REPLIES_SECONDS = 1


class Client:
    _end_listening: Callable[[], None]

    def __init__(
        self, identity: object, *, stateless: bool, idle_seconds: float, on_closed: Callable[[Client], object]
    ) -> None:
        self.identity = identity
        self.stateless = stateless
        self.session_id: str | None = None
        self.requests = 0
        self.closing = False
        self._posts = 0
        self._idle_seconds = idle_seconds
        self._on_closed = on_closed
        self._life = anyio.CancelScope(deadline=anyio.current_time() + idle_seconds)
        self._manager: StreamableHTTPSessionManager | None = None
        self._opened = anyio.Event()
        self.closed = anyio.Event()

    @property
    def expires(self) -> float:
        return self._life.deadline

    async def live(self, host: Host, store: SessionStore | None) -> None:
        """Hold the agent open until it is closed or has been idle for too long."""
        try:
            async with open_service(host, "stateless" if self.stateless else "session", store) as service:
                manager = StreamableHTTPSessionManager(
                    service.server, session_idle_timeout=None, max_request_body_size=message_limit(host)
                )
                async with manager.run():
                    self._manager, self._end_listening = manager, service.changes.listen.close
                    self._opened.set()
                    with self._life:
                        await anyio.sleep_forever()
                    self.closing = True
                    service.stop()
                    with anyio.move_on_after(_LAST_REPLIES_SECONDS):
                        while self._posts:  # noqa: ASYNC110
                            await anyio.sleep(0.01)
        except Exception:
            logger.exception("the agent of an MCP client failed")
        finally:
            self.closing, self._manager = True, None
            self._on_closed(self)
            self._opened.set()
            self.closed.set()

    def close(self) -> None:
        self.closing = True
        self._life.cancel()

    async def serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        method = scope["method"]

        async def watch(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] < 400:
                if method == "DELETE":
                    self.close()
                elif self.session_id is None:
                    self.session_id = Headers(raw=message["headers"]).get(SESSION_HEADER)
            await send(message)

        self.requests += 1
        self._posts += method != "GET"
        self._life.deadline = math.inf
        try:
            if not self._opened.is_set():
                await self._opened.wait()
            if self._manager is None:
                raise Refusal(503, "the server cannot open an agent: its log says why")
            endless = _LISTEN in scope["headers"]
            async with on_shutdown(self._end_listening) if endless else nullcontext():
                await self._manager.handle_request(scope, receive, send if self.stateless else watch)
        finally:
            self.requests -= 1
            self._posts -= method != "GET"
            if not self.stateless and self.session_id is None:  # the handshake failed
                self.close()
            elif not self.requests:
                self._life.deadline = anyio.current_time() + self._idle_seconds
