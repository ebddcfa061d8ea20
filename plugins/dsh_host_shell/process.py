"""Runs a program under the keeper, and collects what it prints."""

import marshal
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path

import anyio
import attrs
from anyio.abc import Process

from dsh_host import ToolError
from dsh_host_shell.output import Output

# Both are settled now, since a command might later change a virtual environment in the root.
_KEEPER = (
    os.path.realpath(sys.executable),
    *("-I", "-S", "-c"),
    Path(__file__).with_name("keeper.py").read_text(encoding="utf-8"),
)
_LARGEST_PIPE = 1 << 20
_TRICKLE_BYTES, _TRICKLE_SECONDS = 4096, 0.02


@attrs.frozen
class Launch:
    arguments: list[str]
    variables: dict[str, str]
    folder: Path
    descriptors: Sequence[int] = ()
    close_abstract_sockets: bool = False


async def run(launch: Launch, seconds: float, output: Output) -> int | None:
    """The status as a shell gives it, or None if time ran out. However this ends, no process is left."""
    reader, writer = os.pipe()
    os.set_blocking(reader, False)
    with FileIO(reader) as pipe:
        with FileIO(writer, "w"), anyio.CancelScope(shield=True):
            keeper = await _start_keeper(launch, writer)
        try:
            orders = (launch.arguments, launch.variables, launch.close_abstract_sockets)
            await anyio.lowlevel.checkpoint_if_cancelled()
            await _tell(keeper, marshal.dumps(orders))
            with anyio.move_on_after(seconds):
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(_collect, pipe, output)
                    await keeper.wait()
                    tasks.cancel_scope.cancel()
            status = keeper.returncode
        finally:
            with anyio.CancelScope(shield=True):
                await _tell(keeper, b"\0")
                await keeper.aclose()
        if rest := pipe.read(_LARGEST_PIPE):
            output.add(rest)
    return status if status is None or status >= 0 else 128 - status


async def _start_keeper(launch: Launch, writer: int) -> Process:
    try:
        return await anyio.open_process(
            _KEEPER,
            stdout=writer,
            stderr=writer,
            cwd=launch.folder,
            env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
            pass_fds=launch.descriptors,
            start_new_session=True,  # away from the host's terminal, and from its Ctrl-C
        )
    except OSError as error:
        raise ToolError(f"cannot start the command: {error}", "SHELL_UNAVAILABLE") from None


async def _tell(keeper: Process, message: bytes) -> None:
    assert keeper.stdin is not None
    if keeper.returncode is None:
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            await keeper.stdin.send(message)


async def _collect(pipe: FileIO, output: Output) -> None:
    while True:
        await anyio.wait_readable(pipe)
        chunk = pipe.read(_LARGEST_PIPE)
        if chunk == b"":
            return
        if chunk:
            output.add(chunk)
            if len(chunk) < _TRICKLE_BYTES:  # let it gather, or each byte could become an event
                await anyio.sleep(_TRICKLE_SECONDS)
