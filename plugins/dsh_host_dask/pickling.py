"""cloudpickle, taught about `@tool`, cached functions, forward references and lazy imports."""

import io
import pickle
import sys
from functools import cache, lru_cache
from operator import attrgetter
from pkgutil import resolve_name
from types import FunctionType, GetSetDescriptorType, LazyImportType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]

from dsh_host import Agent, Host, PluginContext, ToolDefinition, ToolExecution, ToolsService

# Each of these leads to the deps.
_STAY_IN_THE_HOST = (Agent, Host, PluginContext, ToolExecution, ToolsService)
_CACHED_FUNCTION = type(cache(len))


class _Import:
    """Unpickles as the object at `module:name`."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (self._path,)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _STAY_IN_THE_HOST):
            raise pickle.PicklingError(f"it refers to the host's {type(value).__name__}")
        if isinstance(value, LazyImportType):
            return _itself, (value.resolve(),)
        if isinstance(value, GetSetDescriptorType) and value.__name__ not in vars(value.__objclass__):
            # A forward reference holds its class's namespace, whose `__weakref__` cannot be looked up again.
            return _itself, (None,)
        if isinstance(value, _CACHED_FUNCTION) and _at_home(value) is not value:
            return _cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, FunctionType) and _importable_tool(value):
            return resolve_name, (f"{_path(value)}.function",)
        return super().reducer_override(value)


def dumps(value: object) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


def dump_body(definition: ToolDefinition) -> bytes:
    function = getattr(definition, "function", None)
    found = _importable_tool(function)
    if found and found.execute is definition.execute:
        return dumps(_Import(f"{_path(function)}.execute"))
    return dumps(definition.execute)


def _importable_tool(function: object) -> ToolDefinition | None:
    """The tool that has taken this function's name in its module.

    cloudpickle finds no function there, and would copy this one with every global that it uses.
    """
    found = _at_home(function)
    return (
        found if isinstance(found, ToolDefinition) and getattr(found, "function", None) is function else None
    )


def _at_home(function: Any) -> object:
    """What a worker would get by importing this function's name."""
    copied = ("__main__", *cloudpickle.list_registry_pickle_by_value())
    try:
        if any(f"{function.__module__}.".startswith(f"{each}.") for each in copied):
            return None
        return attrgetter(function.__qualname__)(sys.modules[function.__module__])
    except AttributeError, KeyError:
        return None


def _path(function: Any) -> str:
    return f"{function.__module__}:{function.__qualname__}"


def _cached(function: Any, parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


def _itself(value: object) -> object:
    return value
