"""The host's own settings: the top level of the configuration."""

from typing import Any, Literal

import attrs

from dsh_host.values.frozen import DEFAULT_MAX_DEPTH


def _count(default: int, *, most: int | None = None) -> Any:
    checks = [attrs.validators.ge(1), *([attrs.validators.le(most)] if most else [])]
    return attrs.field(default=default, validator=checks)


@attrs.frozen(kw_only=True)
class HostSettings:
    max_parallel_tool_calls: int = _count(10)
    max_json_depth: int = _count(DEFAULT_MAX_DEPTH, most=400)  # validators recurse, on Python's stack
    max_argument_bytes: int = _count(16 * 1024 * 1024)
    max_batch_calls: int = _count(10_000)
    max_call_depth: int = _count(16)
    repair_arguments: bool = True
    mask_errors: bool = False
    approval: Literal["ask", "never"] = "ask"
    loop: Literal["trio", "asyncio"] = "trio"
