"""The `[plugins.redact]` table."""

from collections.abc import Sequence

import attrs
from attrs.validators import ge, instance_of, min_len


def _strings() -> Sequence[str]:
    return attrs.field(default=(), validator=instance_of((list, tuple)))


@attrs.frozen(kw_only=True)
class RedactSettings:
    """`env` and `optional_env` name environment variables; `patterns` are regular expressions."""

    env: Sequence[str] = _strings()
    optional_env: Sequence[str] = _strings()
    patterns: Sequence[str] = _strings()
    replacement: str = attrs.field(default="[REDACTED]", validator=min_len(1))
    min_length: int = attrs.field(default=8, validator=ge(1))
