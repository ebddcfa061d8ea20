"""A script that runs one program and leaves none of its descendants behind.

It reads its orders from standard input. One more byte there means stop, and so does the end of input, which
is how it learns that the host was killed. It starts for every command, so it imports as little as it can.
"""

import _thread
import ctypes
import marshal
import os
import sys

_KILL, _PIPE, _FILE_TOO_LARGE = 9, 13, 25
_SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 36, 38
_LANDLOCK_CREATE, _LANDLOCK_RESTRICT, _SCOPE_ABSTRACT_SOCKETS = 444, 446, 1


def main() -> None:
    arguments, variables, close_abstract_sockets = marshal.load(sys.stdin.buffer)
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans, daemons included, become our children
        if close_abstract_sockets:
            _close_abstract_sockets(libc)
    child = os.posix_spawn(
        arguments[0],
        arguments,
        variables,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
        setpgroup=0,
        setsigdef=(_PIPE, _FILE_TOO_LARGE),  # Python ignores these, and `yes | head` would inherit that
    )
    _thread.start_new_thread(_stop_when_told, (child,))
    while (ended := os.wait())[0] != child:
        pass
    _kill(-child)
    _end_orphans()
    code = os.waitstatus_to_exitcode(ended[1])
    os._exit(code if code >= 0 else 128 - code)


def _close_abstract_sockets(libc: ctypes.CDLL) -> None:
    """They come with the host's network, and lead to its desktop and daemons. Linux 6.12 can shut them."""
    rules = (ctypes.c_uint64 * 3)(0, 0, _SCOPE_ABSTRACT_SOCKETS)
    ruleset = libc.syscall(_LANDLOCK_CREATE, rules, ctypes.c_size_t(ctypes.sizeof(rules)), 0)
    if ruleset >= 0:
        libc.prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        if libc.syscall(_LANDLOCK_RESTRICT, ruleset, 0):
            sys.exit("cannot close the host's abstract sockets")


def _stop_when_told(child: int) -> None:
    sys.stdin.buffer.read(1)
    _kill(child)


def _end_orphans() -> None:
    """Each one that dies hands us its own children."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            killed = [pid for pid in _children() if _kill(pid)]
            if not killed:  # what is left belongs to another user
                return
            for pid in killed:
                os.waitpid(pid, 0)
    except ChildProcessError:
        pass


def _children() -> list[int]:
    children = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                parent = file.read().rpartition(b")")[2].split()[1]
        except OSError, IndexError:
            continue
        if int(parent) == os.getpid():
            children.append(int(pid))
    return children


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, _KILL)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    main()
