import itertools
import re

from dsh_host.wire.formats import WireNames

AWKWARD = [
    "cal.list",
    "cal_list",
    "cal/list",
    "3d_view",
    "-x",
    "a" * 70,
    "a" * 71,
    "天気",
    "a\n",
    "\ud83d",
    "",
]


def test_wire_names_are_portable_distinct_and_reversible():
    names = WireNames(AWKWARD)
    on_wire = [names.to_wire(name) for name in AWKWARD]
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in on_wire)
    assert len(set(on_wire)) == len(AWKWARD)
    assert [names.from_wire(name) for name in on_wire] == AWKWARD


def test_portable_and_unknown_names_are_unchanged():
    names = WireNames(AWKWARD)
    assert names.to_wire("cal_list") == names.from_wire("cal_list") == "cal_list"
    assert names.from_wire("no.such") == "no.such"


def test_a_wire_name_does_not_depend_on_the_other_tools():
    everyone = WireNames(AWKWARD)
    for pair in itertools.permutations(AWKWARD, 2):
        assert WireNames(pair).to_wire(pair[0]) == everyone.to_wire(pair[0])


def test_wire_names_are_the_same_in_every_process_and_release():
    assert WireNames(["cal.list"]).to_wire("cal.list") == "cal_list_132c34f6"


def test_a_tool_named_like_anothers_wire_name_keeps_both_reachable():
    twin = WireNames(["cal.list"]).to_wire("cal.list")
    names = WireNames(["cal.list", twin])
    assert names.from_wire(names.to_wire("cal.list")) == "cal.list"
    assert names.from_wire(names.to_wire(twin)) == twin
