"""What to add to those of the interpreter's errors that would mislead a model."""

import re
from collections import Counter, defaultdict, deque

TOOLS_IS_DEFINED = " (`tools` is already defined: use it with no import)"

_BUILT_IN = {
    kind.__name__: kind
    for kind in (str, bytes, list, tuple, dict, set, frozenset, Counter, defaultdict, deque, re.Pattern)
}
_NO_ATTRIBUTE = re.compile(r"AttributeError: '(?:\w+\.)?(\w+)' object has no attribute '(\w+)'")


def advice(summary: str) -> str:
    """Words to put after an uncaught exception's type and message, if it needs any."""
    if summary.startswith("MemoryError"):
        return " (max_memory_bytes)"
    if summary.startswith("PermissionError: Permission denied: '"):
        return " (a program has no files of its own: reach them through `tools`)"
    if summary == "ModuleNotFoundError: No module named 'tools'":
        return TOOLS_IS_DEFINED
    if (match := _NO_ATTRIBUTE.match(summary)) and hasattr(_BUILT_IN.get(match[1]), match[2]):
        return " (some methods are missing, and none can be passed: for `d.get`, write `lambda k: d.get(k)`)"
    return ""
