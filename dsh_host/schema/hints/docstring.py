"""Descriptions from a docstring in the Google, Sphinx or NumPy style."""

import inspect
import re

_MEMBERS = r"(?:(?:keyword|other)[ ])?(?:args|arguments|params|parameters)|attributes"
_LEFT_OUT = r"returns?|yields?|raises"
_TITLE = rf"(?:(?P<members>{_MEMBERS})|{_LEFT_OUT})"
_INDENTED = r"(?:\n+[ ].*)*"
_UNDERLINE = r"[ ]*\n-{3,}[ ]*$"
_FLAGS = re.MULTILINE | re.IGNORECASE

# A title on the docstring's first line leaves its entries with no indent.
_GOOGLE = re.compile(rf"^{_TITLE}:[ ]*$(?P<body>(?:\n+[ ].*)+|(?:\n.+)*)", _FLAGS)
_NUMPY = re.compile(rf"^{_TITLE}{_UNDERLINE}(?P<body>(?:\n(?!.+{_UNDERLINE}).*)*)", _FLAGS)
_SPHINX = re.compile(
    r"^:(?:(?:param|parameter|arg|argument|key|keyword|ivar|var)[ ](?:[^:\n]*[ ])?(?P<name>\w+)"
    rf"|(?:type|vartype|rtype|returns?|raises?|yields?)\b[^:\n]*):(?P<text>.*{_INDENTED})",
    re.MULTILINE,
)
_GOOGLE_ENTRY = re.compile(rf"^(?:- )?(\w+)[ ]*(?:\(.*?\))?[ ]*:(.*{_INDENTED})", re.MULTILINE)
_NUMPY_ENTRY = re.compile(rf"^(\w+(?:,[ ]*\w+)*)[ ]*(?::.*)?$({_INDENTED})", re.MULTILINE)
_BLANK_LINES = re.compile(r"\n{3,}")


def parse_docstring(docstring: str | None) -> tuple[str, dict[str, str]]:
    """The text, less its sections on parameters, results and exceptions; and each parameter's text."""
    text = docstring or ""
    members: dict[str, str] = {}
    if "\n" not in text and not text.startswith(":"):
        return text.strip(), members

    def note(names: str, description: str) -> None:
        for name in names.split(","):
            members[name.strip()] = " ".join(description.split())

    def section(match: re.Match[str]) -> str:
        if match["members"]:
            entry = _GOOGLE_ENTRY if match.re is _GOOGLE else _NUMPY_ENTRY
            for names, description in entry.findall(inspect.cleandoc(match["body"])):
                note(names, description)
        return ""

    def field(match: re.Match[str]) -> str:
        if match["name"]:
            note(match["name"], match["text"])
        return ""

    text = inspect.cleandoc(text.replace("\r\n", "\n"))
    if "---" in text:
        text = _NUMPY.sub(section, text)
    text = _SPHINX.sub(field, _GOOGLE.sub(section, text))
    return _BLANK_LINES.sub("\n\n", text).strip(), members
