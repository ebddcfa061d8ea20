"""Commands that run other commands."""

import getopt
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

import attrs

from dsh_host_shell.parsing.words import Word

type Inner = Sequence[Word] | str | None
"""A command's words, a command line, or None for something that cannot be known."""

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=", re.ASCII)


@attrs.frozen
class _Wrapper:
    """Its options as `getopt` takes them, and how many operands come before the command."""

    short: str = ""
    long: str = ""
    operands: int = 0


_WRAPPERS = {
    "builtin": _Wrapper(),
    "busybox": _Wrapper(),
    "command": _Wrapper("pvV"),
    "doas": _Wrapper("nu:"),
    "env": _Wrapper("i0vu:C:", "ignore-environment null unset= chdir="),
    "exec": _Wrapper("cla:"),
    "flock": _Wrapper("sxenouw:E:", "shared exclusive nonblock close timeout=", operands=1),
    "ionice": _Wrapper("tc:n:", "class= classdata="),
    "nice": _Wrapper("n:0123456789", "adjustment="),
    "nohup": _Wrapper(),
    "setsid": _Wrapper("cfw", "ctty fork wait"),
    "stdbuf": _Wrapper("i:o:e:", "input= output= error="),
    "sudo": _Wrapper("AbEHknPSu:g:D:", "user= group= chdir= non-interactive preserve-env"),
    "time": _Wrapper("pvqf:", "portability verbose quiet format="),
    "timeout": _Wrapper("vfpk:s:", "foreground preserve-status verbose kill-after= signal=", operands=1),
    "xargs": _Wrapper("0rtxa:d:E:I:L:n:P:s:", "null no-run-if-empty max-args= max-procs= delimiter="),
}
_SHELLS = {"ash", "bash", "dash", "ksh", "sh", "zsh"}
_FIND_ACTIONS = {"-exec", "-execdir", "-ok", "-okdir"}
# These evaluate their arguments, or change what a later name means.
_UNKNOWABLE = {
    *("alias", "bind", "compgen", "coproc", "declare", "enable", "fc", "getopts", "hash", "let", "local"),
    *("mapfile", "read", "readarray", "readonly", "shopt", "typeset", "su", "watch", "parallel"),
}
# Given a variable's name, these run any substitution in its subscript.
_NAMING_OPTION = {"printf": "-v", "test": "-v", "[": "-v", "wait": "-p", "jobs": "-x"}


def inner_commands(words: Sequence[Word]) -> Iterator[Inner]:
    """What a command, given without its leading assignments, goes on to run."""
    name, rest = words[0].value.rpartition("/")[2], words[1:]
    values = [word.value for word in rest]
    if name in _WRAPPERS:
        yield from _wrapped(name, rest)
    elif name in _SHELLS:
        yield from _given_to_shell(rest)
    elif name in ("eval", "trap"):
        yield " ".join(values[values[:1] == ["--"] :][: 1 if name == "trap" else None])
        if any(word.varies for word in rest):
            yield None
    elif name == "find":
        for at, value in enumerate(values):
            if value in _FIND_ACTIONS:
                yield list(takewhile(lambda word: word.value not in (";", "+"), rest[at + 1 :]))
    elif name in _UNKNOWABLE or _evaluates(name, values):
        yield None


def _evaluates(name: str, values: list[str]) -> bool:
    if name in _NAMING_OPTION:
        letter = _NAMING_OPTION[name][1]
        return any(re.match(rf"-[a-z]*{letter}", value) for value in values)
    if name in ("source", "."):
        return any(value.startswith(("/dev/", "/proc/")) for value in values[:1])
    if name == "set":  # -k turns arguments into assignments
        return any(re.match(r"-\w*[kH]|keyword|hist", value) for value in values)
    return name in ("export", "unset") and any(re.search(r"[\[(`]|^PS4", value) for value in values)


def _wrapped(name: str, rest: Sequence[Word]) -> Iterator[Inner]:
    wrapper = _WRAPPERS[name]
    try:
        options, left = getopt.getopt([word.value for word in rest], wrapper.short, wrapper.long.split())
    except getopt.GetoptError:
        yield None
        return
    if name == "command" and any(option != "-p" for option, _ in options):
        return
    start = len(rest) - len(left) + wrapper.operands
    # xargs adds arguments that the line does not show, and a glob would shift the ones that it does.
    if name == "xargs" or any(word.varies for word in rest[:start]):
        yield None
    yield rest[start:]


def _given_to_shell(rest: Sequence[Word]) -> Iterator[Inner]:
    try:
        options, left = getopt.getopt(
            [word.value for word in rest], "ceflnuvxo:", ["login", "norc", "noprofile", "version", "help"]
        )
    except getopt.GetoptError:
        yield None
        return
    if ("-c", "") in options and left:
        yield left[0]
        if any(word.varies for word in rest) or _evaluates("set", [value for _, value in options]):
            yield None
    elif ("--version", "") not in options and (not left or left[0].startswith(("-", "+", "/dev/", "/proc/"))):
        yield None  # its script comes from its input
