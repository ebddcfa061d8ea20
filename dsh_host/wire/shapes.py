"""Telling whose reply this is."""

from collections.abc import Sequence
from typing import Literal, get_args

from dsh_host.values.errors import ReplyError
from dsh_host.values.frozen import JsonObject
from dsh_host.wire.plain import as_object, objects_in

type FormatName = Literal["openai-chat", "openai-responses", "anthropic", "gemini"]

_GEMINI_KEYS = frozenset({"candidates", "parts", "promptFeedback", "prompt_feedback", "functionCall"})
_FORMAT_OF_TYPE: dict[str, FormatName] = {
    "tool_use": "anthropic",
    "server_tool_use": "anthropic",
    "mcp_tool_use": "anthropic",
    "thinking": "anthropic",
    "redacted_thinking": "anthropic",
    "function": "openai-chat",
    "function_call": "openai-responses",
    "custom_tool_call": "openai-responses",
    "reasoning": "openai-responses",
    "output_text": "openai-responses",
}


def survey(reply: object) -> tuple[Sequence[JsonObject], FormatName | None]:
    """The reply as a list of objects, and their format, or None if they would suit several."""
    if isinstance(reply, (list, tuple)):
        objects = [_checked(member) for member in reply]
        found = next(filter(None, map(_format_of, objects)), None)
        messages = [each for each in objects if "type" not in each]  # the others are Responses items
    else:
        messages = objects = [_checked(reply)]
        found = _format_of(objects[0])
    if found is None:
        for message in messages:
            if message.get("role") != "assistant":
                raise ReplyError(f"expected a model's response or its message, not {describe(message)}")
            _refuse_foreign_calls(message)
    return objects, found


def describe(members: JsonObject) -> str:
    """A few words on an object that was not what was expected."""
    if "role" in members:
        return f"a message with the role {members['role']!r:.40}"
    return f"an object with the keys {list(members)!r:.200}"


def _refuse_foreign_calls(message: JsonObject) -> None:
    """Such a message would pass for one of text alone, and its calls would get no result."""
    for block in objects_in(message.get("content")):
        kind = "toolUse" if "toolUse" in block else block.get("type")
        if kind in ("toolUse", "tool-call", "tool_call"):
            formats = ", ".join(get_args(FormatName.__value__))
            raise ReplyError(f'the reply has a "{kind}" block, which is in none of the formats: {formats}')


def _checked(reply: object) -> JsonObject:
    members = as_object(reply)
    if members is None:
        hint = ": parse the JSON first" if isinstance(reply, (str, bytes)) else ""
        raise ReplyError(f"a reply must be a dict or an SDK's object, not {type(reply).__name__}{hint}")
    # An item with a type of its own, such as a server-side call, may have failed in a good reply.
    if (error := members.get("error")) and members.get("type") in (None, "error"):
        cause = (as_object(error) or {}).get("message", error)
        raise ReplyError(f"the provider answered with an error: {cause!r:.500}")
    return members


def _format_of(members: JsonObject) -> FormatName | None:
    if members.get("tool_calls") or "choices" in members or members.get("function_call"):
        return "openai-chat"
    if not _GEMINI_KEYS.isdisjoint(members) or members.get("role") == "model":
        return "gemini"
    if "stop_reason" in members:
        return "anthropic"
    kind = members.get("type")
    is_response = not kind and isinstance(members.get("output"), (list, tuple))
    if is_response or (kind and "status" in members):
        return "openai-responses"
    for each in (members, *objects_in(members.get("content"))):
        if found := _FORMAT_OF_TYPE.get(str(each.get("type"))):
            return found
    return None
