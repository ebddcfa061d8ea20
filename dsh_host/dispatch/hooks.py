"""pluggy as the registry of one scope's listeners. The chains themselves are run by the pipeline."""

import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import attrs
import pluggy

from dsh_host.contract.callbacks import is_async_callable
from dsh_host.contract.definitions import ToolDefinition
from dsh_host.contract.hookspecs import PROJECT, Hooks
from dsh_host.registry.policy import Rule, Rules
from dsh_host.values.text import did_you_mean

SPECS: dict[str, Callable[..., Any]] = {
    name: spec for name, spec in vars(Hooks).items() if hasattr(spec, f"{PROJECT}_spec")
}
_ARGUMENTS = {name: spec.__code__.co_varnames[1 : spec.__code__.co_argcount] for name, spec in SPECS.items()}


class HookError(Exception):
    """A plugin's hooks are not what the hookspecs ask for."""


@attrs.frozen(eq=False)
class PluginHooks:
    """The hooks of one plugin, checked."""

    label: str
    """The name that verdicts and errors give."""
    functions: ModuleType
    """Stands in for the plugin, because pluggy takes two equal objects for one."""
    names: Sequence[str]


class HookRegistry:
    def __init__(self) -> None:
        self.manager = pluggy.PluginManager(PROJECT)
        self.manager.add_hookspecs(Hooks)
        self._held: Sequence[PluginHooks] = ()

    def arrange(self, plugins: Sequence[PluginHooks]) -> None:
        """Hold exactly these plugins, registered in this order."""
        kept = 0
        while kept < min(len(plugins), len(self._held)) and plugins[kept] is self._held[kept]:
            kept += 1
        for plugin in self._held[kept:]:
            self.manager.unregister(plugin.functions)
        for plugin in plugins[kept:]:
            self.manager.register(plugin.functions, str(id(plugin)))
        self._held = plugins

    def listeners(self, hook: str) -> Rules:
        """In call order, each taking all of the hook's arguments by position."""
        labels = {plugin.functions: plugin.label for plugin in self._held}
        found = reversed(getattr(self.manager.hook, hook).get_hookimpls())
        return tuple(Rule(_adapt(each, _ARGUMENTS[hook]), labels[each.plugin]) for each in found)


def _adapt(listener: pluggy.HookImpl, offered: tuple[str, ...]) -> Callable[..., Any]:
    function = listener.function
    if listener.argnames == offered:
        return function
    places = [offered.index(name) for name in listener.argnames]
    if len(places) == 1:
        (only,) = places
        return lambda *arguments: function(arguments[only])
    return lambda *arguments: function(*[arguments[place] for place in places])


def check_hooks(plugin: object, label: str) -> PluginHooks:
    """Raises `HookError` for a listener that would be skipped or misused."""
    if isinstance(plugin, type):
        raise HookError(f"{plugin.__name__} is a class: pass an instance of it, or a module")
    if plugin is None or inspect.isroutine(plugin) or isinstance(plugin, ToolDefinition):
        raise HookError(f"a plugin is a module or an object that holds hooks, not a {type(plugin).__name__}")
    manager, functions = HookRegistry().manager, ModuleType(label)
    for name in dir(plugin):
        if manager.parse_hookimpl_opts(plugin, name) is not None:
            setattr(functions, name, getattr(plugin, name))
    try:
        manager.register(functions)
    except pluggy.PluginValidationError as error:
        raise HookError(" ".join(str(error).split())) from None
    found = [(hook.name, each) for hook in vars(manager.hook).values() for each in hook.get_hookimpls()]
    for hook, listener in found:
        _check_listener(hook, listener)
    for name in SPECS:
        member = getattr(plugin, name, None)
        if callable(member) and not any(member == listener.function for _, listener in found):
            raise HookError(f"{name} would never be called: it must be a function decorated with @hookimpl")
    return PluginHooks(label, functions, list(dict.fromkeys(hook for hook, _ in found)))


def _check_listener(hook: str, listener: pluggy.HookImpl) -> None:
    if hook not in SPECS:
        if listener.optionalhook:
            return
        raise HookError(
            f'there is no hook "{hook}": {did_you_mean(hook, SPECS) or "use one of " + ", ".join(SPECS)}'
        )
    if listener.wrapper or listener.hookwrapper:
        raise HookError(f"{hook} cannot be a pluggy wrapper: take call_next and await it")
    for parameter in inspect.signature(listener.function).parameters.values():
        offered, optional = parameter.name in _ARGUMENTS[hook], parameter.default is not parameter.empty
        if parameter.name not in listener.argnames and (offered or not optional):
            raise HookError(f"{hook} must take {parameter.name} as a plain parameter, with no default")
    if hook != "host_setup":
        wanted = inspect.iscoroutinefunction(SPECS[hook])
        if wanted != (
            is_async_callable(listener.function) or is_async_callable(inspect.unwrap(listener.function))
        ):
            raise HookError(f"{hook} must be defined with `{'async def' if wanted else 'def'}`")
