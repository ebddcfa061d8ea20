"""The JSON file in which Claude, Cursor and VS Code keep their servers."""

import json
import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import json5

from dsh_host import ConfigError
from dsh_host_mcp.settings import ServerSettings

MAX_BYTES = 256 * 1024
_VARIABLE = re.compile(
    r"\$\{(?:(?P<name>/|(?:env:)?[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?|[A-Za-z]+:[A-Za-z_][^}]*)\}"
)
_TYPES = {"stdio": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
_OTHER_SPELLINGS = {"serverUrl": "url", "httpUrl": "url", "includeTools": "include"}
_EXCLUDING = ("exclude", "excludeTools", "disabledTools")
_COMMAND_LINE = re.compile(r"[\w.-]+ [^\\]*")
"""It begins with a bare name, so it is no path with a space in it."""


class BadEntry(Exception):
    """One server of the file cannot be used."""


def read_entries(path: Path) -> dict[str, Any]:
    """Each server's entry, by name."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ConfigError(f"{path} is over the limit of {MAX_BYTES // 1024} KiB for a file of servers")
        top = json5.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 (byte {error.start}): save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        reason = str(error).replace("<string>:", "line ")
        raise ConfigError(f"{path} is not valid JSON: {reason}") from None
    groups = [top[key] for key in ("servers", "mcpServers") if key in top] if isinstance(top, dict) else []
    if not groups or not all(isinstance(group, dict) for group in groups):
        raise ConfigError(f'{path} must have an object of servers, by name, under "mcpServers" or "servers"')
    return {name: entry for group in groups for name, entry in group.items()}


def project_of(path: Path) -> Path | None:
    """The project that the file belongs to, if it lies where an editor keeps a project's own."""
    folder = path.parent
    if folder.name in (".vscode", ".cursor"):
        folder = folder.parent
    elif path.name != ".mcp.json":
        return None
    return None if folder == Path.home() else folder


class Entry:
    """One server of the file. Only what the TOML table leaves unsaid is read and expanded."""

    def __init__(self, entry: object, workspace: Path) -> None:
        if not isinstance(entry, dict):
            raise BadEntry("its entry must be an object")
        self._entry = {
            _OTHER_SPELLINGS.get(key, key): each for key, each in entry.items() if each is not None
        }
        self._workspace = workspace
        self.secrets: dict[str, str] = {}
        """Each value taken from the environment, and the reference to show in its place."""

    def beneath(self, table: ServerSettings) -> ServerSettings:
        if not (self._enabled() if table.enabled is None else table.enabled):
            return attrs.evolve(table, enabled=False)
        if "envFile" in self._entry and not table.env:
            raise BadEntry('"envFile" is not read: set env in its TOML table')
        if table.command is None:
            self._split_command()
        readers = {
            **dict.fromkeys(("command", "cwd", "url"), self._text),
            **dict.fromkeys(("args", "include"), self._texts),
            "type": self._type,
        }
        found: dict[str, Any] = {
            key: read(key, self._entry[key])
            for key, read in readers.items()
            if key in self._entry and getattr(table, key) is None
        }
        found.setdefault("cwd", table.cwd or str(self._workspace))
        excluded = [name for key in _EXCLUDING for name in self._texts(key, self._entry.get(key, []))]
        return attrs.evolve(
            table,
            **found,
            env=self._pairs("env", table.env),
            headers=self._pairs("headers", table.headers),
            exclude=[*excluded, *(table.exclude or ())],
        )

    def _split_command(self) -> None:
        """People paste a whole command line, as in `npx -y server`."""
        line = self._entry.get("command")
        if isinstance(line, str) and _COMMAND_LINE.fullmatch(line) and not self._entry.get("args"):
            try:
                self._entry["command"], *self._entry["args"] = shlex.split(line)
            except ValueError:
                raise BadEntry('"command" has a quote that is not closed') from None

    def _enabled(self) -> bool:
        disabled, enabled = self._entry.get("disabled", False), self._entry.get("enabled", True)
        if not (isinstance(disabled, bool) and isinstance(enabled, bool)):
            raise BadEntry('"disabled" and "enabled" must be true or false')
        return enabled and not disabled

    def _type(self, key: str, value: object) -> str:
        if kind := _TYPES.get(re.sub("[-_]", "", self._text(key, value).lower())):
            return kind
        raise BadEntry('"type" must be "stdio", "http" or "sse"')

    def _pairs(self, key: str, overrides: Mapping[str, str]) -> dict[str, str]:
        pairs = self._entry.get(key, {})
        if not isinstance(pairs, dict):
            raise BadEntry(f'"{key}" must be an object')
        kept = {name: each for name, each in pairs.items() if each is not None and name not in overrides}
        return {name: self._text(f"{key}.{name}", each) for name, each in kept.items()} | dict(overrides)

    def _texts(self, key: str, value: object) -> list[str]:
        if not isinstance(value, list):
            raise BadEntry(f'"{key}" must be a list')
        return [self._text(f"{key}[{index}]", each) for index, each in enumerate(value)]

    def _text(self, key: str, value: object) -> str:
        if isinstance(value, (int, float)):
            return json.dumps(value)
        if not isinstance(value, str):
            raise BadEntry(f'"{key}" must be a string')
        return _VARIABLE.sub(lambda found: self._look_up(key, found), value)

    def _look_up(self, key: str, reference: re.Match[str]) -> str:
        match reference["name"]:
            case None:
                raise BadEntry(
                    f'"{key}" uses {reference[0]}, which only the editor can fill in: '
                    "use ${env:NAME} there, or set it in the server's TOML table"
                )
            case "workspaceFolder" | "workspaceRoot":
                return str(self._workspace)
            case "workspaceFolderBasename":
                return self._workspace.name
            case "userHome":
                return str(Path.home())
            case "pathSeparator" | "/":
                return os.sep
        name = reference["name"].removeprefix("env:")
        if value := os.environ.get(name):
            self.secrets[value] = f"${{env:{name}}}"
        elif reference["default"] is not None:
            value = reference["default"]
        if value is None:
            raise BadEntry(f'"{key}" needs the environment variable {name}, which is not set')
        return value
