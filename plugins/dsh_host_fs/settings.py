"""The `[plugins.fs]` table."""

import os

import attrs


def _positive(default: int) -> int:
    return attrs.field(default=default, validator=attrs.validators.gt(0))


@attrs.frozen
class FsSettings:
    """Where the tools work, and how much one call may return."""

    root: str = "."
    max_lines: int = _positive(2000)
    max_line_length: int = _positive(2000)
    max_paths: int = _positive(1000)
    max_matches: int = _positive(250)
    max_match_length: int = _positive(400)
    max_output_bytes: int = _positive(48_000)
    max_image_bytes: int = _positive(3_750_000)  # 5 MB as base64
    max_file_bytes: int = _positive(10_000_000)
    overwrite_unread: bool = False
    search_timeout_ms: int = _positive(30_000)
    workers: int = _positive(min(os.process_cpu_count() or 1, 8))
