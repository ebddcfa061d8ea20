"""The events of one agent, in order."""

import time
from collections.abc import Callable, Sequence

from dsh_host.contract.events import SessionEvent
from dsh_host.values.frozen import NO_ITEMS, JsonValue, ReadOnlyList, freeze

_HOST_ONLY = ("tool/", "step/", "approval/asked", "approval/decided", "approval/standing")


class Session:
    """An append-only log."""

    def __init__(self, redact: Callable[[JsonValue], JsonValue]) -> None:
        self._redact = redact
        self._events: ReadOnlyList[SessionEvent] = ReadOnlyList()
        self._by_type: dict[str, ReadOnlyList[SessionEvent]] = {}

    @property
    def events(self) -> Sequence[SessionEvent]:
        """Every event so far: a live, read-only list."""
        return self._events

    def of_type(self, type: str) -> Sequence[SessionEvent]:
        """The events of one type so far."""
        return self._by_type.get(type, NO_ITEMS)

    async def append(self, type: str, data: object) -> SessionEvent:
        """Add an event of your own. `data` must be JSON; it is copied and redacted."""
        if not isinstance(type, str) or not type:
            raise TypeError(f'an event needs a type such as "my-plugin/noted", not {type!r}')
        if type.startswith(_HOST_ONLY):
            raise ValueError(f'only the host writes "{type}" events: prefix yours with your plugin\'s name')
        return self.record(type, self._redact(freeze(data)))

    def record(self, type: str, data: JsonValue, *, answers: int | None = None) -> SessionEvent:
        """Add one of the host's events, with frozen data. `answers` is the `seq` of a result's call."""
        now, seq = time.time_ns() // 1_000_000, len(self._events)
        if answers is None:
            event = SessionEvent(type, seq, now, data)
        else:
            event = SessionEvent(type, seq, now, data, "append", ReadOnlyList([answers]))
        list.append(self._events, event)
        if type not in self._by_type:
            self._by_type[type] = ReadOnlyList()
        list.append(self._by_type[type], event)
        return event
