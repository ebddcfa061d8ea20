"""A disk that really fills up: a small tmpfs where one can be mounted, and a limit on file size anywhere."""

import json
import resource
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import trio

from dsh_host import JsonlStore, ToolBatchExecutionError
from dsh_host.session.sql import SqlStore
from support import bare_host, codes, make_tool

ROOM = 300_000
CALLS = 40


@contextmanager
def small_tmpfs(folder):
    ballast = folder / "ballast"
    with suppress(OSError), ballast.open("wb", buffering=0) as file:
        file.write(bytes(20 * ROOM))
        file.truncate(file.tell() - ROOM)
    yield
    ballast.unlink()


@contextmanager
def size_limit(folder):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


async def fill_up(shortage, kind, folder, freed):
    """Runs in a process of its own. Space comes back before the agent closes, or only after."""
    store, ran = JsonlStore(folder) if kind == "jsonl" else SqlStore(f"sqlite:///{folder}/db"), []

    async def body(args, context):
        ran.append(context.call_id)
        return "x" * 20_000

    uses = [{"type": "tool_use", "id": f"c{n}", "name": "t", "input": {}} for n in range(CALLS)]
    async with bare_host(tools=[make_tool("t", body)]) as host:
        agent = host.agent("a", session=store)
        with globals()[shortage](Path(folder)):
            async with agent.step("anthropic") as step:
                with pytest.raises(ToolBatchExecutionError) as failed:
                    await step.run({"role": "assistant", "content": uses})
            if freed == "late":
                await agent.aclose()
        await agent.aclose()
        async with host.agent("a", session=store) as agent:
            await agent.resume()
            stored = [
                each.data.get("error", {}).get("code", "ok") for each in agent.session.of_type("tool/result")
            ]
    print(json.dumps([len(ran), codes(step.batch), stored, str(failed.value.cause)]))


def in_a_tmpfs(folder):
    """The start of a command that sees a tmpfs at `folder`. The mount is private, and ends with it."""
    script = f'mount -t tmpfs -o size={10 * ROOM} tmpfs "$0" && exec "$@"'
    start = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, folder]
    with suppress(FileNotFoundError):
        if subprocess.run([*start, "true"], capture_output=True).returncode == 0:
            return start
    pytest.skip("this user cannot mount a tmpfs")


@pytest.mark.parametrize(
    ("shortage", "kind", "freed", "cause"),
    [
        ("small_tmpfs", "jsonl", "early", "No space left on device: '{}/a.jsonl'"),
        ("small_tmpfs", "jsonl", "late", "No space left on device"),
        ("small_tmpfs", "sqlite", "early", "disk is full"),
        ("size_limit", "jsonl", "early", "File too large"),
        ("size_limit", "jsonl", "late", "File too large"),
        ("size_limit", "sqlite", "late", "disk I/O error"),
    ],
)
def test_a_full_disk_stops_new_calls_and_keeps_the_results_that_exist(shortage, kind, freed, cause, tmp_path):
    start = in_a_tmpfs(tmp_path) if shortage == "small_tmpfs" else []
    command = [*start, sys.executable, "-m", "session.test_full_disk", shortage, kind, tmp_path, freed]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    ran, returned, stored, error = json.loads(done.stdout)
    assert 1 < ran < CALLS
    assert cause.format(tmp_path) in error
    assert returned == ["ok"] * ran + ["TOOL_NOT_STARTED"] * (CALLS - ran)
    if freed == "late":  # the last result never reached the disk, but its marker did
        returned[ran - 1] = "TOOL_OUTCOME_UNKNOWN"
    assert stored == returned


if __name__ == "__main__":
    trio.run(fill_up, *sys.argv[1:])
