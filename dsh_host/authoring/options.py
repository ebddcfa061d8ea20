"""Refuses an optional field of the wrong kind at once. Some would not fail until a policy first read them."""

from collections.abc import Mapping

from dsh_host.contract.callbacks import is_async_callable
from dsh_host.contract.definitions import check_timeout
from dsh_host.contract.subjects import ToolHints

_FLAGS = ("concurrency_safe", "is_concurrency_safe", "needs_approval")


def check_options(name: str, options: Mapping[str, object]) -> None:
    """Any option that is not named here is a callback."""
    for key, value in options.items():
        if value is None or key in ("name", "description") or (key in _FLAGS and isinstance(value, bool)):
            continue
        if key == "timeout_ms":
            check_timeout(name, value)
        elif key == "hints":
            if not isinstance(value, ToolHints):
                raise TypeError(f'tool "{name}": hints must be a ToolHints, not {type(value).__name__}')
        elif not callable(value):
            wanted = "True, False or a function" if key in _FLAGS else "a function"
            raise TypeError(f'tool "{name}": {key} must be {wanted}, not {type(value).__name__}')
        elif is_async_callable(value):
            raise TypeError(f'tool "{name}": {key} must be a plain function: only the body may be async')
