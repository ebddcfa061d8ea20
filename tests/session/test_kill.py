"""SIGKILL at seeded points of real `dsh-host run --log` and `resume` processes.

A point is a number of executed lines, so it falls inside the work however slow the machine is.
`DSH_HOST_KILL_POINTS=200 pytest -s tests/session/test_kill.py` runs more, and prints how they ended.
"""

import functools
import json
import os
import random
import signal
import subprocess
import sys
from collections import Counter

import pytest

from installed_plugins import write_plugin

POINTS = int(os.environ.get("DSH_HOST_KILL_POINTS", 8))
POINTS_PER_BATCH = 4
NEVER = sys.maxsize
PENDING = 3

PLUGIN = """
    import atexit, inspect, itertools, os, pathlib, re, signal, sys, time
    import anyio

    # The code that runs calls or writes the log. A kill while importing or reading would show little.
    WATCHED = re.compile(r"dsh_host/(dispatch/|host/recovery|session/(saving|jsonl|disk))|acme_acme")
    lines, last = itertools.count(1), int(os.environ["LAST_LINE"])

    def on_line(code, number):
        if not (code.co_flags & inspect.CO_OPTIMIZED and WATCHED.search(code.co_filename)):
            return sys.monitoring.DISABLE
        if next(lines) == last:
            os.kill(os.getpid(), signal.SIGKILL)

    def effect(key):
        with open("effects", "a") as file:
            print(key, file=file)
        return key

    @tool(concurrency_safe=lambda args: args["safe"], needs_approval=lambda args: args["kind"] in ASKING)
    def plain(key: str, kind: str, safe: bool, pause: float, context: ToolRunContext) -> str:
        "Have an effect, in a thread."
        time.sleep(pause)
        if kind == "nested":
            context.call_sync("waiting", inner(key))
        return finish(key, kind)

    @tool(concurrency_safe=lambda args: args["safe"], needs_approval=lambda args: args["kind"] in ASKING)
    async def waiting(key: str, kind: str, safe: bool, pause: float, context: ToolRunContext) -> str:
        "Have an effect, on the loop."
        if kind == "nested":
            await context.call("plain", inner(key))
        try:
            return finish(key, kind)
        finally:
            await anyio.sleep(pause)

    ASKING = ("approved", "rejected")

    def inner(key):
        return {"key": f"{key}/inner", "kind": "ordinary", "safe": True, "pause": 0}

    def finish(key, kind):
        effect(key)
        if kind == "failing":
            raise ToolError("it failed", "FAILED")
        return key

    @hookimpl
    def host_setup(context):
        context.tools.register(plain)
        context.tools.register(waiting)
        atexit.register(lambda: pathlib.Path("lines").write_text(str(next(lines))))
        sys.monitoring.use_tool_id(4, "kill")
        sys.monitoring.register_callback(4, sys.monitoring.events.LINE, on_line)
        sys.monitoring.set_events(4, sys.monitoring.events.LINE)
"""
UNDISTURBED = {
    "ordinary": "ok",
    "nested": "ok",
    "approved": "ok",
    "failing": "FAILED",
    "denied": "DENIED_BY_RULE",
    "rejected": "APPROVAL_REJECTED",
}


def mixed_batch(seed):
    """Each call by its id: one that asks, one of each other kind, and a few more."""
    chance = random.Random(f"batch {seed}")
    kinds = [chance.choice(["approved", "approved", "rejected"]), "nested", "failing", "denied"]
    kinds += chance.choices([*UNDISTURBED, *["ordinary"] * 12], k=5)
    chance.shuffle(kinds)
    return {
        f"c{number}": {
            "type": "tool_use",
            "id": f"c{number}",
            "name": chance.choice(["plain", "waiting"]),
            "input": {
                "key": f"c{number}",
                "kind": kind,
                "safe": chance.random() < 0.7,
                "pause": chance.choice([0, 0.002, 0.02]),
            },
        }
        for number, kind in enumerate(kinds)
    }


class Operator:
    """Sees one batch through: answers each request, and resumes after each kill."""

    def __init__(self, folder, seed):
        self.folder, self.calls = folder, mixed_batch(seed)
        self.log, self.lines, self.kills, self.stored_at_kills = folder / "s.jsonl", 0, 0, []
        write_plugin(folder / "site", "acme", PLUGIN)
        loop = ("trio", "asyncio")[seed % 2]
        (folder / "host.toml").write_text(
            f'loop = "{loop}"\n[plugins.permissions]\ndeny = ["*(kind=denied)"]'
        )
        reply = {"role": "assistant", "content": [*self.calls.values()]}
        (folder / "reply.json").write_text(json.dumps(reply))

    def finish(self, *fuses):
        """The printed results. Each fuse is the lines, over all processes, until the next kill."""
        fuses, command = [*fuses, NEVER], ["run", "reply.json", "--log", "s.jsonl"]
        first = command
        while True:
            done = self._start(command, fuses[0])
            if done.returncode == -signal.SIGKILL:
                del fuses[0]
                self.kills += 1
                self.stored_at_kills.append(self.events())
                if not self.events():  # the turn was not stored, so it is for the caller to send again
                    assert not self.effects()
                command = ["resume", "s.jsonl"] if self.events() else first
                continue
            assert done.returncode in (0, PENDING), done.stderr
            used = int((self.folder / "lines").read_text())
            self.lines, fuses[0] = self.lines + used, max(1, fuses[0] - used)
            if done.returncode == 0:
                return json.loads(done.stdout)[0]["content"]
            (request,) = json.loads(done.stdout)["pending"]
            answer = {"approved": "--approve", "rejected": "--reject"}[request["arguments"]["kind"]]
            command = ["resume", "s.jsonl", answer, request["callId"]]

    def _start(self, command, fuse):
        path = os.pathsep.join(filter(None, [str(self.folder / "site"), os.environ.get("PYTHONPATH")]))
        return subprocess.run(
            [sys.executable, "-m", "dsh_host", "--config", "host.toml", *command],
            cwd=self.folder,
            env=os.environ | {"PYTHONPATH": path, "LAST_LINE": str(fuse)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,  # so it has no terminal
            timeout=120,
        )

    def events(self):
        whole_lines = self.log.read_bytes().split(b"\n")[1:-1] if self.log.exists() else []
        return [json.loads(line) for line in whole_lines]

    def effects(self):
        path = self.folder / "effects"
        return path.read_text().split() if path.exists() else []


def checked_outcomes(operator, printed):
    """Each call's code, and whether it had an effect, once all that recovery promises is seen to hold."""
    events, effects = operator.events(), operator.effects()
    results = [each["data"] for each in events if each["type"] == "tool/result"]
    ids = list(operator.calls)
    assert [each["data"]["callId"] for each in events if each["type"] == "tool/call"] == ids
    assert [each["message"]["toolCallId"] for each in results] == ids
    assert [(each["tool_use_id"], each["content"]) for each in printed] == [
        (each["message"]["toolCallId"], each["message"]["content"][0]["text"]) for each in results
    ]
    assert len(effects) == len(set(effects)), "an effect happened twice"
    for stored in operator.stored_at_kills:
        assert events[: len(stored)] == stored
    outcomes = []
    for id, result in zip(ids, results, strict=True):
        kind = operator.calls[id]["input"]["kind"]
        code = result["error"]["code"] if result["message"]["isError"] else "ok"
        acted = id in effects or f"{id}/inner" in effects
        assert code in (UNDISTURBED[kind], "TOOL_OUTCOME_UNKNOWN", "TOOL_NOT_STARTED")
        assert not (acted and code == "TOOL_NOT_STARTED"), "a call with an effect reads as never started"
        assert not (acted and kind in ("denied", "rejected")), "a refused call ran"
        assert id in effects or code not in ("ok", "FAILED"), "a result was made up"
        outcomes.append((code, acted))
    return outcomes


@pytest.fixture(autouse=True)
def cached_bytecode(tmp_path_factory, monkeypatch):
    """Or else most of each process's time may go in compiling."""
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)


@pytest.fixture(scope="module")
def lines_in(tmp_path_factory):
    @functools.cache
    def lines_in(seed):
        operator = Operator(tmp_path_factory.mktemp("whole"), seed)
        codes = [code for code, _ in checked_outcomes(operator, operator.finish())]
        assert codes == [UNDISTURBED[each["input"]["kind"]] for each in operator.calls.values()]
        return operator.lines

    return lines_in


@pytest.fixture(scope="module")
def spread():
    counts = Counter()
    yield counts
    print("", *(f"{number:6} {what}" for what, number in sorted(counts.items())), sep="\n")


@pytest.mark.parametrize("point", range(POINTS))
def test_a_killed_batch_ends_with_one_truthful_result_for_each_call(point, lines_in, spread, tmp_path):
    chance, (seed, part) = random.Random(f"point {point}"), divmod(point, POINTS_PER_BATCH)
    fuse = 1 + int(lines_in(seed) * (part + chance.random()) / POINTS_PER_BATCH)
    again = [chance.randint(1, lines_in(seed) // 4)] if chance.random() < 0.4 else []  # during recovery
    while True:
        operator = Operator(tmp_path / str(fuse), seed)
        outcomes = checked_outcomes(operator, operator.finish(fuse, *again))
        if operator.kills:
            break
        fuse = fuse * 9 // 10  # threads made this run shorter than the one that was measured
    spread.update(f"calls: {code}, {'with' if acted else 'no'} effect" for code, acted in outcomes)
    last = [each["type"] for each in operator.stored_at_kills[0][-1:]] or ["nothing"]
    spread.update([f"points: killed after storing {last[0]}", f"points: {operator.kills} kill(s)"])
