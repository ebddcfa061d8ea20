"""Messages over a pair of file descriptors, one to a line.

The SDK's transport goes through a thread three times for each call, and cannot be cancelled while it reads.
The descriptors stay blocking, since other processes may share them.
"""

import json
import os
import select
from collections import deque
from contextlib import suppress

import anyio
import anyio.lowlevel
from anyio.abc import ObjectStream
from mcp.shared.message import SessionMessage
from mcp_types import (
    INVALID_REQUEST,
    PARSE_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
    jsonrpc_message_adapter,
)
from pydantic import ValidationError
from pydantic_core import from_json

GRACE_SECONDS = 1
_CHUNK = 1 << 16
_HEAD = 128
_ENCODER = json.JSONEncoder(separators=(",", ":"))


class Pipes(ObjectStream[SessionMessage]):
    def __init__(self, stdin: int, stdout: int, limit: int) -> None:
        self._stdin, self._stdout, self._limit = stdin, stdout, limit
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()
        self._ended = False
        self._backlog = bytearray()
        self._waiting_to_write = anyio.Lock()
        self._unanswered: set[str] = set()

    async def receive(self) -> SessionMessage:
        while self._lines or not self._ended:
            if not self._lines:
                await self._read()
            elif message := await self._parse(self._lines.popleft()):
                self._note(message)
                return SessionMessage(message)
        with anyio.move_on_after(GRACE_SECONDS):  # for a script, which closes its end at once
            while self._unanswered:  # noqa: ASYNC110
                await anyio.sleep(0.01)
        raise anyio.EndOfStream

    async def _read(self) -> None:
        if select.select([self._stdin], [], [], 0)[0]:  # as a file always is, which a loop cannot wait for
            await anyio.lowlevel.checkpoint()
        else:
            await anyio.wait_readable(self._stdin)
        chunk = os.read(self._stdin, _CHUNK)
        self._ended = not chunk
        first, *rest = (chunk or b"\n").split(b"\n")
        if len(self._partial) <= self._limit:
            self._partial += first
        if rest:
            self._lines += [bytes(self._partial), *rest[:-1]]
            self._partial[:] = rest[-1]

    async def _parse(self, line: bytes) -> JSONRPCMessage | None:
        """The line's message. A line that is neither that nor blank gets an error."""
        raw = None
        try:
            if len(line) > self._limit:
                raise ValueError(f"it is over {self._limit} bytes, which max_argument_bytes sets")
            if not (text := line.decode("utf-8-sig").strip()):
                return None
            match raw := json.loads(text):
                case {"id": _, "method": str(method)} if not method.startswith("notifications/"):
                    # With a bad id it would pass for a notification, and get no answer.
                    return JSONRPCRequest.model_validate(raw, by_name=False)
            return jsonrpc_message_adapter.validate_python(raw, by_name=False)
        except ValidationError:
            error = ErrorData(code=INVALID_REQUEST, message="the line is not one JSON-RPC message")
        except (ValueError, RecursionError) as cause:
            error = ErrorData(code=PARSE_ERROR, message=f"the line cannot be read: {cause}")
            with suppress(ValueError):  # its start may still say which request is waiting
                raw = from_json(line[:_HEAD], allow_partial=True)
        id = raw.get("id") if isinstance(raw, dict) and "method" in raw else None
        reply = JSONRPCError(jsonrpc="2.0", id=id if type(id) in (int, str) else None, error=error)
        with suppress(anyio.BrokenResourceError):
            await self.send(SessionMessage(reply))
        return None

    def _note(self, message: JSONRPCMessage) -> None:
        if isinstance(message, JSONRPCRequest) and message.method != "subscriptions/listen":
            self._unanswered.add(str(message.id))
        elif isinstance(message, JSONRPCNotification) and message.method == "notifications/cancelled":
            self._unanswered.discard(str((message.params or {}).get("requestId")))

    async def send(self, item: SessionMessage) -> None:
        """If this is cancelled, the next to send finishes its line."""
        message = item.message
        self._backlog += _ENCODER.encode(message.model_dump(by_alias=True, exclude_unset=True)).encode()
        self._backlog += b"\n"
        try:
            while self._write_what_fits():
                async with self._waiting_to_write:
                    if self._backlog:
                        await anyio.wait_writable(self._stdout)
        except OSError:
            self._backlog.clear()
            raise anyio.BrokenResourceError from None
        finally:
            if isinstance(message, (JSONRPCResponse, JSONRPCError)):
                self._unanswered.discard(str(message.id))

    def _write_what_fits(self) -> int:
        """Gives how much is left."""
        while self._backlog and select.select([], [self._stdout], [], 0)[1]:
            del self._backlog[: os.write(self._stdout, self._backlog[: select.PIPE_BUF])]
        return len(self._backlog)

    async def send_eof(self) -> None:
        """The descriptors are the caller's to close."""

    aclose = send_eof
