"""Cutting a result into what is shown and what is stored."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from dsh_host import ContentBlock, Image, Text
from dsh_host_spill.tokens import Piece, characters_in, tokens_in

_GAP = "\n\n[...]\n\n"


def merged(pieces: Iterable[Piece], separator: str) -> list[Piece]:
    """With each run of texts joined into one."""
    result: list[Piece] = []
    for is_text, run in groupby(pieces, lambda piece: isinstance(piece, str)):
        members = list(run)
        result += [separator.join(map(str, members))] if is_text else members
    return result


def as_blocks(pieces: Iterable[Piece]) -> list[ContentBlock]:
    return [Text(piece) if isinstance(piece, str) else piece for piece in merged(pieces, "")]


def is_image_id(id: str) -> bool:
    return "." in id


class Spill:
    """One oversized result. Each image is stored by itself, and the text says where."""

    def __init__(self, id: str, pieces: Sequence[Piece]) -> None:
        self.id = id
        self._pieces = pieces

    def files(self) -> dict[str, bytes]:
        """What to store under each id. The text comes last, so it is the last to be deleted."""
        images = {
            f"{self.id}.{index}": _encoded(f"{piece.media_type},{piece.data}")
            for index, piece in enumerate(self._pieces)
            if isinstance(piece, Image)
        }
        return images | {self.id: self._stored(self._pieces)}

    def preview(self, limit: int, hint: Callable[[int], str]) -> list[ContentBlock] | None:
        """Head, tail and notice in `limit` tokens, or None if not even the notice fits.

        `hint(offset)` tells the model how to read on from the end of the head.
        """
        whole = self._pieces
        size, images = _text_bytes(whole), _images(whole)
        longest_notice = self._notice(size, images, hint(len(self._stored(whole))))
        room = limit - tokens_in(_GAP, f"\n\n{longest_notice}")
        head = _take(whole, room - room // 2, lambda text, length: text[:length])
        tail = _take(reversed(whole), room // 2, lambda text, length: text[-length:])[::-1]
        kept = head + tail
        notice = self._notice(size - _text_bytes(kept), images - _images(kept), hint(len(self._stored(head))))
        if kept:
            return as_blocks([*head, _GAP, *tail, f"\n\n{notice}"])
        return [Text(notice)] if tokens_in(notice) <= limit else None

    def _notice(self, size: int, images: int, hint: str) -> str:
        also = f" Omitted {images} images." if images else ""
        return f"(Omitted {size} bytes.{also} Full formatted result stored at: {self.id}. {hint})"

    def _stored(self, start: Sequence[Piece]) -> bytes:
        return b"".join(
            _encoded(piece if isinstance(piece, str) else f'\n[image: read_spill(id="{self.id}.{index}")]\n')
            for index, piece in enumerate(start)
        )


def _take(pieces: Iterable[Piece], room: int, cut: Callable[[str, int], str]) -> list[Piece]:
    taken: list[Piece] = []
    for piece in pieces:
        if tokens_in(piece) > room:
            if isinstance(piece, str) and characters_in(room) > 0:
                taken.append(cut(piece, characters_in(room)))
            break
        taken.append(piece)
        room -= tokens_in(piece)
    return taken


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")  # a listener's text may hold a lone surrogate


def _text_bytes(pieces: Iterable[Piece]) -> int:
    return sum(len(_encoded(piece)) for piece in pieces if isinstance(piece, str))


def _images(pieces: Iterable[Piece]) -> int:
    return sum(isinstance(piece, Image) for piece in pieces)
