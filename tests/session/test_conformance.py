"""`check_store` passes sound stores, and names the rule that each broken one breaks."""

import json
import re
from collections import defaultdict

import anyio
import attrs
import pytest

from dsh_host import SessionConflict
from dsh_host.testing import check_store
from support import on_both_loops


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_our_stores_keep_every_rule(place, open_store, loop):
    kept = anyio.run(check_store, lambda: open_store(place), backend=loop)
    assert {"resumes-once", "claims-keep-writers-out"} <= set(kept)


class Sound:
    def __init__(self, sessions, claims):
        self.sessions, self.claims = sessions, claims

    def key(self, id):
        return id

    def stored(self, event):
        return event

    def fits(self, id, events, expected_seq):
        return len(self.sessions[self.key(id)]) == expected_seq

    async def load(self, id):
        return self.sessions[self.key(id)][:]

    async def append(self, id, events, *, expected_seq):
        if self.claims.get(id, self) is not self or not self.fits(id, events, expected_seq):
            raise SessionConflict
        await self.write(id, events)

    async def write(self, id, events):
        self.sessions[self.key(id)] += map(self.stored, events)


class Claiming(Sound):
    async def claim(self, id):
        if id in self.claims:
            raise SessionConflict
        self.claims[id] = self

    async def release(self, id):
        if self.claims.get(id) is self:
            del self.claims[id]


class FailsOnNewSessions(Sound):
    async def load(self, id):
        return dict(self.sessions)[id][:]


class KeepsToItself(Sound):
    def __init__(self, sessions, claims):
        super().__init__(defaultdict(list), claims)


class SortsByTime(Sound):
    async def load(self, id):
        return sorted(self.sessions[id], key=lambda event: event.time)


class LoadsOnePage(Sound):
    async def load(self, id):
        return self.sessions[id][:1000]


class LoadsItsOwnList(Sound):
    async def load(self, id):
        return self.sessions[id]


class RoundsNumbers(Sound):
    def stored(self, event):
        data = json.loads(json.dumps(event.data), parse_int=lambda digits: int(float(digits[:20])))
        return attrs.evolve(event, data=data)


class NeedsUtf8(Sound):
    def stored(self, event):
        json.dumps(event.data, ensure_ascii=False).encode()
        return event


class ForgetsSources(Sound):
    def stored(self, event):
        return attrs.evolve(event, source_event_seqs=[])


class IgnoresCase(Sound):
    def key(self, id):
        return id.lower()


class CutsIds(Sound):
    def key(self, id):
        return id[:255]


class NeverConflicts(Sound):
    def fits(self, id, events, expected_seq):
        return True


class AllowsGaps(Sound):
    def fits(self, id, events, expected_seq):
        return len(self.sessions[id]) <= expected_seq


class SkipsEmptyAppends(Sound):
    def fits(self, id, events, expected_seq):
        return not events or super().fits(id, events, expected_seq)


class KeepsPartOfARefusal(Sound):
    def fits(self, id, events, expected_seq):
        if not (fits := super().fits(id, events, expected_seq)):
            self.sessions[id] += events[2:]
        return fits


class ChecksThenWrites(Sound):
    async def write(self, id, events):
        await anyio.sleep(0.01)
        await super().write(id, events)


class Hangs(Sound):
    async def write(self, id, events):
        if len(events) > 1000:
            await anyio.sleep_forever()
        await super().write(id, events)


class ClaimsNothing(Claiming):
    async def claim(self, id):
        pass


class ReleasesAnybodys(Claiming):
    async def release(self, id):
        self.claims.pop(id, None)


class NeverReleases(Claiming):
    async def release(self, id):
        pass


def opener(kind):
    sessions, claims = defaultdict(list), {}
    return lambda: kind(sessions, claims)


@on_both_loops
async def test_claims_are_tested_only_in_a_store_that_has_them():
    without, with_claims = await check_store(opener(Sound)), await check_store(opener(Claiming))
    assert with_claims == [*without, "claims-keep-writers-out", "releases-claims"]


@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        (FailsOnNewSessions, "starts-empty"),
        (KeepsToItself, "keeps-order"),
        (SortsByTime, "keeps-order"),
        (LoadsOnePage, "keeps-order"),
        (Hangs, "keeps-order"),
        (LoadsItsOwnList, "loads-a-snapshot"),
        (RoundsNumbers, "keeps-values"),
        (NeedsUtf8, "keeps-values"),
        (ForgetsSources, "keeps-values"),
        (IgnoresCase, "keeps-sessions-apart"),
        (CutsIds, "keeps-sessions-apart"),
        (NeverConflicts, "resumes-once"),
        (AllowsGaps, "refuses-stale-appends"),
        (SkipsEmptyAppends, "refuses-stale-appends"),
        (KeepsPartOfARefusal, "refuses-stale-appends"),
        (ChecksThenWrites, "lets-one-racer-win"),
        (ClaimsNothing, "claims-keep-writers-out"),
        (ReleasesAnybodys, "claims-keep-writers-out"),
        (NeverReleases, "releases-claims"),
    ],
)
async def test_a_broken_store_is_caught(kind, rule, autojump_clock):
    with pytest.raises(AssertionError) as caught:
        await check_store(opener(kind))
    assert rule in re.findall(r"^([a-z-]+): ", str(caught.value), re.MULTILINE)
