"""The glob patterns that a model writes: git's wildcards, with `{a,b}` and a leading `!`."""

import re

from .wildcards import BRACKETS, PatternError, any_of, joined, segments

MAX_ALTERNATIVES = 1000
_BRACE_TOKEN = re.compile(rf"{BRACKETS}|\\.|[{{,}}]", re.DOTALL)


class Glob:
    """Judges paths relative to the folder that is searched."""

    def __init__(self, pattern: str) -> None:
        self._negated = pattern.startswith("!")
        names: list[str] = []
        self._anchored: list[list[str | None]] = []
        for alternative in _expand(pattern.removeprefix("!")):
            if "/" in alternative:
                self._anchored.append(segments(_normalized(alternative)))
            else:
                names.append(joined(segments(alternative)))
        self._any_folder = self._negated or bool(names)
        self._name = any_of(names).fullmatch
        self._path = any_of([joined(parts) for parts in self._anchored]).fullmatch
        self._way = any_of([_way_to(parts) for parts in self._anchored]).fullmatch

    def select(self, folder: str, names: list[str]) -> list[str]:
        """Those of a folder's files that match."""
        chosen = list(filter(self._name, names))
        if self._anchored:
            chosen = list({*chosen, *[name for name in names if self._path(folder + name)]})
        return list(set(names).difference(chosen)) if self._negated else chosen

    def may_match_in(self, folder: str) -> bool:
        return self._any_folder or self._way(folder) is not None


def _normalized(pattern: str) -> str:
    names = pattern.split("/")
    if not names[0] or ".." in names:
        raise PatternError("it must be relative and stay inside the folder searched; name that in `path`")
    return "/".join([name for name in names[:-1] if name not in ("", ".")] + [names[-1] or "**"])


def _way_to(parts: list[str | None]) -> str:
    """An expression for the folders that a match may lie in or under."""
    expression = ".*" if parts[-1] is None else ""
    for part in reversed(parts[:-1]):
        expression = ".*" if part is None else f"(?:{part}/{expression})?"
    return expression


def _expand(pattern: str) -> list[str]:
    done: list[str] = []
    pending = [pattern]
    while pending:
        pattern = pending.pop()
        if choices := _split_braces(pattern):
            pending += choices
        else:
            done.append(pattern)
        if len(done) + len(pending) > MAX_ALTERNATIVES:
            raise PatternError(f"its braces give more than {MAX_ALTERNATIVES} alternatives")
    return done


def _split_braces(pattern: str) -> list[str]:
    """A pattern for each choice of the first `{a,b}` to close. Braces with no comma are plain characters."""
    open_groups: list[list[int]] = []
    for token in _BRACE_TOKEN.finditer(pattern):
        if token[0] == "{":
            open_groups.append([token.start()])
        elif token[0] == "," and open_groups:
            open_groups[-1].append(token.start())
        elif token[0] == "}" and open_groups and len(marks := open_groups.pop()) > 1:
            before, after = pattern[: marks[0]], pattern[token.end() :]
            ends = [*marks[1:], token.start()]
            return [before + pattern[mark + 1 : end] + after for mark, end in zip(marks, ends, strict=True)]
    return []
