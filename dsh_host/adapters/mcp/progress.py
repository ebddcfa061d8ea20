"""A call's progress, as the notifications that its client asked for."""

import math
from typing import Any

from mcp.server import ServerRequestContext
from mcp_types import LoggingMessageNotification, LoggingMessageNotificationParams

from dsh_host import Progress
from dsh_host.values.text import well_formed


def wants_progress(request: ServerRequestContext[Any]) -> bool:
    return request.meta is not None and request.meta.get("progress_token") is not None


class Reporter:
    def __init__(self, call_id: str) -> None:
        self._call_id = call_id
        self._last: float | None = None

    async def send(self, request: ServerRequestContext[Any], event: Progress, *, logs: bool) -> None:
        message = event.message and well_formed(event.message)
        if wants_progress(request):
            await request.session.report_progress(*self._numbers(event), message)
        elif logs and message:
            entry = LoggingMessageNotificationParams(level="info", data=message)
            await request.session.send_notification(
                LoggingMessageNotification(params=entry), request.request_id
            )

    def _numbers(self, event: Progress) -> tuple[float, float | None]:
        """MCP wants a number that grows with each report, even one that has none or is a nested call's."""
        done, total = (event.done, event.total) if event.call_id == self._call_id else (None, None)
        if self._last is not None and (done is None or done <= self._last):
            done = self._last + max(1e-6, math.ulp(self._last))
        self._last = done or 0
        return self._last, total
