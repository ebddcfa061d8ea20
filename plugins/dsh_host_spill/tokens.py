"""A rough count of tokens, the same for every model."""

from dsh_host import Image

type Piece = str | Image

_CHARACTERS_PER_TOKEN = 4
_BLOCK_TOKENS = 4
_IMAGE_TOKENS = 1600


def tokens_in(*pieces: Piece) -> int:
    return sum(
        -(-len(piece) // _CHARACTERS_PER_TOKEN) + _BLOCK_TOKENS if isinstance(piece, str) else _IMAGE_TOKENS
        for piece in pieces
    )


def characters_in(tokens: int) -> int:
    """The length of the longest text that costs no more than `tokens`. Negative if none does."""
    return (tokens - _BLOCK_TOKENS) * _CHARACTERS_PER_TOKEN
