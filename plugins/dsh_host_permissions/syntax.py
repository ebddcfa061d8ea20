"""Reading a rule, and saying what is wrong with one that cannot mean what it seems to."""

import re

_NAME = r"[^\s(),]+"
_RULE = re.compile(rf"({_NAME})(?:\((.*)\))?", re.DOTALL)
_NEAR_RULE = re.compile(rf"({_NAME})[\s(]*(.*?)[\s)]*", re.DOTALL)
_FORMS = 'write "name", "name(pattern)" or "name(argument=pattern)"'

# Each of these would match nothing, and a deny that matches nothing protects nothing.
_FALSE_FRIENDS = {
    r"!\S.*": 'a pattern cannot be negated with "!": narrow the rule, or write \\! for the character',
    r"[^\s=]*\{[^\s{}]*,[^\s{}]*\}\S*": "braces are not expanded: write one rule for each choice",
    r"[^\s=]*\[:[a-z]+:\]\S*": "named classes are not supported: list the characters, as in [0-9]",
    r"""(["'])[^"']*\1""": "leave out the quotes round the pattern",
    r"(?=.*[./*].*,)[^\s,=]+(, [^\s,]+)+": "a pattern is not a list: write one rule for each choice",
}


class RuleError(ValueError):
    """A rule is malformed; the message says what to write."""


def parse(text: str) -> tuple[str, str | None]:
    """The name in a rule, and what is between its brackets."""
    text = text.strip()
    found = _RULE.fullmatch(text)
    if not found or (found[2] is not None and not found[2].strip()):
        raise RuleError(_suggestion(text))
    name, pattern = found[1], found[2] and found[2].strip()
    if name.startswith("!"):
        raise RuleError('a name cannot be negated with "!": list the tools that you mean')
    for shape, advice in _FALSE_FRIENDS.items():
        if pattern and re.fullmatch(shape, pattern):
            raise RuleError(advice)
    if pattern and re.search(rf"\),\s*{_NAME}\(", pattern):
        raise RuleError("give each rule a string of its own")
    return name, pattern


def _suggestion(text: str) -> str:
    near = _NEAR_RULE.fullmatch(text)
    if not near:
        return _FORMS
    name, rest = near.groups()
    if rest.startswith(",") or ")," in rest:
        return "give each rule a string of its own"
    if ")" in rest and "(" not in rest:
        return _FORMS
    return f'did you mean "{name}({rest})"?' if rest else f'did you mean "{name}"?'
