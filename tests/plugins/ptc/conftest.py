"""The plugin on a rig's host, with tools for programs to call."""

from typing import Any, Literal, NotRequired, TypedDict

import anyio
import psutil
import pytest

from dsh_host import ToolError, tool

FILES = {
    "src/app.py": "import os\n\ndef main():\n    pass  # TODO: start\n",
    "src/util.py": "def helper(x):\n    return x  # TODO: check\n\ndef other():\n    pass\n",
    "data/sales.csv": "region,amount\nnorth,10.50\nsouth,7.25\nnorth,1.25\n",
    "config.json": '{"name": "café", "ports": [80, 443], "debug": null}',
    "pyproject.toml": '[project]\nname = "demo"\ndependencies = ["attrs>=26", "trio"]\n',
}


class User(TypedDict):
    name: str
    email: NotRequired[str]


class Ticket(TypedDict):
    id: int
    title: str
    state: Literal["open", "closed"]
    labels: list[str]
    owner: User | None
    created: str


class Page(TypedDict):
    items: list[Ticket]
    next: int | None


TICKETS = [
    Ticket(
        id=n,
        title=f"Crash {n} in {['login', 'export'][n % 2]}",
        state="open" if n % 3 else "closed",
        labels=["bug", "ui", "slow"][: n % 4],
        owner=[None, User(name="a"), User(name="b", email="b@example.com")][n % 3],
        created=f"2026-0{n}-15T10:00:00",
    )
    for n in range(1, 8)
]


class Office:
    """`effects` lists what the tools did."""

    def __init__(self):
        self.effects = []
        self.waiting = anyio.Event()

    @tool(concurrency_safe=True)
    async def add(self, a: int, b: int) -> int:
        """Add two integers."""
        return a + b

    @tool(concurrency_safe=True)
    async def echo(self, value: Any = None) -> Any:
        """Return the value."""
        return value

    @tool(concurrency_safe=True)
    async def list_files(self, prefix: str = "") -> list[str]:
        """List paths."""
        return [path for path in FILES if path.startswith(prefix)]

    @tool(concurrency_safe=True)
    async def read_file(self, path: str) -> str:
        """Read a file."""
        if path not in FILES:
            raise ToolError(f"no such file: {path}", "NOT_FOUND")
        return FILES[path]

    @tool(concurrency_safe=True)
    async def tickets(
        self, state: Literal["open", "closed", "all"] = "all", cursor: int | None = None
    ) -> Page:
        """List tickets, three at a time."""
        found, start = [each for each in TICKETS if state in (each["state"], "all")], cursor or 0
        return {"items": found[start : start + 3], "next": start + 3 if found[start + 3 :] else None}

    @tool(name="mail.send-to")
    async def send(self, to: list[User], weight: float = 1.0) -> int:
        """Send mail."""
        self.effects.append([each["name"] for each in to])
        return len(to)

    @tool
    async def save(self, text: str) -> None:
        """Keep a text."""
        self.effects.append(text)

    @tool(concurrency_safe=True)
    async def wait(self) -> None:
        """Wait until interrupted, then take a moment to clean up."""
        self.waiting.set()
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.02)
            self.effects.append("cleaned up")

    @property
    def tools(self):
        names = ("add", "echo", "list_files", "read_file", "tickets", "send", "save", "wait")
        return [getattr(self, name) for name in names]


@pytest.fixture
def office():
    return Office()


@pytest.fixture
def start(office):
    """`run = await start(rig, *more_tools, **settings)`, then `await run(code, **arguments)`."""

    async def start(rig, *tools, **settings):
        for each in (*office.tools, *tools):
            rig.host.tools.register(each)
        await rig.host.use("ptc", settings={"timeout_ms": 30_000, **settings})
        return lambda code, **arguments: rig.agent.tools.call("run_code", {"code": code, **arguments})

    return start


@pytest.fixture(autouse=True)
def processes():
    """`processes()` lists those that the test has started. None may outlive it."""
    older = set(psutil.Process().children())

    def processes():
        return [each for each in psutil.Process().children() if each not in older]

    yield processes
    assert processes() == []
