"""Content blocks as text and media, for formats that each take only some media types."""

from collections.abc import Callable, Container, Sequence

import attrs

from dsh_host.values.content import Audio, ContentBlock, Image, Resource, Text

IMAGE_TYPES = frozenset({"image/gif", "image/jpeg", "image/png", "image/webp"})
PDF = "application/pdf"
_USUAL_SPELLING = {
    "image/jpg": "image/jpeg",
    "audio/mp3": "audio/mpeg",
    "audio/wave": "audio/wav",
    "audio/x-wav": "audio/wav",
}


@attrs.frozen
class Media:
    """Base64 data of a type that the format takes."""

    media_type: str
    data: str
    name: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.data}"


def as_text(content: Sequence[ContentBlock]) -> str:
    """The blocks for a place that takes text alone."""
    if len(content) == 1 and type(content[0]) is Text:
        return content[0].text
    return "\n".join(map(_block_text, content))


def as_pieces(content: Sequence[ContentBlock], accepted: Container[str]) -> list[str | Media]:
    """The blocks in order: media of the accepted types, and text for the rest. No text is blank."""
    pieces = [_media(block, accepted) or _block_text(block) for block in content]
    return [piece for piece in pieces if isinstance(piece, Media) or piece.strip()]


def text_or_parts[P](
    content: Sequence[ContentBlock], accepted: Container[str], part: Callable[[str | Media], P]
) -> str | list[P]:
    """Plain text, unless there is media of an accepted type: then `part` of each piece."""
    if has_media(content, accepted):
        return [part(piece) for piece in as_pieces(content, accepted)]
    return as_text(content)


def has_media(content: Sequence[ContentBlock], accepted: Container[str]) -> bool:
    return any(_media(block, accepted) for block in content)


def _media(block: ContentBlock, accepted: Container[str]) -> Media | None:
    if isinstance(block, Text) or not block.data or not block.media_type:
        return None
    media_type = block.media_type.partition(";")[0].strip().lower()
    media_type = _USUAL_SPELLING.get(media_type, media_type)
    if media_type not in accepted:
        return None
    name = (block.name or block.uri.rpartition("/")[2]) if isinstance(block, Resource) else ""
    return Media(media_type, block.data, name or "file")


def _block_text(block: ContentBlock) -> str:
    match block:
        case Text():
            return block.text
        case Image():
            return f"[image not shown: {block.media_type}]"
        case Audio():
            return f"[audio not included: {block.media_type}]"
        case Resource():
            facts = ", ".join(filter(None, (block.uri, block.name, block.media_type, block.description)))
            if block.text is not None:
                return f"[resource: {facts}]\n{block.text}"
            return f"[resource not included: {facts}]" if block.data else f"[resource: {facts}]"
