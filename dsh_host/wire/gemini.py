"""Gemini's generateContent."""

from collections.abc import Sequence

from dsh_host.contract.results import ToolCall, ToolExecutionResult
from dsh_host.values.content import UserMessage
from dsh_host.values.errors import ReplyError
from dsh_host.values.frozen import JsonObject, JsonValue
from dsh_host.wire.base import Declaration, ModelTurn, WireFormat, check_message, first_of, listed, only_one
from dsh_host.wire.blocks import PDF, Media, as_pieces, as_text, has_media
from dsh_host.wire.calls import MISSING_NAME, arguments_as_object, give_unique_ids, new_call_id, unwrapped
from dsh_host.wire.plain import Record, as_object, objects_in, plain

_AUDIO_TYPES = {"audio/aac", "audio/flac", "audio/mpeg", "audio/ogg", "audio/wav"}
_MEDIA = frozenset({"image/jpeg", "image/png", "image/webp", PDF, *_AUDIO_TYPES})
_CALL_KEYS = ("functionCall", "function_call")


class Gemini(WireFormat):
    name = "gemini"

    def _make_strict(self, tools: Sequence[Declaration]) -> None:
        raise ValueError(
            "gemini has no strict tools: leave strict off, and set the request's "
            'function calling mode to "VALIDATED"'
        )

    def _declare(self, tools: Sequence[Declaration]) -> list[Record]:
        declarations = [tool.fields("parametersJsonSchema") for tool in tools]
        return [{"functionDeclarations": declarations}] if declarations else []

    def _read(self, objects: Sequence[JsonObject]) -> ModelTurn:
        given = objects_in(listed(_content_in(only_one(objects)), "parts"))
        parts = [part for part in map(_replayed_part, given) if part and part != {"text": ""}]
        entries = [part[key] for part in parts for key in _CALL_KEYS if key in part]
        # Calls without ids are paired by position, so they get one only if the others' are unusable.
        renamed = give_unique_ids([entry for entry in entries if entry.get("id")], "id")
        if renamed:
            give_unique_ids(entries, "id")
        messages = [{"role": "model", "parts": parts}] if parts else []
        return ModelTurn(messages, _calls(entries), renamed, entries)

    def _answer(
        self, turn: ModelTurn, results: Sequence[ToolExecutionResult], contexts: Sequence[UserMessage]
    ) -> list[Record]:
        responses = [_response(entry, result) for entry, result in zip(turn.entries, results, strict=True)]
        extra = [_part(piece) for context in contexts for piece in as_pieces(context.content, _MEDIA)]
        # The turn after the calls must have as many parts as there were calls, so contexts get their own.
        return [{"role": "user", "parts": parts} for parts in (responses, extra) if parts]


def _either(members: JsonObject, camel_case: str, snake_case: str) -> JsonValue:
    return members.get(camel_case) or members.get(snake_case)


def _content_in(reply: JsonObject) -> JsonObject:
    feedback = as_object(_either(reply, "promptFeedback", "prompt_feedback")) or {}
    if blocked := _either(feedback, "blockReason", "block_reason"):
        raise ReplyError(f"the provider blocked the prompt: {plain(blocked)}")
    if "parts" in reply or "role" in reply:
        check_message(reply, "model", "parts")
        return reply
    candidate = first_of(reply, "candidates")
    content = as_object(candidate.get("content")) or {}
    reason = plain(_either(candidate, "finishReason", "finish_reason"))
    if not content.get("parts") and reason not in (None, "STOP", "MAX_TOKENS"):
        raise ReplyError(f"the model's turn is empty: it finished with {reason}")
    return content


def _replayed_part(part: JsonObject) -> Record:
    return {
        key: _replayed_call(as_object(member) or {}) if key in _CALL_KEYS else plain(member)
        for key, member in part.items()
        if member is not None
    }


def _replayed_call(call: JsonObject) -> Record:
    replay = {
        key: arguments_as_object(member) if key == "args" else plain(member)
        for key, member in call.items()
        if member is not None
    }
    if type(replay.get("name")) is not str or not replay["name"]:
        replay["name"] = MISSING_NAME
    if not replay.get("id"):
        replay.pop("id", None)
    return replay


def _calls(entries: Sequence[Record]) -> list[ToolCall]:
    return [
        ToolCall(entry.get("id") or new_call_id(), entry["name"], unwrapped(entry.get("args", {})))
        for entry in entries
    ]


def _response(entry: Record, result: ToolExecutionResult) -> Record:
    response: Record = {key: entry[key] for key in ("id", "name") if key in entry}
    if has_media(result.content, _MEDIA):
        pieces = as_pieces(result.content, _MEDIA)
        text = "\n".join(piece for piece in pieces if isinstance(piece, str))
        response["parts"] = [_part(piece) for piece in pieces if isinstance(piece, Media)]
    else:
        text = as_text(result.content)
    response["response"] = {"error" if result.is_error else "output": text}
    return {"functionResponse": response}


def _part(piece: str | Media) -> Record:
    if isinstance(piece, str):
        return {"text": piece}
    return {"inlineData": {"mimeType": piece.media_type, "data": piece.data}}
