"""The `[plugins.shell]` table."""

from collections.abc import Iterable, Mapping

import attrs
from attrs.validators import gt


def _variable_names(settings: object, field: object, names: Iterable[str]) -> None:
    for name in names:
        if not (name.isascii() and name.isidentifier()):
            raise ValueError(f"{name!r} is not the name of an environment variable")


def _without_nul(settings: object, field: object, variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if "\0" in value:
            raise ValueError(f"the value of {name} has a NUL")


@attrs.frozen
class ShellSettings:
    """Where commands run, what they can reach, and how much one may cost."""

    root: str | None = None
    sandbox: bool = True
    network: bool = False
    readable: list[str] = attrs.Factory(list)
    writable: list[str] = attrs.Factory(list)
    protect: list[str] = attrs.Factory(list)
    pass_env: list[str] = attrs.field(factory=list, validator=_variable_names)
    env: dict[str, str] = attrs.field(factory=dict, validator=[_variable_names, _without_nul], repr=False)
    timeout_ms: int = attrs.field(default=120_000, validator=gt(0))
    max_timeout_ms: int = attrs.field(default=600_000, validator=gt(0))
    max_output_bytes: int = attrs.field(default=30_000, validator=gt(1))
    max_progress_bytes: int = attrs.field(default=1 << 20, validator=gt(0))
    max_temp_bytes: int = attrs.field(default=1 << 30, validator=gt(0))
