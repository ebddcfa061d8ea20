"""The `[plugins.permissions]` table."""

from collections.abc import Sequence

import attrs


def _rules() -> Sequence[str]:
    # A lone string is a sequence too, and would be read as one rule for each letter.
    return attrs.field(default=(), validator=attrs.validators.instance_of((list, tuple)))


@attrs.frozen(kw_only=True)
class PermissionsSettings:
    """Each rule is `name`, `name(pattern)` or `name(argument=pattern)`."""

    allow: Sequence[str] = _rules()
    ask: Sequence[str] = _rules()
    deny: Sequence[str] = _rules()
