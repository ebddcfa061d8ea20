"""One subject for each command that a line runs, and an opaque one if it may run more."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from dsh_host import CommandSubject
from dsh_host_shell.parsing.syntax import Line
from dsh_host_shell.parsing.words import Word
from dsh_host_shell.parsing.wrappers import ASSIGNMENT, Inner, inner_commands

_MAX_READ = 200_000  # characters; each level of nesting reads its text again
_MAX_PIPES = 1000  # on a broken pipeline, tree-sitter's time grows with their square
_PLAIN_PROGRAM = re.compile(r"[\w./~:@\[][\w./~:@+,-]*")
_RESERVED = {
    *("if", "then", "elif", "else", "fi", "for", "while", "until", "do", "done", "case", "esac", "select"),
    "function",
}


def subjects_of(line: str) -> list[CommandSubject]:
    commands: dict[str, None] = {}
    opaque, budget = False, _MAX_READ
    pending: list[Iterator[Inner]] = [iter([line])]
    while pending and budget > 0:
        match next(pending[-1], StopIteration):
            case None:
                opaque = True
            case str(text):
                budget -= len(text)
                pending.append(_commands_in(text))
            case [_, *_] as words:
                text = " ".join(map(str, words))
                budget -= len(text)
                commands[text] = None
                pending.append(_behind(words))
            case type():
                pending.pop()
    subjects = [CommandSubject(text) for text in commands]
    if opaque or pending:
        return [*(each for each in subjects if each.command != line), CommandSubject(line, opaque=True)]
    return subjects


def _commands_in(text: str) -> Iterator[Inner]:
    if text.count("|") > _MAX_PIPES:
        yield None
        return
    line = Line(text)
    yield from line.commands()
    if line.opaque:
        yield None


def _behind(words: Sequence[Word]) -> Iterator[Inner]:
    if not all(word.known for word in words):
        yield None
    command = list(dropwhile(lambda word: ASSIGNMENT.match(word.value), words))
    if not command:
        return
    program = command[0]
    if program.varies or program.value in _RESERVED or not _PLAIN_PROGRAM.fullmatch(program.value):
        yield None
        # So that a deny still sees the `rm` of `"$dir"/rm`, and of `time { rm x; }`.
        name = program.value.rpartition("/")[2]
        if name != program.value and _PLAIN_PROGRAM.fullmatch(name):
            yield [Word(name), *command[1:]]
        elif name in ("{", "!", *_RESERVED):
            yield command[1:]
    else:
        yield from inner_commands(command)
