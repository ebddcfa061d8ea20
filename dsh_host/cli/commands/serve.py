"""`dsh-host serve`."""

import os
import re
import socket
from importlib.util import find_spec
from pathlib import Path

import anyio
import click

from dsh_host import Host
from dsh_host.cli.errors import InputError, complain
from dsh_host.cli.invocation import Invocation, command
lazy from dsh_host.adapters.mcp.access import bearer, is_loopback
lazy from dsh_host.adapters.mcp.app import mcp_app
lazy from dsh_host.adapters.mcp.listening import serve_http
lazy from dsh_host.adapters.mcp.stdio import reserved_stdin, serve_stdio
lazy from dsh_host.session.jsonl import JsonlStore

TOKEN_VARIABLE = "DSH_HOST_TOKEN"
_ADDRESS = re.compile(r"(?:\[?(.+?)\]?:)?([0-9]{1,5})")
_TOKEN = re.compile(r"[!-~]{16,}")


@command
@click.option(
    "--http", metavar="[ADDRESS:]PORT", help="Serve HTTP, by default on 127.0.0.1. Port 0 picks one."
)
@click.option(
    "--token-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"The bearer token that HTTP clients must send. Default: ${TOKEN_VARIABLE}.",
)
@click.option(
    "--log",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep each client's session in this folder.",
)
def serve(invocation: Invocation, http: str | None, token_file: Path | None, log: Path | None) -> None:
    """Serve the tools to MCP clients, on stdio or HTTP."""
    if invocation.config_path is None:
        raise InputError("serve needs a config that says what to serve: pass --config or set DSH_HOST_CONFIG")
    if not (find_spec("mcp") and (http is None or find_spec("hypercorn"))):
        raise InputError('serve needs the mcp extra: pip install "dsh-host[mcp]"')
    if http is not None:
        _on_http(invocation, *_address(http), _token(token_file), log)
    elif token_file:
        raise InputError("--token-file needs --http")
    else:
        _on_stdio(invocation, log)


def _on_stdio(invocation: Invocation, log: Path | None) -> None:
    async def work(host: Host) -> None:
        async def stop() -> None:
            await invocation.signal.wait()
            tasks.cancel_scope.cancel()

        store = _store(log)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(stop)
            await serve_stdio(host, session=store, stdin=stdin, stdout=invocation.out.fileno())
            tasks.cancel_scope.cancel()

    with reserved_stdin() as stdin:
        invocation.with_host(work)


def _on_http(invocation: Invocation, address: str, port: int, token: str | None, log: Path | None) -> None:
    if token is None and not is_loopback(address):
        raise InputError(f"serving {address} needs a bearer token: set {TOKEN_VARIABLE} or pass --token-file")

    async def work(host: Host) -> None:
        app = mcp_app(host, authenticate=None if token is None else bearer(token), session=_store(log))
        shown = f"[{address}]" if ":" in address else address
        complain(f"serving MCP at http://{shown}:{listener.getsockname()[1]}/mcp")
        await serve_http(app, listener, invocation.signal.wait)

    with _listen(address, port) as listener:
        invocation.with_host(work)


def _address(text: str) -> tuple[str, int]:
    if not (match := _ADDRESS.fullmatch(text)) or int(match[2]) > 0xFFFF:
        raise InputError(f'--http takes PORT or ADDRESS:PORT, not "{text}"')
    return match[1] or "127.0.0.1", int(match[2])


def _listen(address: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return socket.create_server((address, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {address}, port {port}: {error.strerror}") from None


def _token(file: Path | None) -> str | None:
    token = os.environ.pop(TOKEN_VARIABLE, None)  # or the tools' children would inherit it
    if file is not None:
        try:
            token = file.read_text("utf-8-sig", "replace")
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from None
    if token is not None and not _TOKEN.fullmatch(token := token.strip()):
        raise InputError(f"{file or TOKEN_VARIABLE}: a token is 16 or more ASCII characters, with no spaces")
    return token


def _store(folder: Path | None) -> JsonlStore | None:
    if folder is None:
        return None
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--log {folder}: {error.strerror}") from None
    return JsonlStore(folder)
