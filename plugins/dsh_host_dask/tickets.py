"""On the scheduler: lets each call's body start once, and passes on its signal.

Dask runs a task again when its worker or its result is lost, whatever `retries` says, and cannot stop a
running one. So the host takes out a ticket for each task, which a worker must claim before the body starts.
"""

import asyncio
from typing import Any

import attrs
from distributed import Scheduler, SchedulerPlugin

LOST = "lost"
PROGRESS = "progress"


def topic_of(client: str) -> str:
    """Where a host hears of progress and of lost workers."""
    return f"dsh-host-{client}"


@attrs.define
class _Ticket:
    client: str
    claimed: bool = False
    stopped: asyncio.Event = attrs.Factory(asyncio.Event)
    reason: bytes | None = None


class Tickets(SchedulerPlugin):
    name = "dsh-host-tickets"
    idempotent = True  # hosts that share a scheduler share this too

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._tickets: dict[object, _Ticket] = {}
        scheduler.handlers.update(
            dsh_host_issue=self._issue,
            dsh_host_claim=self._claim,
            dsh_host_watch=self._watch,
            dsh_host_stop=self._stop,
        )

    def _issue(self, key: str, client: str) -> bool:
        self._tickets[key] = _Ticket(client)
        self._scheduler.subscribe_topic(topic_of(client), client)
        return True

    def _claim(self, key: str, worker: str) -> bool:
        ticket, task = self._tickets.get(key), self._scheduler.tasks.get(key)
        if ticket is None or ticket.claimed or ticket.stopped.is_set():
            return False
        ticket.claimed = bool(task and task.processing_on and task.processing_on.address == worker)
        return ticket.claimed

    async def _watch(self, key: str) -> bytes | None:
        """Wait until the body should stop, or has, and give the reason."""
        if (ticket := self._tickets.get(key)) is None:
            return None
        await ticket.stopped.wait()
        return ticket.reason

    def _stop(self, key: str, reason: bytes | None) -> bool:
        """Whether it is certain that the body has not started. It never will now."""
        if (ticket := self._tickets.get(key)) is None:
            return False
        ticket.reason = reason
        ticket.stopped.set()
        return not ticket.claimed

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        if (ticket := self._tickets.get(key)) is None:
            return
        if finish == "forgotten":
            self._tickets.pop(key).stopped.set()
        elif finish == "waiting" and ticket.claimed:  # there may be no worker left to be refused
            self._scheduler.log_event(topic_of(ticket.client), {"action": LOST, "key": key})

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        for key in [key for key, ticket in self._tickets.items() if ticket.client == client]:
            self._tickets.pop(key).stopped.set()
