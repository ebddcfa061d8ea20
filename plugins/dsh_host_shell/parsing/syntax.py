"""The simple commands of a line, by tree-sitter.

Its grammar and bash's disagree in places, so text that it skipped or joined is checked, not trusted.
"""

import re
from collections.abc import Iterator, Sequence

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from dsh_host_shell.parsing.words import Word, read_word

_BASH = Language(tree_sitter_bash.language())
_SIMPLE = {"command", "declaration_command", "unset_command", "variable_assignments", "test_command"}
# These only arrange the commands inside them.
_ARRANGING = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command"),
    *("redirected_statement", "if_statement", "elif_clause", "else_clause", "while_statement", "do_group"),
}
_ENDS_IN_A_COMMAND = {"list", "pipeline", "negated_command", "redirected_statement"}
_HARMLESS_REDIRECT = re.compile(rb"[0-9]?(?:[<>]&[ \t]*[0-9-]|(?:>>?|<)[ \t]*/dev/null)|&>>?[ \t]*/dev/null")
_DESCRIPTOR = re.compile(rb"[0-9]+[<>]")
_NOT_A_KEYWORD = re.compile(rb"\(\(|(?:[{}!]|[a-z]++)[^ \t\n;&|)]")
"""Arithmetic, and what only begins like a keyword, as `{}` does."""
_CONTROL = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]")
_BLANKS = re.compile(rb"(?:[ \t]|\\\n)*")
_SPACE = re.compile(rb"(?:[ \t\n]|(?<=[ \t\n])\\\n|\\\n(?=[ \t\n]))*")


class Line:
    def __init__(self, text: str) -> None:
        self._source = text.encode(errors="replace")
        self._root = Parser(_BASH).parse(self._source).root_node
        self._strays: dict[int, list[Node]] = {}
        self.opaque = self._root.has_error or bool(_CONTROL.search(self._source))
        """Whether it may do more than its commands show. It is settled once they have all been read."""

    def commands(self) -> Iterator[list[Word]]:
        """Every one, in substitutions and function bodies too."""
        pending = [self._root]
        while pending:
            node = pending.pop()
            children = node.children
            if node.type in _SIMPLE or self._is_lone_assignment(node):
                yield from self._simple(node)
            elif node.type in _ARRANGING:
                self._check_arrangement(node, children)
            pending += reversed(children)

    def _is_lone_assignment(self, node: Node) -> bool:
        return node.type == "variable_assignment" and bool(node.parent and node.parent.type not in _SIMPLE)

    def _check_arrangement(self, node: Node, children: Sequence[Node]) -> None:
        start, end = (0, len(self._source)) if node.type == "program" else node.byte_range
        edges = [start, *(edge for child in children for edge in child.byte_range), end]
        for at, until in zip(edges[::2], edges[1::2], strict=True):
            self.opaque |= not _SPACE.fullmatch(self._source, at, until)
        for child in children:
            if child.type == "comment":
                self.opaque |= self._source[child.start_byte - 1 : child.start_byte] not in b" \t\n;"
            elif child.type.endswith("_redirect"):
                self._hand_over(self._redirect(child), children[0])
            elif child.is_named:
                self.opaque |= child.type not in {*_SIMPLE, *_ARRANGING, "variable_assignment"}
            else:
                self.opaque |= bool(_NOT_A_KEYWORD.match(self._source, child.start_byte))

    def _redirect(self, node: Node) -> list[Node]:
        """The arguments that tree-sitter takes for part of it, as in `git >/dev/null push`."""
        targets = node.children_by_field_name("destination")
        closes = any(child.type in (">&-", "<&-") for child in node.children)
        strays = targets[0 if closes else 1 :] + node.children_by_field_name("argument")
        end = strays[0].start_byte if strays else node.end_byte
        self.opaque |= not _HARMLESS_REDIRECT.fullmatch(self._source[node.start_byte : end].rstrip(b" \t"))
        self.opaque |= bool(strays)
        return strays

    def _hand_over(self, strays: list[Node], body: Node) -> None:
        while strays and body.type in _ENDS_IN_A_COMMAND:
            body = body.children[0 if body.type == "redirected_statement" else -1]
        self._strays.setdefault(body.id, []).extend(strays)

    def _simple(self, node: Node) -> Iterator[list[Word]]:
        parts = [node] if node.type == "variable_assignment" else list(_parts(node))
        self.opaque |= parts[0].type == "[["
        self.opaque |= bool(_DESCRIPTOR.match(self._source, parts[-1].start_byte))
        spellings: list[bytes] = []
        for before, part in zip([None, *parts], parts, strict=False):
            text = self._source[part.start_byte : part.end_byte]
            gap = self._source[before.end_byte : part.start_byte] if before else b" "
            self.opaque |= not _BLANKS.fullmatch(gap)
            if part.type.endswith("_redirect"):
                self.opaque = True
                spellings += (each.text or b"" for each in self._redirect(part))
            elif text.startswith(b"\n"):  # it joins a line that starts with a backslash to the one before
                self.opaque = True
                yield _words(spellings)
                spellings = [text.lstrip()]
            elif spellings and not gap.replace(b"\\\n", b""):
                spellings[-1] += text
            else:
                spellings.append(text)
        yield _words([*spellings, *(each.text or b"" for each in self._strays.get(node.id, ()))])


def _parts(node: Node) -> Iterator[Node]:
    """The words of a command. tree-sitter nests those of `[ ... ]` as an expression."""
    pending = node.children[::-1]
    while pending:
        part = pending.pop()
        if part.type in ("unary_expression", "binary_expression"):
            pending += reversed(part.children)
        else:
            yield part


def _words(spellings: Sequence[bytes]) -> list[Word]:
    return [read_word(each.decode(errors="replace")) for each in spellings]
