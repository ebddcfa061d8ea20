"""OpenAI Chat Completions, and the servers that copy it."""

from collections.abc import Sequence

from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.values.content import UserMessage
from dsh_host.values.errors import ReplyError
from dsh_host.values.frozen import JsonObject
from dsh_host.wire.base import Declaration, ModelTurn, WireFormat, check_message, first_of, listed, only_one
from dsh_host.wire.blocks import IMAGE_TYPES, PDF, Media, as_pieces, as_text, has_media
from dsh_host.wire.calls import arguments_as_text, give_unique_ids, replayable_name
from dsh_host.wire.plain import Record, as_object, plain_without
from dsh_host.wire.strict_budgets import make_strict_for_openai

_AUDIO_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3"}
_USER_MEDIA = IMAGE_TYPES | {PDF, *_AUDIO_FORMATS}
_TEXT_KEY = {"function": "arguments", "custom": "input"}


class OpenAIChat(WireFormat):
    name = "openai-chat"

    def _make_strict(self, tools: Sequence[Declaration]) -> None:
        make_strict_for_openai(tools)

    def _declare(self, tools: Sequence[Declaration]) -> list[Record]:
        return [{"type": "function", "function": tool.fields("parameters")} for tool in tools]

    def _read(self, objects: Sequence[JsonObject]) -> ModelTurn:
        message = _message_in(only_one(objects))
        replay = plain_without(message, ("tool_calls", "parsed"))  # the SDK adds "parsed"
        replay["role"] = "assistant"
        if type(audio := replay.get("audio")) is dict:
            replay["audio"] = {"id": audio.get("id")}
        entries = [_replayed_call(as_object(entry) or {}) for entry in listed(message, "tool_calls")]
        if not entries:
            if replay.get("content") is None and not audio:
                replay["content"] = ""  # null is taken only beside calls
            return ModelTurn([replay], [])
        replay["tool_calls"] = entries
        renamed = give_unique_ids(entries, "id")
        return ModelTurn([replay], [_call(entry) for entry in entries], renamed, entries)

    def _answer(
        self, turn: ModelTurn, results: Sequence[ToolExecutionResult], contexts: Sequence[UserMessage]
    ) -> list[Record]:
        messages: list[Record] = [
            {"role": "tool", "tool_call_id": call.id, "content": as_text(results[index].content)}
            for index, call in enumerate(turn.calls)
        ]
        for context in contexts:
            if has_media(context.content, _USER_MEDIA):
                parts = [_part(piece) for piece in as_pieces(context.content, _USER_MEDIA)]
                messages.append({"role": "user", "content": parts})
            elif (text := as_text(context.content)).strip():
                messages.append({"role": "user", "content": text})
        return messages


def _message_in(reply: JsonObject) -> JsonObject:
    message = as_object(first_of(reply, "choices").get("message")) if "choices" in reply else reply
    if message is None:
        raise ReplyError('the first choice has no "message": if this is a stream, pass its final completion')
    check_message(message, "assistant", "tool_calls")
    if message.get("function_call") and not message.get("tool_calls"):
        raise ReplyError('the reply has a legacy "function_call": send the tools as tools=, not functions=')
    return message


def _replayed_call(entry: JsonObject) -> Record:
    kind = "custom" if entry.get("type") == "custom" else "function"
    text_key = _TEXT_KEY[kind]
    body = as_object(entry.get(kind)) or {}
    replay = plain_without(entry, _TEXT_KEY)
    replay["type"] = kind
    replay[kind] = {
        "name": replayable_name(body.get("name")),
        text_key: arguments_as_text(body.get(text_key)),
    }
    return replay


def _call(entry: Record) -> ToolCall:
    kind = entry["type"]
    return ToolCall(entry["id"], entry[kind]["name"], entry[kind][_TEXT_KEY[kind]])


def _part(piece: str | Media) -> Record:
    if isinstance(piece, str):
        return {"type": "text", "text": piece}
    if piece.media_type == PDF:
        return {"type": "file", "file": {"filename": piece.name, "file_data": piece.url}}
    if audio_format := _AUDIO_FORMATS.get(piece.media_type):
        return {"type": "input_audio", "input_audio": {"data": piece.data, "format": audio_format}}
    return {"type": "image_url", "image_url": {"url": piece.url}}
