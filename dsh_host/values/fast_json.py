"""JSON text from msgspec, which the `fast` extra installs."""

from importlib.util import find_spec

lazy import msgspec

from dsh_host.values.frozen import JsonValue

INSTALLED = find_spec("msgspec") is not None
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


def dump(frozen: JsonValue) -> str | None:
    """The text that the standard library would write, or None to leave it to that."""
    if not INSTALLED:
        return None
    try:
        data = msgspec.json.encode(frozen)
    except ValueError:  # a lone surrogate
        return None
    # It spells very large and very small floats in its own way, and the model must read the same text.
    return None if b"0.0000" in data or b"0e" in data.translate(_DIGITS_AS_ZERO) else data.decode()
