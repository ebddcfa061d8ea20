"""What the model is told."""

import json

from dsh_host import Text, ToolExecution, UserMessage

_FIRST = (
    "You have made the same tool call, with the same arguments, several times in a row. "
    "Study its last result before you call it again, and if the task is not done, change your approach."
)
_LATER = (
    "Repeated tool call detected:\n- tool: {name}\n- consecutive_calls: {count}\n- arguments: {preview}\n"
    "Stop repeating this call: it is making no progress. "
    "Use the result that you have, try other arguments or another tool, or finish."
)
_LONGEST_NAME = 200


def reminder(execution: ToolExecution, count: int, is_first: bool, preview_chars: int) -> UserMessage:
    name = execution.name
    if execution.definition is None:  # the model made the name up, so it may be any text
        name = json.dumps(execution.redact(name)[:_LONGEST_NAME], ensure_ascii=False)[1:-1]
    text = _FIRST
    if not is_first:
        text = _LATER.format(name=name, count=count, preview=_preview(execution, preview_chars))
    summary = f"{name} \N{MULTIPLICATION SIGN} {count}"
    return UserMessage([Text(text)], {"kind": "repeat-tool-reminder", "form": "notice", "summary": summary})


def _preview(execution: ToolExecution, length: int) -> str:
    if execution.arguments is None:
        return "(unreadable)"
    # Redacted first, since a secret that is escaped or cut in half would no longer be recognised.
    arguments = execution.redact(execution.arguments)
    text = json.dumps(arguments, ensure_ascii=False, separators=(",", ":"), sort_keys=True)
    return text if len(text) <= length else f"{text[:length]}… (+{len(text) - length} more chars)"
