"""Who may make an HTTP request, and with which deps."""

import hashlib
import hmac
import inspect
import ipaddress
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope

logger = logging.getLogger("dsh_host")

type Deps = Sequence[object]
type Authenticate = Callable[[Mapping[str, str]], Deps | Awaitable[Deps | None] | None]


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


def bearer(token: str) -> Authenticate:
    """Lets in whoever has `token`. Digests are compared, so that not even its length shows in the time."""
    expected = hashlib.sha256(token.encode()).digest()

    def authenticate(headers: Mapping[str, str]) -> Deps | None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(hashlib.sha256(given.strip().encode("latin-1")).digest(), expected)
        return () if matches and scheme.lower() == "bearer" else None

    return authenticate


class Access:
    def __init__(self, authenticate: Authenticate | None, origins: Collection[str]) -> None:
        if isinstance(origins, str):
            raise TypeError("allowed_origins takes a list, not a string")
        self._authenticate = authenticate
        self._origins = {each.lower() for each in origins}

    async def admit(self, scope: Scope, headers: Headers) -> Deps:
        """The request's deps. Raises `Refusal`."""
        if not all(map(self._trusts, headers.getlist("origin"))):
            raise Refusal(403, "this Origin is not one of the server's allowed origins")
        if self._authenticate is None:
            if _is_remote(scope) or not is_loopback(_host_name(f"//{headers.get('host', '')}")):
                raise Refusal(403, "only loopback is served without authentication")
            return ()
        try:
            given = self._authenticate(headers)
            deps = await given if inspect.isawaitable(given) else given
            if not isinstance(deps, (list, tuple)) and deps is not None:
                raise TypeError(f"it must return a list of deps or None, not {type(deps).__name__}")
        except Exception:
            logger.exception("authenticate failed")
            raise Refusal(500, "authentication failed: the server's log says why") from None
        if deps is None:
            raise Refusal(401, "the request has no valid credentials")
        return tuple(deps)

    def _trusts(self, origin: str) -> bool:
        return origin.lower() in self._origins or is_loopback(_host_name(origin))


def _host_name(url: str) -> str:
    try:
        return "" if "@" in url else urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _is_remote(scope: Scope) -> bool:
    """A Unix socket or a test client has no address."""
    try:
        return not ipaddress.ip_address((scope.get("client") or [""])[0]).is_loopback
    except ValueError:
        return False
