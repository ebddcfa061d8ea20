"""The `dsh_rig` fixture. Every pytest run imports this, so it imports the rest on first use."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any

import pytest


@pytest.fixture(params=["trio", "asyncio"])
def dsh_loop(request: pytest.FixtureRequest) -> object:
    """The loops that `dsh_rig` tests run on. Override it to give one name, or an asyncio loop factory."""
    return request.param


@pytest.fixture
def dsh_rig(request: pytest.FixtureRequest, dsh_loop: object) -> object:
    """A throwaway host for an async test, which is run on each loop, on virtual time."""
    if not getattr(request.function, "opens_dsh_rig", False):
        pytest.fail("dsh_rig must be a parameter of an `async def` test: elsewhere, use open_rig()", False)
    return dsh_loop  # the rig itself can be opened only inside that loop


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, name: str, obj: object
) -> Generator[None, Any, Any]:
    if not (
        inspect.isfunction(obj)
        and inspect.iscoroutinefunction(obj)
        and collector.istestfunction(obj, name)
        and "dsh_rig" in inspect.signature(obj).parameters
    ):
        return (yield)
    # Collected again as a plain function, the test is of no interest to any async plugin.
    setattr(collector.obj, name, plain := _in_a_rig(obj))
    yield
    return collector.ihook.pytest_pycollect_makeitem(collector=collector, name=name, obj=plain)


def _in_a_rig(test: Callable[..., Any]) -> Callable[..., None]:
    @functools.wraps(test)
    def run_test(*instance: object, dsh_rig: Any, **fixtures: object) -> None:
        # Not lazy imports, which pytest would set off as it searches this module for fixtures.
        from dsh_host.testing import open_rig, run

        async def main() -> None:
            async with open_rig() as rig:
                await test(*instance, dsh_rig=rig, **fixtures)

        run(main, dsh_rig)

    vars(run_test)["opens_dsh_rig"] = True
    return run_test
