"""The `[plugins.mcp]` table."""

from collections.abc import Mapping, Sequence
from typing import Literal

import attrs
from attrs.validators import gt, optional


@attrs.frozen(kw_only=True, repr=False)
class ServerSettings:
    """`[plugins.mcp.servers.NAME]`. What it leaves out may come from the file's server of that name."""

    command: str | None = None
    args: Sequence[str] | None = None
    env: Mapping[str, str] = attrs.Factory(dict)
    cwd: str | None = None
    url: str | None = None
    headers: Mapping[str, str] = attrs.Factory(dict)
    type: Literal["stdio", "http", "sse"] | None = None
    enabled: bool | None = None
    trusted: bool = False
    include: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    handshake: bool = False
    startup_timeout_ms: int | None = attrs.field(default=None, validator=optional(gt(0)))
    call_timeout_ms: int | None = attrs.field(default=None, validator=optional(gt(0)))


@attrs.frozen(kw_only=True)
class McpSettings:
    """The servers, and how long to wait for them."""

    servers: Mapping[str, ServerSettings] = attrs.Factory(dict)
    file: str | None = None
    startup_timeout_ms: int = attrs.field(default=30_000, validator=gt(0))
    call_timeout_ms: int = attrs.field(default=120_000, validator=gt(0))
