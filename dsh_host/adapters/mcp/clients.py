"""The open agents of an HTTP server, and whose they are."""

from collections import Counter

import anyio

from dsh_host import ClosedError, Host, PluginContext, hookimpl
from dsh_host.adapters.mcp.access import Refusal
from dsh_host.adapters.mcp.client import Client
from dsh_host.contract.storage import SessionStore


class Clients:
    """Also a plugin, so that its tasks belong to the host and need no ASGI lifespan."""

    name = "mcp-clients"

    def __init__(self, host: Host, store: SessionStore | None, limit: int, idle_seconds: float) -> None:
        self._host, self._store, self._limit, self._idle_seconds = host, store, limit, idle_seconds
        self._all: dict[Client, None] = {}
        self._context: PluginContext | None = None
        self._loading = anyio.Lock()
        self._closed = False

    @hookimpl
    def host_setup(self, context: PluginContext) -> None:
        self._context = context

    def session(self, id: str, identity: object) -> Client:
        """Another identity's session looks like one that does not exist."""
        for client in self._all:
            if client.session_id == id and not client.closing and client.identity == identity:
                return client
        raise Refusal(404, "the session has ended, or belongs to another identity")

    async def client(self, identity: object, *, stateless: bool) -> Client:
        """A new session, or the one agent of this identity's stateless requests."""
        try:
            if self._context is None:
                async with self._loading:
                    if self._context is None:
                        await self._host.use(self)
            for client in self._all if stateless else ():
                if client.stateless and not client.closing and client.identity == identity:
                    return client
            return self._open(identity, stateless)
        except ClosedError:
            raise Refusal(503, "the server is closing") from None

    def _open(self, identity: object, stateless: bool) -> Client:
        if self._closed or self._context is None:
            raise ClosedError
        live = [each for each in self._all if not each.closing]
        if len(live) >= self._limit:
            _least_missed(live).close()
        # Identities need not be hashable, so equal ones are made the same object, to be counted by.
        identity = next((each.identity for each in live if each.identity == identity), identity)
        client = Client(
            identity, stateless=stateless, idle_seconds=self._idle_seconds, on_closed=self._all.pop
        )
        self._context.start_soon(client.live, self._host, self._store)
        self._all[client] = None
        return client

    async def aclose(self) -> None:
        self._closed = True
        clients = list(self._all)
        for client in clients:
            client.close()
        for client in clients:
            await client.closed.wait()


def _least_missed(clients: list[Client]) -> Client:
    """The longest idle of the identity that has the most, so that no one can push the others out."""
    held = Counter(id(each.identity) for each in clients)
    if idle := [each for each in clients if not each.requests]:
        return min(idle, key=lambda each: (-held[id(each.identity)], each.expires))
    raise Refusal(503, f"the server has {len(clients)} busy clients, which is its limit (max_agents)")
