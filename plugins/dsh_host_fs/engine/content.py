"""What `read` and `grep` agree on about a file's bytes."""

SNIFFED_BYTES = 8000


def is_binary(head: bytes) -> bool:
    """Git's rule: a NUL near the start."""
    return head.find(0, 0, SNIFFED_BYTES) >= 0


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def decode(data: bytes) -> str:
    return data.decode("utf-8", "replace")


def clip(line: str, width: int, start: int = 0) -> str:
    """`width` characters from `start`, with an ellipsis for each end that was cut."""
    end = start + width
    return ("…" if start else "") + line[start:end] + ("…" if end < len(line) else "")
