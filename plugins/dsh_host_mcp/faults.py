"""What can go wrong with a server, and how to tell people without giving secrets away."""

import re
from collections.abc import Callable, Iterable, Mapping

from dsh_host import ToolError

_SHORTEST_SECRET = 8
_TAIL_BYTES = 8192
_TAIL_LINES = 8


class ServerFault(Exception):
    """The server cannot be used. The message is in our own words, so a model may see it."""

    def __init__(self, message: str, detail: str | None = None) -> None:
        super().__init__(message)
        self.detail = detail
        """What the system or the server said, for reports alone."""


class Exited(ServerFault):
    """The child ended by itself."""


class NotDelivered(ServerFault):
    """A request certainly did not reach the server's tools."""


class Refused(ServerFault):
    """A request was turned away, and a new connection would not help."""


class Silence(ServerFault):
    """A request had no answer in time."""


class ToolOutcomeUnknownError(ToolError):
    """A call was sent, and no answer came."""

    def __init__(self, server: str, fault: ServerFault) -> None:
        super().__init__(
            f'MCP server "{server}" {fault}, so the outcome of this call is unknown: '
            "check whether it took effect before you repeat it",
            "TOOL_OUTCOME_UNKNOWN",
        )


def explained(error: BaseException) -> str:
    """The first error in the chain with a message. On trio, a TLS failure lies under some with none."""
    while not str(error) and (cause := error.__cause__ or error.__context__):
        error = cause
    return f"{type(error).__name__}: {error}"


class Tail:
    """The last lines that a child printed outside the protocol."""

    def __init__(self) -> None:
        self._kept = b""

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if len(self._kept) > _TAIL_BYTES:
            # A line that has lost its start may hold the end of a secret, which nothing would recognise.
            self._kept = b"\0" + self._kept[-_TAIL_BYTES:]

    def __str__(self) -> str:
        lines = self._kept.decode(errors="replace").splitlines()[self._kept.startswith(b"\0") :]
        return "\n".join([line for line in lines if line.strip()][-_TAIL_LINES:])


class Reporter:
    """Reports on one server, each in one line, with secrets hidden and control characters spelt out."""

    def __init__(self, report: Callable[[str], None], server: str) -> None:
        self._report = report
        self._server = server
        self._secrets: dict[str, str] = {}

    def hide(self, secrets: Mapping[str, str]) -> None:
        """Show each key as its value."""
        for secret, label in secrets.items():
            self._secrets |= dict.fromkeys(filter(None, (secret, repr(secret)[1:-1])), label)

    def hide_words(self, values: Iterable[str]) -> None:
        """Hide the parts of these values that could be a token, as in `Bearer TOKEN`."""
        words = (word for value in values for word in value.split())
        self.hide({word: "***" for word in words if len(word) >= _SHORTEST_SECRET})

    def __call__(self, message: str) -> None:
        if self._secrets:
            pattern = "|".join(map(re.escape, sorted(self._secrets, key=len, reverse=True)))
            message = re.sub(pattern, lambda found: self._secrets[found[0]], message)
        text = f'server "{self._server}" ' + " | ".join(map(str.strip, message.split("\n")))
        self._report("".join(c if c.isprintable() else ascii(c)[1:-1] for c in text))
