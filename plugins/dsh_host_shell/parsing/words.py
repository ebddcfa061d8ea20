"""One word of a command, as bash will pass it on."""

import re
import shlex

import attrs

_PIECE = re.compile(
    r"""(?P<bare>[^ \t\n'"\\$`;&|<>()]+)
      | \\(?P<escaped>.)
      | '(?P<single>[^']*)'
      | \$?"(?P<double>(?:[^"\\$`]|\\.|\$\?)*+)"
      | \$'(?P<ansi>(?:[^'\\]|\\[abfnrtv\\'"]|\\x[2-7][0-9a-fA-F]|\\[01][0-7][1-7])*+)'
      | (?P<status>\$\?)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')
_BRACES = re.compile(r"\{[^{]*?(?:,|\.\.)")
_GLOB = re.compile(r"[*?]|\[.")
_NEEDS_QUOTES = re.compile(r"""[\s'"$`\\]|\A\Z""")


@attrs.frozen
class Word:
    """`value` is the word without its quotes or, if it is not `known` before it runs, as it was written."""

    value: str
    known: bool = True
    varies: bool = False
    """Whether bash fills in names of files or the last exit code."""

    def __str__(self) -> str:
        """Quoted where it could otherwise pass for several words, or for a substitution."""
        return shlex.quote(self.value) if self.known and _NEEDS_QUOTES.search(self.value) else self.value


def read_word(source: str) -> Word:
    value, unquoted, at = "", "", 0
    while at < len(source):
        piece = _PIECE.match(source, at)
        if piece is None:
            return Word(source, known=False)
        value += _unquote(piece)
        unquoted += piece["bare"] or "_"
        at = piece.end()
    is_glob = bool(_GLOB.search(unquoted))
    # `src/*.py` can only become names of files, but `pu*` could become the `push` of `git push`.
    if _BRACES.search(unquoted) or (is_glob and not re.search(r"[./]", value.partition("[")[0])):
        return Word(source, known=False)
    return Word(value, varies=is_glob or "$?" in source)


def _unquote(piece: re.Match[str]) -> str:
    text = piece[piece.lastgroup or 0]
    match piece.lastgroup:
        case "escaped":
            return text.strip("\n")
        case "double":
            return _ESCAPE_IN_QUOTES.sub(r"\1", text)
        case "ansi":
            return text.encode().decode("unicode_escape").encode("latin-1").decode()
    return text
