"""A host that lives from cell to cell in a real Jupyter kernel."""

import subprocess
import textwrap

import pytest
from jupyter_client import KernelManager

from support import HANG_SECONDS

FIRST_CELL = '''
import anyio
from dsh_host import aio, sync, tool

@tool
def add(a: int, b: int) -> int:
    """Add two integers."""
    print("adding")
    return a + b

@tool
async def hang() -> None:
    """Wait to be interrupted."""
    try:
        print("started", flush=True)
        await anyio.sleep_forever()
    finally:
        trace.append("cleaned up")

trace = []
'''


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    """Runs a cell and gives its output, with the name of any exception. It interrupts at "started"."""

    def run(code):
        output = []

        def see(message):
            output.append(message["content"].get("text", ""))
            if "started" in output[-1]:
                manager.interrupt_kernel()

        reply = client.execute_interactive(textwrap.dedent(code), output_hook=see, timeout=HANG_SECONDS)
        return "".join(output) + reply["content"].get("ename", "")

    home = tmp_path_factory.mktemp("jupyter")
    with pytest.MonkeyPatch.context() as patch:
        for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_CONFIG_DIR"):
            patch.setenv(name, str(home))
        patch.delenv("PYTEST_CURRENT_TEST")  # ipykernel behaves differently under it
        manager = KernelManager(connection_file=str(home / "kernel.json"))
        manager.start_kernel(cwd=home, stderr=subprocess.DEVNULL)
    client = manager.blocking_client()
    try:
        client.start_channels()
        client.wait_for_ready(HANG_SECONDS)
        assert run(FIRST_CELL) == ""
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


@pytest.mark.parametrize("loop", ["trio", "asyncio"])
def test_a_sync_host_outlives_its_cell_and_an_interrupt(cell, loop):
    assert cell(f"host = sync.open_host(tools=[add, hang], config={{'loop': '{loop}'}})") == ""
    assert cell("agent = host.agent('main')") == ""
    assert cell("print(agent.tools.call('add', {'a': 1, 'b': 2}).value)") == "adding\n3\n"
    assert cell("agent.tools.call('hang')") == "started\nKeyboardInterrupt"
    assert cell("print(trace.pop())") == "cleaned up\n"
    assert (
        cell("await anyio.sleep(0); print(agent.tools.call('add', {'a': 2, 'b': 2}).value)") == "adding\n4\n"
    )
    assert cell("host.close(); agent.tools.call('add')") == "ClosedError"


def test_an_aio_host_runs_on_the_kernels_own_loop(cell):
    code = """
        async with aio.open_host(tools=[add]) as host:
            print((await host.tools.call('add', {'a': 1, 'b': 2})).value)
    """
    assert cell(code) == "adding\n3\n"
