"""`check_store`: the conformance test of a `SessionStore`."""

import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

import anyio

from dsh_host.contract.events import SessionEvent
from dsh_host.contract.hookspecs import hookimpl
from dsh_host.contract.storage import ApprovalPending, SessionConflict, SessionStore
from dsh_host.host.host import open_host
from dsh_host.session.codec import dump_event
from dsh_host.values.errors import innermost
from dsh_host.values.frozen import JsonValue, freeze
lazy from dsh_host.authoring.decorator import tool

_AWKWARD: list[JsonValue] = [
    None,
    "quotes '\" \\ %s :name ?, lines \n \r\n \u2028 \x85, NUL \0, é \U0001f600",
    "a lone surrogate \ud800",
    [2**53 + 1, -(2**64), 10**400],
    [1, 1.0, True, -0.0, 0.1, 1e300, 5e-324],
    {"b": {}, "a": [], "": None},
    "long " * 100_000,
]
_ODD_ENDINGS = [
    "",
    "a",
    "A",
    "a ",
    "_",
    "%",
    "/",
    "/../a",
    "'",
    "\0",
    "\n",
    "é",
    "e\u0301",
    "\ud800",
    "\ud801",
]
_ODD_ENDINGS += ["x" * 5000 + "1", "x" * 5000 + "2"]
_RACERS = 4


async def check_store(open_store: Callable[[], SessionStore], *, timeout: float = 60) -> list[str]:
    """Test a store on the running loop. Returns the rules that it kept, or raises `AssertionError`.

    Each call of `open_store` must give a new store over the same storage, as another process would have.
    The sessions that this leaves behind have ids that start with `check-`. `timeout` is for each rule.
    """
    __tracebackhide__ = True
    first, second = open_store(), open_store()
    rules = _RULES + _CLAIM_RULES if hasattr(first, "claim") else _RULES
    names, faults = [rule.__name__[1:].replace("_", "-") for rule in rules], []
    for name, rule in zip(names, rules, strict=True):
        try:
            with anyio.fail_after(timeout):
                await rule(first, second, f"check-{uuid.uuid4().hex}")
        except Exception as error:
            cause = innermost(error)
            happened = cause if isinstance(cause, _Broken) else f"it raised {cause!a:.300}"
            faults.append(f"{name}: {rule.__doc__}\n    {happened}")
    if faults:
        raise AssertionError("\n".join([f"{first!r} broke {len(faults)} of {len(rules)} rules", *faults]))
    return names


class _Broken(Exception):
    pass


def _events(start: int, *data: JsonValue) -> list[SessionEvent]:
    return [
        SessionEvent("check/event", seq, 2**41 - seq, freeze(each)) for seq, each in enumerate(data, start)
    ]


async def _expect(store: SessionStore, id: str, events: Sequence[SessionEvent]) -> None:
    # As text, which tells 1 from 1.0 and keeps the order of members.
    found, wanted = list(map(dump_event, await store.load(id))), list(map(dump_event, events))
    if len(found) != len(wanted):
        raise _Broken(f"load({id!a:.80}) gave {len(found)} events, not {len(wanted)}")
    for got, expected in zip(found, wanted, strict=True):
        if got != expected:
            raise _Broken(f"load({id!a:.80}) gave {got:.200}, not {expected:.200}")


async def _expect_conflict(attempt: Awaitable[object], what: str) -> None:
    with suppress(SessionConflict):
        await attempt
        raise _Broken(f"{what} did not raise SessionConflict")


async def _starts_empty(first: SessionStore, second: SessionStore, id: str) -> None:
    """A new session has no events, and appending none leaves it so."""
    await _expect(first, id, [])
    await first.append(id, [], expected_seq=0)
    await _expect(second, id, [])
    await second.append(id, _events(0, "first"), expected_seq=0)


async def _keeps_order(first: SessionStore, second: SessionStore, id: str) -> None:
    """Once append has returned, every store loads its events, in order."""
    events: list[SessionEvent] = []
    for store, count in [(first, 1), (second, 12), (first, 0), (first, 1200)]:
        more = _events(len(events), *range(count))
        await store.append(id, more, expected_seq=len(events))
        events += more
        await _expect(first, id, events)
        await _expect(second, id, events)


async def _keeps_values(first: SessionStore, second: SessionStore, id: str) -> None:
    """Every field and every JSON value comes back exactly."""
    events = _events(0, *_AWKWARD)
    events.append(SessionEvent("check/é\0", len(events), 0, None, "append", freeze([0])))
    await first.append(id, events, expected_seq=0)
    await _expect(second, id, events)


async def _loads_a_snapshot(first: SessionStore, second: SessionStore, id: str) -> None:
    """What load returned does not grow with later appends."""
    await first.append(id, _events(0, "before"), expected_seq=0)
    loaded = await first.load(id)
    await first.append(id, _events(1, "after"), expected_seq=1)
    if len(loaded) != 1:
        raise _Broken(f"it now has {len(loaded)} events, not 1")


async def _keeps_sessions_apart(first: SessionStore, second: SessionStore, id: str) -> None:
    """An id is any text, and no two name the same session."""
    for ending in _ODD_ENDINGS:
        await _expect(first, id + ending, [])
        await first.append(id + ending, _events(0, ascii(ending)), expected_seq=0)
    for ending in _ODD_ENDINGS:
        await _expect(second, id + ending, _events(0, ascii(ending)))


async def _refuses_stale_appends(first: SessionStore, second: SessionStore, id: str) -> None:
    """With a wrong expected_seq, append raises SessionConflict and adds nothing, even given no events."""
    await _expect_conflict(
        first.append(id, _events(1, "x"), expected_seq=1), "expected_seq=1 for a new session"
    )
    events = _events(0, "a", "b")
    await first.append(id, events[:1], expected_seq=0)
    await second.append(id, events[1:], expected_seq=1)
    for seq in (0, 1, 3):
        for more in (_events(seq, "x", "y", "z"), []):
            what = f"appending {len(more)} events to 2, with expected_seq={seq},"
            await _expect_conflict(first.append(id, more, expected_seq=seq), what)
            await _expect(second, id, events)


async def _lets_one_racer_win(first: SessionStore, second: SessionStore, id: str) -> None:
    """Of several appends at once with one expected_seq, exactly one succeeds."""
    stored: list[SessionEvent] = []

    async def race(store: SessionStore, seq: int, racer: int) -> None:
        with suppress(SessionConflict):
            await store.append(id, events := _events(seq, racer, racer), expected_seq=seq)
            stored.extend(events)

    for seq in range(0, 10, 2):
        async with anyio.create_task_group() as racers:
            for racer in range(_RACERS):
                racers.start_soon(race, (first, second)[racer % 2], seq, racer)
        if len(stored) != seq + 2:
            raise _Broken(f"{(len(stored) - seq) // 2} of {_RACERS} succeeded")
        await _expect(second, id, stored)


class _Deferrer:
    @hookimpl
    async def approval_request(self) -> str:
        return "deferred"


async def _resumes_once(first: SessionStore, second: SessionStore, id: str) -> None:
    """A host can defer a call, and of two agents that then approve it only the first runs it."""
    runs = []

    @tool(needs_approval=True)
    async def deploy() -> None:
        """Have an effect."""
        runs.append(id)

    reply = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "deploy", "input": {}}]}
    async with AsyncExitStack() as stack:
        one, other = [
            await stack.enter_async_context(open_host(tools=[deploy], plugins=[_Deferrer()], autoload=False))
            for _ in range(2)
        ]
        async with one.agent(id, session=first) as agent, agent.step("anthropic") as step:
            with suppress(ApprovalPending):
                await step.run(reply)
        async with other.agent(id, session=first) as late:
            async with one.agent(id, session=second) as early:
                await early.resume({"c": "allowed-once"})
            await _expect_conflict(late.resume({"c": "allowed-once"}), "the second resume")
    if len(runs) != 1:
        raise _Broken(f"the call ran {len(runs)} times")


async def _claims_keep_writers_out(first: Any, second: Any, id: str) -> None:
    """A claim refuses other claims and other stores' appends, and hinders no reader or other session."""
    events = _events(0, "a")
    await first.claim(id)
    try:
        await _expect_conflict(first.claim(id), "a second claim through the same store")
        await _expect_conflict(second.claim(id), "another store's claim")
        await _expect_conflict(second.append(id, events, expected_seq=0), "another store's append")
        await first.append(id, events, expected_seq=0)
        await _expect_conflict(first.append(id, events, expected_seq=0), "the holder's stale append")
        await _expect(second, id, events)
        await second.claim(f"{id}-other")
        await second.release(f"{id}-other")
        await second.release(id)
        await _expect_conflict(second.claim(id), "a claim after a release by a store that held nothing")
    finally:
        await first.release(id)


async def _releases_claims(first: Any, second: Any, id: str) -> None:
    """After release, any store can claim the session and go on from its last event."""
    for seq, store in enumerate([first, second, first]):
        await store.claim(id)
        try:
            await store.append(id, _events(seq, seq), expected_seq=seq)
        finally:
            await store.release(id)
    await _expect(second, id, _events(0, 0, 1, 2))


type _Rule = Callable[[SessionStore, SessionStore, str], Awaitable[None]]

_RULES: list[_Rule] = [
    _starts_empty,
    _keeps_order,
    _keeps_values,
    _loads_a_snapshot,
    _keeps_sessions_apart,
    _refuses_stale_appends,
    _lets_one_racer_win,
    _resumes_once,
]
_CLAIM_RULES: list[_Rule] = [_claims_keep_writers_out, _releases_claims]
