"""Anthropic Messages."""

from collections.abc import Sequence

from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.values.content import ContentBlock, UserMessage
from dsh_host.values.frozen import JsonObject
from dsh_host.wire.base import Declaration, ModelTurn, WireFormat, check_message, listed, only_one
from dsh_host.wire.blocks import IMAGE_TYPES, PDF, Media, as_pieces, as_text, has_media
from dsh_host.wire.calls import arguments_as_object, give_unique_ids, replayable_name, unwrapped
from dsh_host.wire.plain import Record, objects_in, plain, plain_without
from dsh_host.wire.strict_budgets import make_strict_for_anthropic

_MEDIA = IMAGE_TYPES | {PDF}
_DIRECT = {"type": "direct"}
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_NO_OUTPUT = "(no output)"  # blank text is refused


class Anthropic(WireFormat):
    name = "anthropic"

    def _make_strict(self, tools: Sequence[Declaration]) -> None:
        make_strict_for_anthropic(tools)

    def _declare(self, tools: Sequence[Declaration]) -> list[Record]:
        return [tool.fields("input_schema") for tool in tools]

    def _read(self, objects: Sequence[JsonObject]) -> ModelTurn:
        message = only_one(objects)
        check_message(message, "assistant", "content")
        if isinstance(text := message.get("content"), str):
            return ModelTurn([{"role": "assistant", "content": plain(text)}] if text.strip() else [], [])
        given = objects_in(listed(message, "content"))
        blocks = [_replayed_block(block) for block in given if not _is_blank(block)]
        entries = [block for block in blocks if block.get("type") == "tool_use"]
        renamed = give_unique_ids(entries, "id")
        messages = [{"role": "assistant", "content": blocks}] if blocks else []
        return ModelTurn(messages, [_call(entry) for entry in entries], renamed, entries)

    def _answer(
        self, turn: ModelTurn, results: Sequence[ToolExecutionResult], contexts: Sequence[UserMessage]
    ) -> list[Record]:
        blocks = [_result(entry, result) for entry, result in zip(turn.entries, results, strict=True)]
        extra = [block for context in contexts for block in _blocks(context.content)]
        if extra and _server_is_waiting(turn):
            blocks[-1]["content"] = _blocks(results[-1].content) + extra
        else:
            blocks += extra
        return [{"role": "user", "content": blocks}]


def _is_blank(block: JsonObject) -> bool:
    return block.get("type") == "text" and not str(block.get("text") or "").strip()


def _replayed_block(block: JsonObject) -> Record:
    # The SDK adds "parsed_output", and its model_dump() a null "caller". Both are refused on input.
    left_out = ["parsed_output"] if block.get("caller") else ["parsed_output", "caller"]
    if block.get("type") != "tool_use":
        return plain_without(block, left_out)
    replay = plain_without(block, [*left_out, "input"])
    replay["name"] = replayable_name(replay.get("name"))
    replay["input"] = arguments_as_object(block.get("input"))
    return replay


def _call(entry: Record) -> ToolCall:
    # A member of one of Anthropic's toolsets is not the host's tool of the same name.
    toolset = entry.get("toolset_name")
    name = f"{toolset}.{entry['name']}" if toolset else entry["name"]
    return ToolCall(entry["id"], name, unwrapped(entry["input"]))


def _server_is_waiting(turn: ModelTurn) -> bool:
    """Whether a server-side tool is paused on these results, when the answer may hold nothing else."""
    if any(entry.get("caller", _DIRECT) != _DIRECT for entry in turn.entries):
        return True
    blocks = turn.messages[0]["content"]
    finished = [block.get("tool_use_id") for block in blocks]
    return any(block.get("type") in _SERVER_CALLS and block.get("id") not in finished for block in blocks)


def _result(entry: Record, result: ToolExecutionResult) -> Record:
    block = {"type": "tool_result", "tool_use_id": entry["id"]}
    if has_media(result.content, _MEDIA):
        block["content"] = _blocks(result.content)
    else:
        text = as_text(result.content)
        block["content"] = text if text.strip() else _NO_OUTPUT
    if result.is_error:
        block["is_error"] = True
    if toolset := entry.get("toolset_name"):
        block["toolset_name"] = toolset
    return block


def _blocks(content: Sequence[ContentBlock]) -> list[Record]:
    return [_block(piece) for piece in as_pieces(content, _MEDIA)]


def _block(piece: str | Media) -> Record:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    source = {"type": "base64", "media_type": piece.media_type, "data": piece.data}
    return {"type": "document" if piece.media_type == PDF else "image", "source": source}
