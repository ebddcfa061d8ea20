"""Reading the configuration: the host's settings, and a table for each plugin."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
lazy import datetime
lazy import tomllib

import attrs

from dsh_host.contract.settings import HostSettings
from dsh_host.values.errors import ConfigError, describe_exception
from dsh_host.values.frozen import NotJsonError, freeze
from dsh_host.values.text import did_you_mean, dump_json
lazy from dsh_host.schema.hints import shape_of
lazy from dsh_host.schema.repair import repair_arguments
lazy from dsh_host.schema.validation import compile_schema

type ConfigSource = Mapping[str, Any] | str | os.PathLike[str] | None

_ENV_REFERENCE = re.compile(r"(\$?)\$\{env:([^}]*)\}")
_SWITCHES = ("enabled", "optional")
_UNDECLARED = re.compile(r'"(.*)" is not a declared property \(additionalProperties: false\)(?:: (.*))?')


@attrs.frozen
class PluginTable:
    """`[plugins.NAME]`: the host's two switches, and the plugin's own settings."""

    values: Mapping[str, Any] = attrs.field(repr=False)
    enabled: bool = True
    optional: bool = False


class Config:
    def __init__(self, source: ConfigSource) -> None:
        self.path = (
            None if source is None or isinstance(source, Mapping) else Path(source).expanduser().absolute()
        )
        self._folder = self.path.parent if self.path else None
        self._secrets: dict[str, str] = {}
        """Each expanded value, and the reference to show in its place."""
        top = dict(_read(self.path) if self.path else source or {})  # type: ignore[arg-type]
        tables = top.pop("plugins", {})
        if not isinstance(tables, Mapping):
            raise self.error("plugins must be a table, with a [plugins.NAME] table for each plugin")
        for key, value in top.items():
            if hint := did_you_mean(str(key), ["plugins"]):
                raise self.error(unknown_key(key, hint))
            if isinstance(value, Mapping):
                raise self.error(f"unknown table [{key}]: a plugin's settings go in [plugins.{key}]")
        self.settings = self.structure(HostSettings, self.expand(top, ""), "")
        self.tables = {name: self._table(name, table) for name, table in tables.items()}

    def error(self, message: str) -> ConfigError:
        return ConfigError(self.scrub(f"{self.path or 'config'}: {message}"))

    @property
    def has_secrets(self) -> bool:
        return bool(self._secrets)

    def scrub(self, text: str) -> str:
        """`text` with each expanded value put back as its reference."""
        if not self._secrets:
            return text
        longest_first = sorted(self._secrets, key=len, reverse=True)
        return re.sub("|".join(map(re.escape, longest_first)), lambda found: self._secrets[found[0]], text)

    def resolve_path(self, path: str | os.PathLike[str]) -> Path:
        return (self._folder or Path.cwd()) / Path(path).expanduser()

    def expand(self, value: Any, key: str) -> Any:
        """A JSON copy of `value`, with each `${env:NAME}` replaced."""
        if isinstance(value, Mapping):
            return {name: self.expand(each, f"{key}.{name}".lstrip(".")) for name, each in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.expand(each, f"{key}[{index}]") for index, each in enumerate(value)]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, str):
            return _ENV_REFERENCE.sub(lambda found: self._look_up(found, key), value)
        return value.isoformat() if isinstance(value, (datetime.date, datetime.time)) else value

    def _look_up(self, reference: re.Match[str], key: str) -> str:
        escaped, name = reference.groups()
        if escaped:
            return reference[0][1:]
        if (value := os.environ.get(name)) is None:
            raise self.error(f"{key} needs the environment variable {name}, which is not set")
        if value:
            self._secrets |= dict.fromkeys((value, dump_json(value)[1:-1], repr(value)[1:-1]), reference[0])
        return value

    def structure[T](self, kind: type[T], values: Mapping[str, Any], key: str) -> T:
        """Settings as an instance of `kind`. They are validated first, since cattrs would coerce them."""
        try:
            frozen = freeze(values)
        except NotJsonError as error:
            raise self.error(error.describe(key or "config")) from None
        if not frozen:
            try:
                return kind()  # spares a host with no settings the import of cattrs
            except TypeError:
                pass
        shape = shape_of(kind)
        schema = compile_schema(shape.schema, "full")
        if not schema.accepts(frozen):
            # The environment has only strings to give for a number or a flag.
            mended = repair_arguments(schema, frozen, 128) if self._secrets else None
            if mended is None or not self._differ_only_in_secrets(frozen, mended):
                raise self.error("; ".join(map(_in_toml_terms, schema.violations(frozen, key))))
            frozen = mended
        try:
            return shape.load(frozen)  # type: ignore[no-any-return]
        except Exception as error:
            reason = "; ".join(getattr(error, "violations", None) or [describe_exception(error)])
        raise self.error(f"[{key}] {reason}" if key else reason)

    def _differ_only_in_secrets(self, given: Any, mended: Any) -> bool:
        same = self._differ_only_in_secrets
        if isinstance(given, dict):
            return all(name in mended and same(each, mended[name]) for name, each in given.items())
        if isinstance(given, list):
            return all(map(same, given, mended, strict=True))
        return given == mended or given in self._secrets

    def _table(self, name: str, table: object) -> PluginTable:
        key = f"plugins.{name}"
        if not isinstance(table, Mapping):
            raise self.error(f"{key} must be a table: to turn the plugin off, put enabled = false in [{key}]")
        values = dict(table)
        switches = {switch: values.pop(switch) for switch in _SWITCHES if switch in values}
        for switch, value in switches.items():
            if not isinstance(value, bool):
                raise self.error(f"{key}.{switch} must be true or false")
        return PluginTable(self.expand(values, key) if switches.get("enabled", True) else {}, **switches)


def unknown_key(key: str, hint: str | None) -> str:
    """The plugin's own settings class knows nothing of the host's switches, so they are suggested here."""
    table, _, name = key.rpartition(".")
    if table.count(".") == 1 and not (hint and hint.endswith("?")):
        hint = did_you_mean(name, _SWITCHES) or hint
        if name in attrs.fields_dict(HostSettings):
            hint = "it belongs at the top of the file, before any table"
    return f'unknown key "{key}"' + (f": {hint}" if hint else "")


def _in_toml_terms(violation: str) -> str:
    if undeclared := _UNDECLARED.fullmatch(violation):
        return unknown_key(*undeclared.groups())
    return (
        violation.replace("required property", "key").replace("an object", "a table").replace(" or null", "")
    )


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"{path}: cannot read the config: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path}: the config is not UTF-8 (byte {error.start}): save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: the config is not valid TOML: {error}") from None
