"""Runs programs: each in a thread and a worker of its own, with its calls on the caller's loop."""

import anyio
import anyio.to_thread
from pydantic_monty import MontyCrashedError, MontyError

from dsh_host import AbortError, JsonValue, Signal, ToolPipeline, ToolRunContext
from dsh_host_ptc.checker import Checker
from dsh_host_ptc.errors import RunFailure, with_output
from dsh_host_ptc.exchange import Exchange, Stopped
from dsh_host_ptc.output import Output
from dsh_host_ptc.program import Program
from dsh_host_ptc.relay import Relay
from dsh_host_ptc.sdk import Sdk
from dsh_host_ptc.settings import PtcSettings
from dsh_host_ptc.workers import Workers

type _Outcome = dict[str, JsonValue] | RunFailure


class Runtime:
    def __init__(self, settings: PtcSettings) -> None:
        self._settings = settings
        self._threads = anyio.CapacityLimiter(settings.max_programs)
        self._workers = Workers(2 * settings.max_programs)  # each may have used one to be checked in
        self._checker = Checker(self._workers)

    async def run(
        self, code: str, timeout_ms: float, sdk: Sdk, pipeline: ToolPipeline, context: ToolRunContext
    ) -> JsonValue:
        """The value of `run_code`. It ends only when the program and its calls have."""
        settings = self._settings
        output = Output(settings.max_output_bytes)
        try:
            async with pipeline.open_scheduler(settings.max_parallel_sub_calls, context) as scheduler:
                outcome = await self._race(code, timeout_ms, sdk, Relay(scheduler, context.call_id), output)
        except anyio.get_cancelled_exc_class():
            if not context.signal.aborted:
                raise
        if context.signal.aborted:
            raise AbortError(with_output("tool call aborted", output.printed))
        if isinstance(outcome, RunFailure):
            raise outcome.as_tool_error(output.printed)
        return outcome

    async def _race(self, code: str, timeout_ms: float, sdk: Sdk, relay: Relay, output: Output) -> _Outcome:
        stop = Signal()
        exchange = Exchange(relay.send, sdk.names, self._settings.max_sub_calls, stop)
        program = Program(code, sdk.names, exchange, output, stop)
        outcome: _Outcome = RunFailure("timeout", f"it was stopped after {timeout_ms:.15g} ms (timeout_ms)")

        def work() -> _Outcome:
            try:
                if self._settings.type_check:
                    self._checker.check(code, sdk, stop)
                return output.value(program.run(self._workers, self._settings.max_memory_bytes))
            except RunFailure as failure:
                return failure
            except (MontyCrashedError, Stopped) as error:
                return outcome if stop.aborted else RunFailure("worker-exit", str(error))
            except (MontyError, OSError, RuntimeError) as error:
                return RunFailure("sandbox-unavailable", str(error))

        async def run_in_thread() -> None:
            nonlocal outcome
            outcome = await anyio.to_thread.run_sync(work, limiter=self._threads)
            relay.close()

        async with anyio.create_task_group() as tasks:
            tasks.cancel_scope.deadline = anyio.current_time() + timeout_ms / 1000
            tasks.start_soon(run_in_thread)
            try:
                await relay.forward(exchange.deliver)
            finally:
                relay.close()
                stop.abort()
        return outcome

    async def aclose(self) -> None:
        await anyio.to_thread.run_sync(self._close, limiter=self._threads)

    def _close(self) -> None:
        self._checker.close()
        self._workers.close()
