"""What a model reads: content blocks, and the messages that carry extra context."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar
lazy import base64
lazy import uuid

import attrs

from dsh_host.values.frozen import JsonObject, ReadOnlyList, freeze
from dsh_host.values.text import well_formed


def _base64(data: str | bytes) -> str:
    return base64.b64encode(data).decode() if isinstance(data, bytes) else data


def new_id() -> str:
    return str(uuid.uuid4())


@attrs.frozen
class Text:
    """A block of text."""

    json_tags: ClassVar = {"type": "text"}
    text: str


@attrs.frozen
class Image:
    """A picture. `data` is base64 text; bytes are encoded for you."""

    json_tags: ClassVar = {"type": "image"}
    data: str = attrs.field(converter=_base64)
    media_type: str


@attrs.frozen
class Audio:
    """A sound. `data` is base64 text; bytes are encoded for you."""

    json_tags: ClassVar = {"type": "audio"}
    data: str = attrs.field(converter=_base64)
    media_type: str


@attrs.frozen
class Resource:
    """A link to a resource or, with `text` or base64 `data`, the resource itself."""

    json_tags: ClassVar = {"type": "resource"}
    uri: str
    name: str | None = None
    description: str | None = None
    media_type: str | None = None
    text: str | None = None
    data: str | None = attrs.field(default=None, converter=attrs.converters.optional(_base64))


type ContentBlock = Text | Image | Audio | Resource


@attrs.frozen
class UserMessage:
    """Context for the model's next request. `source["kind"]` names who produced it."""

    json_tags: ClassVar = {"role": "user"}
    content: Sequence[ContentBlock]
    source: JsonObject
    id: str = attrs.field(factory=new_id, eq=False, kw_only=True)


def text_of(content: Iterable[ContentBlock]) -> str:
    """The text blocks, joined with newlines."""
    return "\n".join([block.text for block in content if type(block) is Text])


def checked_content(content: object) -> ReadOnlyList[ContentBlock]:
    """A read-only copy whose text encodes as UTF-8. Raises `TypeError` for anything but a list of blocks."""
    if not isinstance(content, (list, tuple)):
        raise TypeError(f"content must be a list of blocks such as Text(...), not {type(content).__name__}")
    return ReadOnlyList(map(_checked_block, content))


def _checked_block(block: object) -> ContentBlock:
    if type(block) is Text and type(block.text) is str and block.text.isascii():
        return block
    if not isinstance(block, (Text, Image, Audio, Resource)):
        raise TypeError(f"content must hold blocks such as Text(...), not {type(block).__name__}")
    members: dict[str, Any] = {}
    for field in attrs.fields(type(block)):
        member = getattr(block, field.name)
        if isinstance(member, str):
            members[field.name] = well_formed(str.__str__(member))
        elif member is not field.default:
            raise TypeError(
                f"{type(block).__name__}.{field.name} must be a string, not {type(member).__name__}"
            )
    return type(block)(**members)


def checked_message(message: object) -> UserMessage:
    """A read-only copy with the same id. Raises `TypeError` or `NotJsonError`."""
    if not isinstance(message, UserMessage):
        raise TypeError(f"a context must be a UserMessage, not {type(message).__name__}")
    source = freeze(dict(message.source))
    if not isinstance(source.get("kind"), str):
        raise TypeError('the source of a UserMessage needs a "kind" that names its producer')
    return UserMessage(checked_content(message.content), source, id=message.id)


def checked_messages(messages: object) -> ReadOnlyList[UserMessage]:
    if not isinstance(messages, (list, tuple)):
        raise TypeError(f"additional_contexts must be a list of UserMessage, not {type(messages).__name__}")
    return ReadOnlyList(map(checked_message, messages))
