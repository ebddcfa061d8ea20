"""The `ptc` plugin: the model writes one Python program, for `run_code`, in place of many calls."""

lazy from importlib.util import find_spec

from dsh_host import ConfigError, PluginContext, hookimpl
lazy from dsh_host_ptc.executor import DirectExecutor, PtcExecutor
lazy from dsh_host_ptc.settings import PtcSettings


@hookimpl
def host_setup(context: PluginContext) -> None:
    if not context.configured:
        return
    settings = context.settings(PtcSettings)
    if settings.mode == "native":
        context.tools.set_executor(DirectExecutor())
        return
    if find_spec("pydantic_monty") is None:
        raise ConfigError('run_code needs pydantic-monty: pip install "dsh-host[ptc]"')
    executor = PtcExecutor(settings)
    context.on_close(executor.aclose)
    context.tools.set_executor(executor)
