"""Each store, shared by real processes."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import trio

from dsh_host import SessionConflict
from support import bare_host


@pytest.fixture
def effects(tmp_path):
    return tmp_path / "effects"


@pytest.fixture
def start(place, effects):
    def start(job):
        command = [sys.executable, Path(__file__).with_name("worker.py"), place, effects, job]
        worker = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        stack.enter_context(worker)
        stack.callback(worker.kill)
        return worker

    with ExitStack() as stack:
        yield start


def hear(*workers):
    return sorted(each.stdout.readline().strip() for each in workers)


def tell(line, *workers, once):
    """Send `line` to all at the same moment, when each has said `once`."""
    assert hear(*workers) == [once] * len(workers)
    for each in workers:
        print(line, file=each.stdin)


async def resume(store):
    async with bare_host() as host, host.agent("a", session=store) as agent:
        return await agent.resume()


def test_two_processes_that_resume_one_approval_together_run_it_once(start, effects, place, open_store):
    asker, approvers, ids = start("defer"), [start("approve"), start("approve")], [f"s{n}" for n in range(10)]
    for id in ids:
        tell(id, asker, once="ready")
        assert hear(asker) == ["ApprovalPending"]
        tell(id, *approvers, once="ready")
        tell("go", *approvers, once="loaded")
        assert hear(*approvers) == ["SessionConflict", "deployed"]
    assert effects.read_text().split() == ids
    store = open_store(place)
    for id in ids:
        assert [each.type for each in trio.run(store.load, id)].count("tool/result") == 1


def test_processes_that_start_together_on_empty_storage_all_succeed(start):
    workers = [start("defer") for _ in range(3)]
    assert hear(*workers) == ["ready"] * 3
    for number, worker in enumerate(workers):
        print(f"s{number}", file=worker.stdin)
    assert hear(*workers) == ["ApprovalPending"] * 3


async def test_a_call_that_another_process_is_running_is_not_closed(start, place, open_store):
    worker, store = start("hold"), open_store(place)
    tell("a", worker, once="ready")
    assert hear(worker) == ["running"]
    before = await store.load("a")
    assert before[-1].type == "tool/dispatch"
    with pytest.raises(SessionConflict, match="another writer"):
        await resume(store)
    assert await store.load("a") == before
    print("finish", file=worker.stdin)
    assert hear(worker) == ["deployed"]
    assert await resume(store) == []


async def test_a_claim_dies_with_its_process(start, effects, place, open_store):
    worker, store = start("hold"), open_store(place)
    tell("a", worker, once="ready")
    assert hear(worker) == ["running"]
    worker.kill()
    worker.wait()
    with trio.fail_after(30):
        while True:
            try:
                messages = await resume(store)
                break
            except SessionConflict:  # a server takes a moment to notice
                await trio.sleep(0.01)
    assert "is unknown" in messages[-1]["content"][0]["content"]
    assert effects.read_text() == "a\n"
