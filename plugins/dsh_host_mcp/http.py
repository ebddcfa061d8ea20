"""A server at an address, through the SDK's transports."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp_types import JSONRPCError

from dsh_host_mcp.channel import LOST, MAX_MESSAGE_BYTES, NOT_DELIVERED, REFUSED, Streams
from dsh_host_mcp.faults import Refused, ServerFault, explained
from dsh_host_mcp.settings import ServerSettings

_CONNECT_SECONDS = 10
_GOODBYE_SECONDS = 2


@asynccontextmanager
async def http_transport(server: ServerSettings) -> AsyncGenerator[Streams]:
    assert server.url is not None
    client = _Client(
        headers=dict(server.headers),
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
    )
    if server.type == "sse":
        client.explains_failures = False  # that transport takes no answer from a POST
        async with sse_client(
            server.url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=MAX_MESSAGE_BYTES
        ) as streams:
            yield streams
    else:
        async with (
            client,
            streamable_http_client(
                server.url, http_client=client, max_sse_event_size=MAX_MESSAGE_BYTES
            ) as streams,
        ):
            yield streams


class _Client(httpx2.AsyncClient):
    """Answers a failed POST with an error that says whether the request may have run.

    Left to the SDK, a network error ends every call in flight, and a status is not reported.
    """

    explains_failures = True

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if request.method == "DELETE":
            with anyio.move_on_after(_GOODBYE_SECONDS), suppress(httpx2.RequestError):
                await (await super().send(request, **options)).aclose()
            return httpx2.Response(204, request=request)  # nothing can be done if the session would not end
        if request.method != "POST" or not self.explains_failures:
            response = await super().send(request, **options)
            if request.method == "GET" and response.is_error and not self.explains_failures:
                await response.aclose()
                raise (ServerFault if response.is_server_error else Refused)(_answered(response))
            return response
        try:
            response = await super().send(request, **options)
            if response.is_error:
                await response.aread()
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            return _failure(request, NOT_DELIVERED, "could not be reached", error)
        except httpx2.RequestError as error:
            return _failure(request, LOST, "dropped the connection", error)
        if response.status_code == 404 and MCP_SESSION_ID in request.headers:
            return _failure(request, NOT_DELIVERED, "has ended the session")
        if not response.is_error or _has_error_message(response):
            return response
        return _failure(request, LOST if response.is_server_error else REFUSED, _answered(response))


def _answered(response: httpx2.Response) -> str:
    status = response.status_code
    return f"answered HTTP {status} {httpx2.codes.get_reason_phrase(status)}".strip()


def _has_error_message(response: httpx2.Response) -> bool:
    try:
        JSONRPCError.model_validate_json(response.content)
    except ValueError:
        return False
    return True


def _failure(
    request: httpx2.Request, code: int, message: str, cause: Exception | None = None
) -> httpx2.Response:
    error = {"code": code, "message": message, "data": explained(cause) if cause else None}
    return httpx2.Response(502, json={"jsonrpc": "2.0", "id": None, "error": error}, request=request)
