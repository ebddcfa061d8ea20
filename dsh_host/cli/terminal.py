"""The terminal on which to ask a question, wherever stdin and stdout lead."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO
lazy import termios

import anyio
import attrs

POLL_SECONDS = 0.02


@attrs.frozen
class Terminal:
    screen: TextIO
    _keyboard: int

    def forget_typing(self) -> None:
        """Drop what was typed before the question, which cannot be an answer to it."""
        termios.tcflush(self._keyboard, termios.TCIFLUSH)

    async def read_line(self) -> str | None:
        """None at the end of input. It polls, since macOS cannot wait on /dev/tty with kqueue."""
        line = b""
        while not line.endswith((b"\n", b"\r")):
            await anyio.sleep(POLL_SECONDS)
            with suppress(BlockingIOError):
                if not (typed := os.read(self._keyboard, 1024)):
                    return None
                line += typed
        return line.decode(errors="replace").strip()


def find_terminal() -> str | None:
    """The controlling terminal, unless this is a background job. Without one, stdin if it is a terminal."""
    if os.name != "posix":
        return None
    try:
        with open("/dev/tty", "rb", buffering=0) as device:
            return "/dev/tty" if os.tcgetpgrp(device.fileno()) == os.getpgrp() else None
    except OSError:
        return os.ttyname(0) if os.isatty(0) else None


@contextmanager
def open_terminal(path: str) -> Iterator[Terminal]:
    with (
        open(os.open(path, os.O_WRONLY | os.O_NOCTTY), "w", errors="backslashreplace") as screen,
        open(os.open(path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK), "rb", buffering=0) as keyboard,
    ):
        yield Terminal(screen, keyboard.fileno())
