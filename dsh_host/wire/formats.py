"""The four formats, by name or by the look of a reply."""

from dsh_host.values.text import did_you_mean
from dsh_host.wire.anthropic import Anthropic
from dsh_host.wire.base import ModelTurn, WireFormat
from dsh_host.wire.gemini import Gemini
from dsh_host.wire.names import WireNames
from dsh_host.wire.openai_chat import OpenAIChat
from dsh_host.wire.openai_responses import OpenAIResponses
from dsh_host.wire.shapes import FormatName, survey

__all__ = ["FORMATS", "FormatName", "ModelTurn", "WireFormat", "WireNames", "detect_format", "get_format"]

FORMATS: frozendict[str, WireFormat] = frozendict(
    {each.name: each for each in (OpenAIChat(), OpenAIResponses(), Anthropic(), Gemini())}
)


def get_format(name: str) -> WireFormat:
    if name in FORMATS:
        return FORMATS[name]
    suggestion = did_you_mean(str(name).lower(), FORMATS)
    message = f"unknown format {name!r}: the formats are {', '.join(FORMATS)}"
    raise ValueError(f"{message}; {suggestion}" if suggestion else message)


def detect_format(reply: object) -> FormatName:
    """The format of a response or its message. Raises `ReplyError`.

    A message of text alone suits several formats, and has no calls in any of them.
    """
    objects, found = survey(reply)
    return found or ("openai-responses" if any("type" in each for each in objects) else "openai-chat")
