"""The `[plugins.ptc]` table."""

from typing import Literal

import attrs
from attrs.validators import gt


@attrs.frozen
class PtcSettings:
    """What the model is shown, and what one program may use."""

    mode: Literal["ptc", "both", "native"] = "ptc"
    type_check: bool = True
    timeout_ms: int = attrs.field(default=120_000, validator=gt(0))
    max_timeout_ms: int = attrs.field(default=600_000, validator=gt(0))
    max_memory_bytes: int = attrs.field(default=256 << 20, validator=gt(0))
    max_output_bytes: int = attrs.field(default=1 << 20, validator=gt(0))
    max_sub_calls: int = attrs.field(default=2048, validator=gt(0))
    max_parallel_sub_calls: int = attrs.field(default=10, validator=gt(0))
    max_programs: int = attrs.field(default=32, validator=gt(0))
