"""Asking a tool where it works, with no call at hand."""

from dsh_host import PathSubject, ToolDefinition


def root_subjects(tool: ToolDefinition | None) -> list[PathSubject]:
    """What the tool would touch if its `path` were its root; nothing if it is not that kind of tool."""
    if tool is None or tool.subjects is None:
        return []
    try:
        return [each for each in tool.subjects({"path": "."}) if isinstance(each, PathSubject)]
    except Exception:  # it takes other arguments
        return []
