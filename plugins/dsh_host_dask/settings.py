"""`[plugins.dask]`."""

import re
from collections.abc import Sequence

import attrs
from attrs.validators import ge, gt, optional

_ADDRESS = re.compile(r"((tcp|tls)://)?([\w.-]+|\[[\w:.%]+\]):\d{1,5}")


@attrs.frozen(kw_only=True)
class DaskSettings:
    tools: Sequence[str] = ()
    address: str | None = attrs.field(default=None)
    workers: int | None = attrs.field(default=None, validator=optional(ge(1)))
    threads: int | None = attrs.field(default=None, validator=optional(ge(1)))
    scheduler_timeout_ms: float = attrs.field(default=5000, validator=gt(0))

    @address.validator
    def _check_address(self, _: object, address: str | None) -> None:
        if address is None:
            return
        if not _ADDRESS.fullmatch(address):
            raise ValueError('"address" must be tcp://HOST:PORT or tls://HOST:PORT')
        if self.workers or self.threads:
            raise ValueError('"workers" and "threads" size a local cluster, so they cannot go with "address"')
