"""What goes to a worker, and what comes back. The user's objects travel as bytes, which Dask leaves alone."""

import attrs

from dsh_host import UserMessage
from dsh_host_dask.raised import Raised


@attrs.frozen(kw_only=True, repr=False)
class Job:
    name: str
    call_id: str
    root_call_id: str
    body: bytes
    arguments: bytes
    loop: str


@attrs.define(repr=False)
class Outcome:
    """With neither a value nor an exception, the body stopped because of its signal."""

    value: bytes | None = None
    raised: Raised | None = None
    signalled: bool = False
    contexts: list[UserMessage] = attrs.Factory(list)
    concluded: bool = False
