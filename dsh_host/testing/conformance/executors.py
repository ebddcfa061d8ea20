"""The scenario for a plugin's executor."""

import anyio

from dsh_host.contract.definitions import ToolSchema
from dsh_host.contract.executors import ToolModelInput
from dsh_host.loop.signal import Signal
from dsh_host.testing.conformance.batches import EXECUTOR
from dsh_host.testing.conformance.bench import Bench
from dsh_host.testing.conformance.judge import brief, raised
from dsh_host.testing.conformance.listeners import LISTENER_GRACE_SECONDS
from dsh_host.testing.conformance.probes import INSTANT, BodyRun
from dsh_host.testing.conformance.tools import declaration_fault
from dsh_host.testing.scripted import CallLike

_LIMIT = 2


async def scheduling(bench: Bench) -> None:
    if not bench.has_executor:
        return
    _check_description(bench)
    await _check_policy(bench)
    for agentless in (False, True):  # an agent's own gate would hide some faults
        await _check_barriers(bench, agentless)
        await _check_limit(bench, agentless)
    await _check_draining(bench)


async def _runs(bench: Bench, calls: list[CallLike], **options: object) -> list[BodyRun]:
    first = len(bench.probes.runs)
    await bench.probe(*calls, **options)
    return bench.probes.runs[first:]


def _check_description(bench: Bench) -> None:
    executor = bench.host._scope.selected_executor()
    assert executor is not None
    for tools in (bench.agent.tools.definitions(), []):
        try:
            with bench.judge.running(EXECUTOR):
                described = executor.describe(tools)
                sections = getattr(executor, "sections", None) or ()
                texts = [each.text if isinstance(each.text, str) else each.text(tools) for each in sections]
            fault = _description_fault(described, texts)
        except Exception as error:
            fault = raised(error)
        bench.judge.record("executor-describes", EXECUTOR, fault and f"{fault}, given {len(tools)} tools")


def _description_fault(described: object, texts: list[str]) -> str | None:
    if not (
        isinstance(described, ToolModelInput) and all(isinstance(s, ToolSchema) for s in described.schemas)
    ):
        return f"describe returned {brief(described)}"
    if len({each.name for each in described.schemas}) < len(described.schemas):
        return "describe gave two tools one name"
    if not all(isinstance(text, str | None) for text in texts):
        return f"the sections' texts are {brief(texts)}"
    return next(filter(None, map(declaration_fault, described.schemas)), None)


async def _check_policy(bench: Bench) -> None:
    for name, script in (
        ("probe_alone", {"guard": "refused"}),
        ("probe_ask", {"approval_request": "rejected"}),
    ):
        before = bench.probes.scripted
        with bench.inner(**script):
            ran = [run for run in await _runs(bench, [(name, {"tag": name})]) if run.tag == name]
        if ran or bench.probes.scripted > before:
            bench.judge.record("executor-keeps-policy", EXECUTOR, f"{name} ran unapproved" if ran else None)


async def _check_barriers(bench: Bench, agentless: bool) -> None:
    kinds = ["wait", "wait", "alone", "wait", "alone", "alone", "wait"]
    calls: list[CallLike] = [
        (f"probe_{kind}", {"tag": tag, "seconds": INSTANT * (3 - tag % 3)}) for tag, kind in enumerate(kinds)
    ]
    runs = await _runs(bench, calls, agentless=agentless)
    # Between two barriers, a wrapper or the loop may let a later body begin first.
    tags = [run.tag for run in runs if run.tag is not None]
    spans = [kinds[:tag].count("alone") * 2 + (kinds[tag] == "alone") for tag in tags]
    fault = None
    if any(run.exclusive or other.exclusive for run in runs for other in run.beside):
        fault = "an exclusive call overlapped another"
    elif spans != sorted(spans):
        fault = f"the calls of {kinds} began in the order {tags}"
    if fault or len(tags) >= len(calls):
        bench.judge.record("executor-keeps-barriers", EXECUTOR, fault)


async def _check_limit(bench: Bench, agentless: bool) -> None:
    limit = bench.plan.express_limit if bench.plan.express else _LIMIT
    if limit is None:
        return
    calls: list[CallLike] = [("probe_wait", {"seconds": 10 * INSTANT})] * (limit + 3)
    runs = await _runs(bench, calls, agentless=agentless, limit=_LIMIT)
    if len(runs) > limit:
        most = max(len(run.beside) + 1 for run in runs)
        fault = f"{most} calls ran at once under a limit of {limit}" if most > limit else None
        bench.judge.record("executor-keeps-limit", EXECUTOR, fault)


async def _check_draining(bench: Bench) -> None:
    signal, probes, fired_at = Signal(), bench.probes, []

    async def abort_once_running() -> None:
        while not probes.running:  # noqa: ASYNC110
            await anyio.sleep(INSTANT)
        fired_at.append(anyio.current_time())
        signal.abort("the conformance suite aborted this batch")

    long = {"seconds": 3 * LISTENER_GRACE_SECONDS}
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(abort_once_running)
        await bench.probe(("probe_wait", long), ("probe_wait", long), ("probe_alone", long), signal=signal)
        tasks.cancel_scope.cancel()
        if fired_at:
            seconds = anyio.current_time() - fired_at[0]
            late = (
                f"it returned {seconds:.3g} s after the abort" if seconds > LISTENER_GRACE_SECONDS else None
            )
            fault = "it returned while a body was still running" if probes.running else late
            bench.judge.record("executor-drains", EXECUTOR, fault)
