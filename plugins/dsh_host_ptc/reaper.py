"""Ends the busy workers if the host is killed.

An idle worker exits when its pipe closes. One in an endless loop never reads that pipe.
"""

import os
import subprocess
import sys
from collections.abc import Iterable

KILL = 9
"""SIGKILL. Windows lacks the name, and ends a process for any number."""

# Each line lists the workers that are busy. The end of input means that the host has gone.
_SCRIPT = f"""
import os, sys
line = b""
for line in sys.stdin.buffer: pass
for pid in line.split():
    try: os.kill(int(pid), {KILL})
    except OSError: pass
"""
_NEEDED_TO_START = ("LD_LIBRARY_PATH", "SYSTEMROOT")


class Reaper:
    """Not thread-safe."""

    def __init__(self) -> None:
        self._process = _start()

    def note_busy(self, pids: Iterable[int]) -> None:
        if self._process.poll() is not None:
            self.close()
            self._process = _start()
        assert self._process.stdin is not None
        self._process.stdin.write(f"{' '.join(map(str, pids))}\n".encode())

    def close(self) -> None:
        with self._process:
            self._process.kill()


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _SCRIPT],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env={name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ},
        start_new_session=True,  # out of the reach of Ctrl-C, and of whatever kills the host's group
    )
