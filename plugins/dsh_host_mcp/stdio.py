"""A server as a child process.

The SDK's own transport keeps the process to itself, so it cannot say how the child ended, nor stop what a
child that exits by itself leaves running.
"""

import json
import os
import signal
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager, suppress
from io import FileIO

import anyio
import psutil
from anyio.abc import ObjectReceiveStream, ObjectSendStream, Process
from mcp.client.stdio import StdioServerParameters, get_default_environment, stdio_client
from mcp.shared.message import SessionMessage
from mcp_types import PARSE_ERROR, ErrorData, JSONRPCError, jsonrpc_message_adapter

from dsh_host_mcp.channel import MAX_MESSAGE_BYTES, Streams
from dsh_host_mcp.faults import Exited, NotDelivered, ServerFault, Tail
from dsh_host_mcp.settings import ServerSettings

POSIX = os.name == "posix"
GRACE_SECONDS = 2
_LAST_WORDS_SECONDS = 0.25
_CHUNK = 1 << 16


def stdio_transport(server: ServerSettings, tail: Tail) -> AbstractAsyncContextManager[Streams]:
    return _on_pipes(server, tail) if POSIX else _through_sdk(server)


@asynccontextmanager
async def _through_sdk(server: ServerSettings) -> AsyncGenerator[Streams]:
    """Windows cannot wait on these pipes, and there the SDK's job object takes the whole tree down."""
    assert server.command is not None
    parameters = StdioServerParameters(
        command=server.command, args=list(server.args or ()), env=dict(server.env), cwd=server.cwd
    )
    with open(os.devnull, "w") as nowhere:  # noqa: ASYNC230
        async with stdio_client(parameters, nowhere) as streams:
            yield streams


@asynccontextmanager
async def _on_pipes(server: ServerSettings, tail: Tail) -> AsyncGenerator[Streams]:
    with ExitStack() as ours:
        with ExitStack() as theirs:
            its_stdin, stdin = _pipe(theirs, ours)
            stdout, its_stdout = _pipe(ours, theirs)
            stderr, its_stderr = _pipe(ours, theirs)
            with anyio.CancelScope(shield=True):
                process = await _spawn(server, its_stdin, its_stdout, its_stderr)
        reader, writer = _Reader(stdout, tail), _Writer(stdin)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(writer.flush_forever)
                tasks.start_soon(_watch, process, stderr, tail, reader)
                yield reader, writer
                tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await _stop(process, stdin, stdout, stderr)


def _pipe(reading: ExitStack, writing: ExitStack) -> tuple[FileIO, FileIO]:
    out, into = os.pipe()
    return reading.enter_context(FileIO(out)), writing.enter_context(FileIO(into, "w"))


async def _spawn(server: ServerSettings, stdin: FileIO, stdout: FileIO, stderr: FileIO) -> Process:
    assert server.command is not None
    try:
        return await anyio.open_process(
            [os.path.expanduser(server.command), *(server.args or ())],  # noqa: ASYNC240
            stdin=stdin.fileno(),
            stdout=stdout.fileno(),
            stderr=stderr.fileno(),
            cwd=server.cwd,
            env=get_default_environment() | dict(server.env),
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        is_line = (
            isinstance(error, FileNotFoundError) and error.filename != server.cwd and " " in server.command
        )
        hint = '; "command" is the program alone, and its arguments go in "args"' if is_line else ""
        raise ServerFault("could not be started", f"{error}{hint}") from None


async def _drain(pipe: FileIO, keep: Callable[[bytes], object] = len) -> None:
    while True:
        await anyio.wait_readable(pipe)
        if not (chunk := pipe.read(_CHUNK)):
            return
        keep(chunk)


async def _watch(process: Process, stderr: FileIO, tail: Tail, reader: _Reader) -> None:
    """Notice the child's end, even if a process that it started holds its pipes open."""
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_drain, stderr, tail.add)
        status = await process.wait()
        tasks.cancel_scope.deadline = anyio.current_time() + _LAST_WORDS_SECONDS
    reader.end(Exited(f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"))


async def _stop(process: Process, stdin: FileIO, stdout: FileIO, stderr: FileIO) -> None:
    """End of input, then TERM, then KILL: for the child's group, and for descendants that have left it."""
    family: list[psutil.Process] = []
    if process.returncode is None:
        with suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True)

    def send(number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
        for member in family:
            with suppress(psutil.Error, ProcessLookupError):
                if os.getpgid(member.pid) != process.pid:
                    member.send_signal(number)

    stdin.close()
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_drain, stdout)
        tasks.start_soon(_drain, stderr)
        with anyio.move_on_after(GRACE_SECONDS):
            await process.wait()
        send(signal.SIGTERM)
        tasks.start_soon(process.wait)
        tasks.cancel_scope.deadline = anyio.current_time() + GRACE_SECONDS
    send(signal.SIGKILL)
    with anyio.move_on_after(GRACE_SECONDS):
        await process.aclose()


class _Reader(ObjectReceiveStream[SessionMessage | Exception]):
    def __init__(self, pipe: FileIO, tail: Tail) -> None:
        os.set_blocking(pipe.fileno(), False)
        self._pipe = pipe
        self._tail = tail
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()
        self._end: ServerFault | None = None
        self._ended = anyio.Event()

    def end(self, fault: ServerFault) -> None:
        self._end = fault
        self._ended.set()
        anyio.notify_closing(self._pipe)

    async def receive(self) -> SessionMessage:
        while True:
            while not self._lines:
                await self._read()
            line = self._lines.popleft()
            if message := _parse(line):
                return message
            self._tail.add(line + b"\n")

    async def _read(self) -> None:
        if self._end is None:
            with suppress(anyio.ClosedResourceError):
                await anyio.wait_readable(self._pipe)
        chunk = self._pipe.read(_CHUNK)
        if not chunk:
            with anyio.move_on_after(GRACE_SECONDS):
                await self._ended.wait()
            self._tail.add(bytes(self._partial))
            raise self._end or ServerFault("closed its output")
        self._partial += chunk
        if b"\n" in chunk:
            *lines, rest = bytes(self._partial).split(b"\n")
            self._lines += lines
            self._partial[:] = rest
        elif len(self._partial) > MAX_MESSAGE_BYTES:
            raise ServerFault(f"sent a message over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")

    async def aclose(self) -> None:
        """The transport closes the pipe."""


def _parse(line: bytes) -> SessionMessage | None:
    """The line's message, if it has one. A banner with no newline of its own may come first."""
    raw: object = None
    try:
        # pydantic's parser would refuse half a surrogate pair, which a JavaScript server can send.
        raw = json.loads(line[line.index(b"{") :].decode(errors="replace"))
        return SessionMessage(jsonrpc_message_adapter.validate_python(raw, by_name=False))
    except ValueError, RecursionError:
        match raw:
            case {"jsonrpc": _, "id": str(answered), **rest} if "method" not in rest:
                error = ErrorData(code=PARSE_ERROR, message="its answer is not valid JSON-RPC")
                return SessionMessage(JSONRPCError(jsonrpc="2.0", id=answered, error=error))
        return None


class _Writer(ObjectSendStream[SessionMessage]):
    """Never waits, so that a cancelled call cannot leave half a line in the pipe."""

    def __init__(self, pipe: FileIO) -> None:
        os.set_blocking(pipe.fileno(), False)
        self._pipe = pipe
        self._backlog = bytearray()
        self._blocked = anyio.Event()

    async def send(self, item: SessionMessage) -> None:
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
        if not self._backlog:
            try:
                line = line[self._pipe.write(line) or 0 :]
            except BrokenPipeError:
                raise NotDelivered("closed its input") from None
        if line:
            self._backlog += line
            self._blocked.set()

    async def flush_forever(self) -> None:
        while True:
            await self._blocked.wait()
            while self._backlog:
                await anyio.wait_writable(self._pipe)
                try:
                    del self._backlog[: self._pipe.write(self._backlog) or 0]
                except BrokenPipeError:
                    self._backlog.clear()
            self._blocked = anyio.Event()

    async def aclose(self) -> None:
        """The transport closes the pipe."""
