"""The events of one agent, in order."""

import time
from collections.abc import Callable, Sequence

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.storage import SessionError
from dsh_host.values.frozen import NO_ITEMS, JsonValue, ReadOnlyList, freeze
lazy from dsh_host.session.history import LoggedStep, last_position, read_steps
lazy from dsh_host.session.saving import Saver
lazy from dsh_host.session.shapes import POLICY, RESERVED, Checker


class Session:
    """An append-only log, which is also kept in a store if the agent has one."""

    def __init__(
        self, redact: Callable[[JsonValue], JsonValue], saver: Saver | None = None, keep: int | None = None
    ) -> None:
        self._redact = redact
        self._keep = keep
        self._events: ReadOnlyList[SessionEvent] = ReadOnlyList()
        self._by_type: dict[str, ReadOnlyList[SessionEvent]] = {}
        self.saver = saver
        self.is_loaded = saver is None
        self.next_seq = 0
        self.position = 1, 0
        """The current turn, and the last step that was taken in it."""
        self.unfinished: list[LoggedStep] = []
        """Steps with unanswered calls that nothing is running: left by a crash, or waiting for approval."""
        self.taps: dict[object, list[SessionEvent]] = {}
        """Each running step's copy of the new events, which `keep` cannot trim."""

    @property
    def events(self) -> Sequence[SessionEvent]:
        """Every event so far, or at least the last `keep_events`: a live, read-only list."""
        return self._events

    def of_type(self, type: str) -> Sequence[SessionEvent]:
        """The events of one type so far, or at least the last `keep_events` of them."""
        return self._by_type.get(type, NO_ITEMS)

    async def append(self, type: str, data: object) -> SessionEvent:
        """Add an event of your own, and store it. `data` must be JSON; it is copied and redacted."""
        if not isinstance(type, str) or not type:
            raise TypeError(f'an event needs a type such as "my-plugin/noted", not {type!r}')
        if type.startswith(RESERVED) and type != POLICY:
            raise ValueError(f'only the host writes "{type}" events: prefix yours with your plugin\'s name')
        frozen = freeze(data)
        if type == POLICY and not (isinstance(frozen, dict) and frozen.get("policy") in ("ask", "never")):
            raise ValueError(f'"{POLICY}" takes {{"policy": "ask"}} or {{"policy": "never"}}')
        if self.saver is None:
            return self.record(type, self._redact(frozen))
        await self.load()
        event = self.record(type, self._redact(frozen))
        await self.saver.flush()
        return event

    def record(self, type: str, data: JsonValue, *, answers: int | None = None) -> SessionEvent:
        """Add one of the host's events, with frozen data. `answers` is the `seq` of a result's call."""
        now = time.time_ns() // 1_000_000
        if answers is None:
            event = SessionEvent(type, self.next_seq, now, data)
        else:
            event = SessionEvent(type, self.next_seq, now, data, "append", ReadOnlyList([answers]))
        self._hold(event)
        for tap in self.taps.values():
            tap.append(event)
        if self.saver is not None:
            self.saver.unsaved.append(event)
        return event

    def _hold(self, event: SessionEvent) -> None:
        self.next_seq += 1
        if event.type not in self._by_type:
            self._by_type[event.type] = ReadOnlyList()
        for events in (self._events, self._by_type[event.type]):
            list.append(events, event)
            if self._keep is not None and len(events) > 2 * self._keep:
                list.__delitem__(events, slice(-self._keep))

    async def load(self) -> None:
        """Read the stored events, once."""
        if self.is_loaded or self.saver is None:
            return
        events = await self.saver.load()
        if self.is_loaded:  # by another task, meanwhile
            return
        _check_loaded(events)
        steps = read_steps(events)
        for event in events:
            self._hold(event)
        self.saver.saved, self.is_loaded = len(events), True
        self.unfinished = [step for step in steps if not step.is_finished]
        self.position = last_position(steps)


def _check_loaded(events: object) -> None:
    """A store may be anybody's, and a marker that it lost would make a call that ran pass for unstarted."""
    if not (isinstance(events, Sequence) and all(isinstance(each, SessionEvent) for each in events)):
        raise SessionError("a store's load must return a list of events, such as load_event gives")
    checker = Checker()
    try:
        for event in events:
            checker.take(event)
    except SessionError as error:
        raise SessionError(
            f"the stored events do not fit together, at event {checker.count}: {error}"
        ) from None
