"""OpenAI Responses."""

from collections.abc import Sequence

from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.values.content import UserMessage
from dsh_host.values.errors import ReplyError
from dsh_host.values.frozen import JsonObject
from dsh_host.wire.base import Declaration, ModelTurn, WireFormat, listed
from dsh_host.wire.blocks import IMAGE_TYPES, PDF, Media, text_or_parts
from dsh_host.wire.calls import arguments_as_text, give_unique_ids, replayable_name
from dsh_host.wire.plain import Record, objects_in, plain, plain_without
from dsh_host.wire.shapes import describe
from dsh_host.wire.strict_budgets import make_strict_for_openai

_USER_MEDIA = IMAGE_TYPES | {PDF}
_RESULT_MEDIA = _USER_MEDIA | {"audio/mp4", "audio/mpeg", "audio/ogg", "audio/wav", "audio/webm"}
_TEXT_KEY = {"function_call": "arguments", "custom_tool_call": "input"}
_OUTPUT_TYPES = ("function_call_output", "custom_tool_call_output")
_NOT_INPUT = ("created_by", "parsed_arguments")
_NOT_NULL = ("id", "status", "async_")  # as model_dump() leaves them


class OpenAIResponses(WireFormat):
    name = "openai-responses"

    def _make_strict(self, tools: Sequence[Declaration]) -> None:
        make_strict_for_openai(tools)

    def _declare(self, tools: Sequence[Declaration]) -> list[Record]:
        # Without "strict", the server may choose to make the schema strict itself.
        return [{"type": "function", **tool.fields("parameters"), "strict": tool.strict} for tool in tools]

    def _read(self, objects: Sequence[JsonObject]) -> ModelTurn:
        if len(objects) == 1 and "output" in objects[0] and "type" not in objects[0]:
            objects = objects_in(listed(objects[0], "output"))
        items = [_replayed_item(item) for item in objects]
        answered = [item.get("call_id") for item in items if item.get("type") in _OUTPUT_TYPES]
        entries = [
            item for item in items if item.get("type") in _TEXT_KEY and item.get("call_id") not in answered
        ]
        renamed = give_unique_ids(entries, "call_id")
        _drop_repeated_item_ids(entries)
        calls = [ToolCall(item["call_id"], item["name"], item[_TEXT_KEY[item["type"]]]) for item in entries]
        return ModelTurn(items, calls, renamed, entries)

    def _answer(
        self, turn: ModelTurn, results: Sequence[ToolExecutionResult], contexts: Sequence[UserMessage]
    ) -> list[Record]:
        items = [_output(entry, result) for entry, result in zip(turn.entries, results, strict=True)]
        contents = [text_or_parts(context.content, _USER_MEDIA, _part) for context in contexts]
        return items + [{"role": "user", "content": content} for content in contents if content]


def _replayed_item(item: JsonObject) -> Record:
    kind = item.get("type", "message")
    if not isinstance(kind, str) or (kind == "message" and item.get("role") != "assistant"):
        raise ReplyError(f"expected an item of the model's output, not {describe(item)}")
    text_key = _TEXT_KEY.get(kind)
    unset = [key for key in _NOT_NULL if item.get(key) is None]
    replay = plain_without(item, (text_key, "content" if kind == "message" else None, *unset, *_NOT_INPUT))
    if text_key:
        replay["name"] = replayable_name(replay.get("name"))
        replay[text_key] = arguments_as_text(item.get(text_key))
    elif kind == "message":
        content = item.get("content")
        parts = [plain_without(part, ("parsed",)) for part in objects_in(content)]  # the SDK adds "parsed"
        replay["content"] = plain(content) if isinstance(content, str) else parts
    return replay


def _drop_repeated_item_ids(entries: Sequence[Record]) -> None:
    seen = set()
    for entry in entries:
        item_id = str(entry.get("id"))
        if item_id in seen:
            entry.pop("id", None)
        seen.add(item_id)


def _output(entry: Record, result: ToolExecutionResult) -> Record:
    output = text_or_parts(result.content, _RESULT_MEDIA, _part)
    item = {"type": f"{entry['type']}_output", "call_id": entry["call_id"], "output": output}
    if caller := entry.get("caller"):
        item["caller"] = plain(caller)  # routes the result to the server-side program that made the call
    return item


def _part(piece: str | Media) -> Record:
    if isinstance(piece, str):
        return {"type": "input_text", "text": piece}
    if piece.media_type == PDF:
        return {"type": "input_file", "filename": piece.name, "file_data": piece.url}
    if piece.media_type in IMAGE_TYPES:
        return {"type": "input_image", "image_url": piece.url, "detail": "auto"}
    return {"type": "input_audio", "audio_url": piece.url}
