"""From the tables and the file to the servers that are to be started."""

import re
from collections.abc import Iterator

import attrs

from dsh_host import ConfigError, PluginContext, did_you_mean
from dsh_host_mcp.faults import Reporter
from dsh_host_mcp.servers_file import BadEntry, Entry, project_of, read_entries
from dsh_host_mcp.settings import McpSettings, ServerSettings

_HOST = re.compile(r"(?<=[/@])[^/?#@]+(?=[/?#]|$)")
_HEADER = re.compile(r"[!-9;-~]+: [\t -~]*")


@attrs.frozen(repr=False)
class Plan:
    """One server, with nothing left to work out."""

    name: str
    settings: ServerSettings
    report: Reporter
    startup_seconds: float
    call_seconds: float
    longer_names: tuple[str, ...]
    """The other servers whose tools' names begin like this one's."""


def prefix_of(server: str) -> str:
    """How its tools' names begin. A permission rule could not name one with a space, a comma or a bracket."""
    return "mcp__" + re.sub(r"[\s(),]", "_", server) + "__"


def plans(context: PluginContext, settings: McpSettings) -> Iterator[Plan]:
    """A fault in a table stops start-up. One in an entry of the file costs only that server."""
    entries, workspace = {}, context.resolve_path(".")
    if settings.file is not None:
        path = context.resolve_path(settings.file)
        entries, workspace = read_entries(path), project_of(path) or workspace
        context.protect(path)
    names = list({**entries, **settings.servers})
    for name in names:
        server, report = settings.servers.get(name) or ServerSettings(), Reporter(context.report, name)
        try:
            if name in entries and server.enabled is not False:
                entry = Entry(entries[name], workspace)
                server = entry.beneath(server)
                report.hide(entry.secrets)
            if server.enabled is False:
                continue
            server = _completed(server, context)
        except BadEntry as error:
            if name not in entries:
                hint = did_you_mean(name, list(entries))
                hint = f" (it is not in {settings.file}: {hint})" if hint else ""
                raise ConfigError(f"[plugins.mcp.servers.{name}]: {error}{hint}") from None
            report(f"in {settings.file} is left out: {error}")
            continue
        report.hide_words([*server.env.values(), *server.headers.values()])
        report.hide_words(re.split("[/?&=#:@]", _HOST.sub("", server.url or "", 1)))
        yield Plan(
            name,
            server,
            report,
            (server.startup_timeout_ms or settings.startup_timeout_ms) / 1000,
            (server.call_timeout_ms or settings.call_timeout_ms) / 1000,
            tuple(other for other in names if other != name and prefix_of(other).startswith(prefix_of(name))),
        )


def _completed(server: ServerSettings, context: PluginContext) -> ServerSettings:
    if bool(server.command) == bool(server.url):
        raise BadEntry('it needs either "command" or "url"')
    if server.type is not None and (server.type == "stdio") != bool(server.command):
        raise BadEntry(f'the type "{server.type}" does not go with "{"url" if server.url else "command"}"')
    if not server.url:
        return attrs.evolve(server, type="stdio", cwd=str(context.resolve_path(server.cwd or ".")))
    if not re.match(r"(?i)https?://[^/\s]", server.url):
        raise BadEntry('"url" must be an http:// or https:// address')
    headers = {name: value.strip() for name, value in server.headers.items()}
    for name, value in headers.items():
        if not _HEADER.fullmatch(f"{name}: {value}"):
            raise BadEntry(f'the header "{name}" must be one line of ASCII')
    older = server.url.partition("?")[0].rstrip("/").endswith("/sse")
    return attrs.evolve(server, type=server.type or ("sse" if older else "http"), headers=headers)
