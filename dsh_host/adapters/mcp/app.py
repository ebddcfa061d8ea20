"""The server as an ASGI app."""

from collections.abc import Callable, Collection
from importlib.util import find_spec

lazy from mcp_types import INVALID_REQUEST
lazy from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
lazy from starlette.datastructures import Headers
lazy from starlette.responses import JSONResponse
lazy from starlette.types import Receive, Scope, Send

from dsh_host import ConfigError, Host
from dsh_host.contract.storage import SessionStore
lazy from dsh_host.adapters.mcp.access import Access, Authenticate, Deps, Refusal
lazy from dsh_host.adapters.mcp.client import SESSION_HEADER, Client
lazy from dsh_host.adapters.mcp.clients import Clients
lazy from dsh_host.adapters.mcp.service import DEPS_KEY, require_async_host


def mcp_app(
    host: Host,
    *,
    authenticate: Authenticate | None = None,
    identify: Callable[[Deps], object] | None = None,
    allowed_origins: Collection[str] = (),
    session: SessionStore | None = None,
    max_agents: int = 1000,
    idle_seconds: float = 1800,
) -> McpApp:
    """The host's tools over streamable HTTP, as an ASGI app that must run on the host's loop.

    `authenticate(headers)`, plain or async, gives each request its list of deps, or None to refuse it.
    Requests are of one identity if their deps are equal or, with `identify`, if `identify(deps)` is.
    """
    if find_spec("mcp") is None:
        raise ConfigError('mcp_app needs the mcp extra: pip install "dsh-host[mcp]"')
    require_async_host(host)
    if max_agents < 1 or not idle_seconds > 0:
        raise ValueError("max_agents and idle_seconds must be positive")
    return McpApp(
        Access(authenticate, allowed_origins),
        identify or tuple,
        Clients(host, session, max_agents, idle_seconds),
    )


class McpApp:
    """Get one from `mcp_app`."""

    def __init__(self, access: Access, identify: Callable[[Deps], object], clients: Clients) -> None:
        self._access = access
        self._identify = identify
        self._clients = clients

    async def aclose(self) -> None:
        """Interrupt the running calls, end every stream and close every agent."""
        await self._clients.aclose()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await receive()
            await send({"type": "lifespan.startup.complete"})
            await receive()
            await self.aclose()
            await send({"type": "lifespan.shutdown.complete"})
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            try:
                headers = Headers(scope=scope)
                deps = await self._access.admit(scope, headers)
                client = await self._client(scope, headers, self._identify(deps))
                await client.serve({**scope, DEPS_KEY: deps}, receive, send)
            except Refusal as refusal:
                await _response(refusal)(scope, receive, send)

    async def _client(self, scope: Scope, headers: Headers, identity: object) -> Client:
        if "/.well-known/" in scope["path"]:
            raise Refusal(404, "this server has no OAuth metadata")
        revision = headers.get("mcp-protocol-version")
        stateless = revision is not None and revision not in HANDSHAKE_PROTOCOL_VERSIONS  # as in the SDK
        if not stateless and SESSION_HEADER in headers:
            return self._clients.session(headers[SESSION_HEADER], identity)
        if scope["method"] != "POST":
            raise Refusal(405, "without a session, only POST is served")
        return await self._clients.client(identity, stateless=stateless)


def _response(refusal: Refusal) -> JSONResponse:
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": INVALID_REQUEST, "message": str(refusal)}}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}}.get(refusal.status)
    return JSONResponse(body, refusal.status, headers)
