"""Patterns for names, text and commands, in which `*` is the only wildcard."""

import re

_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*+\+?=")


class Wildcard:
    """`*` stands for any text, line breaks included. Matching never backtracks."""

    def __init__(self, pattern: str) -> None:
        self._pieces = pattern.split("*")

    def matches(self, text: str) -> bool:
        if len(self._pieces) == 1:
            return text == self._pieces[0]
        first, *inner, last = self._pieces
        at, end = len(first), len(text) - len(last)
        if at > end or not (text.startswith(first) and text.endswith(last)):
            return False
        for piece in inner:
            at = text.find(piece, at, end)
            if at < 0:
                return False
            at += len(piece)
        return True


class CommandPattern:
    """A wildcard over one simple command, read narrowly to allow it and widely to stop it."""

    def __init__(self, pattern: str) -> None:
        forms = _forms(pattern)
        # "git diff*" must not allow "git difftool", nor "ls*" a script called "ls.sh".
        ends_in_word = pattern.endswith("*") and pattern[-2:-1].isalnum()
        self._narrow = [*map(Wildcard, _forms(pattern[:-1] + " *") if ends_in_word else forms)]
        if pattern.endswith(":*"):  # how some other hosts spell "with any arguments"
            forms |= _forms(pattern.removesuffix(":*") + " *")
        self._wide = [*map(Wildcard, forms)]
        self._later = [Wildcard(lead + form) for lead in ("* ", "*/") for form in forms]

    def covers(self, command: str) -> bool:
        return any(form.matches(command) for form in self._narrow)

    def catches(self, command: str) -> bool:
        program_at = command.partition(" ")[0].rfind("/") + 1
        if any(form.matches(text) for text in (command, command[program_at:]) for form in self._wide):
            return True
        # An assigned value may hold spaces, so any later word could be the program.
        return bool(_ASSIGNMENT.match(command)) and any(form.matches(command) for form in self._later)


def _forms(pattern: str) -> set[str]:
    """A last ` *` stands for any arguments, or none."""
    return {pattern, pattern.removesuffix(" *")}
