import importlib
import sys

import attrs
import pytest

from dsh_host import PluginError, PluginInfo, hookimpl, open_host, tool

LISTENER = """
plugin_info = PluginInfo({info})

@hookimpl({options})
async def tools_pre_execute(execution, call_next):
    execution.require(list).append({name!r})
    return await call_next()
"""


@tool
async def ping() -> str:
    """Answer."""
    return "pong"


async def call_order(host):
    heard = []
    async with host.agent("probe", deps=[heard]) as agent:
        assert (await agent.tools.call("ping")).value == "pong"
    return "".join(heard)


def states(host):
    return {each.name: each.state for each in host.plugins}


async def refusal(**options):
    with pytest.raises(PluginError) as caught:
        async with open_host(**options):
            pytest.fail("the host started")
    return str(caught.value)


@pytest.mark.parametrize(
    ("infos", "options", "passed", "expected"),
    [
        ({}, {}, [], "dcba"),
        ({}, {}, ["b", "a"], "abdc"),
        ({}, {"a": "tryfirst=True", "d": "trylast=True"}, [], "acbd"),
        ({"a": "wraps='c'"}, {}, [], "dacb"),
        ({"d": "wrapped_by=['b']"}, {}, [], "cbda"),
        ({"a": "wraps=['b']", "b": "wraps=['d']"}, {}, [], "abdc"),
        ({"a": "wraps=['absent'], requires=['d']"}, {}, [], "dcba"),
    ],
)
async def test_listeners_are_called_in_the_declared_order(install, infos, options, passed, expected):
    for name in "bdac":
        install(name, LISTENER.format(name=name, info=infos.get(name, ""), options=options.get(name, "")))
    async with open_host(tools=[ping], plugins=passed, autoload=list("cadb")) as host:
        assert await call_order(host) == expected


async def test_the_hosts_listeners_wrap_an_ancestors_which_wrap_the_agents(install):
    for name in "abc":
        install(name, LISTENER.format(name=name, info="", options="tryfirst=True" if name == "c" else ""))
    heard = []
    async with open_host(tools=[ping], autoload=["a"]) as host:
        parent = host.agent("parent", deps=[heard])
        child = host.agent("child", parent=parent)
        await child.use("c")
        await parent.use("b")
        await child.tools.call("ping")
        await parent.tools.call("ping")
    assert "".join(heard) == "abc" + "ab"


async def test_a_plugin_is_set_up_after_what_it_requires_and_closed_before_it():
    log = []

    @attrs.frozen
    class Plugin:
        name: str
        plugin_info: PluginInfo | None = None

        @hookimpl
        def host_setup(self, context):
            log.append(f"+{self.name}")
            context.on_close(lambda: log.append(f"-{self.name}"))

    async with open_host(plugins=[Plugin("a", PluginInfo(requires="b")), Plugin("b")], autoload=False):
        pass
    assert log == ["+b", "+a", "-a", "-b"]


FAULTS = {
    "import": ("import no_such_library", "ModuleNotFoundError: No module named 'no_such_library'"),
    "syntax": ("def (", "SyntaxError"),
    "exit on import": ("raise SystemExit(3)", "SystemExit: 3"),
    "set-up": ("@hookimpl\ndef host_setup(): raise KeyError('x')", "KeyError: 'x'"),
    "async set-up": ("@hookimpl\nasync def host_setup(): raise SystemExit('no')", "SystemExit: no"),
    "on_ready": ("@hookimpl\ndef host_setup(context): context.on_ready(lambda: 1 / 0)", "ZeroDivision"),
    "newer api": ("plugin_info = PluginInfo(api=2)", "upgrade dsh-host"),
    "wrong loop": ("plugin_info = PluginInfo(loop='asyncio')", "dsh_host.aio.open_host"),
    "wrong info": ("plugin_info = {'api': 1}", "must be a PluginInfo"),
    "requirement": ("plugin_info = PluginInfo(requires=['base'])", 'requires the plugin "base"'),
    "misspelt hook": ("@hookimpl\nasync def tools_pre_exec(): ...", 'did you mean "tools_pre_execute"'),
    "misspelt argument": ("@hookimpl\nasync def tools_execute(exec): ...", "'exec'"),
    "no decorator": ("async def tools_pre_execute(): ...", "would never be called"),
    "partial": (
        "import functools\ntools_result = hookimpl(functools.partial(print))",
        "would never be called",
    ),
    "default": ("@hookimpl\nasync def tools_execute(call_next=None): ...", "call_next as a plain parameter"),
    "keyword": ("@hookimpl\nasync def tools_execute(*, execution): ...", "execution as a plain parameter"),
    "plain listener": ("@hookimpl\ndef tools_pre_execute(): ...", "`async def`"),
    "async observer": ("@hookimpl\nasync def tools_result(): ...", "`def`"),
    "wrapper": ("@hookimpl(wrapper=True)\ndef tools_result(): yield", "cannot be a pluggy wrapper"),
    "async wrapper": ("@hookimpl(wrapper=True)\nasync def tools_execute(): ...", "wrapper"),
}


@pytest.mark.parametrize(("source", "cause"), FAULTS.values(), ids=FAULTS)
async def test_a_faulty_plugin_stops_start_up_and_each_way_round_works(install, source, cause):
    install("bad", source)
    message = await refusal(autoload=["bad"])
    assert message.startswith('plugin "bad" (acme-bad 1.0) cannot be loaded: ')
    assert cause in message
    assert message.endswith("set enabled = false or optional = true in [plugins.bad]")
    assert "?." not in message
    for table, state in [({"enabled": False}, "disabled"), ({"optional": True}, "failed")]:
        async with open_host(autoload=["bad"], config={"plugins": {"bad": table}}) as host:
            assert states(host) == {"bad": state}
            assert state == "disabled" or cause in host.plugins[0].error


@pytest.mark.parametrize("relation", ["wraps", "wrapped_by", "requires"])
async def test_a_cycle_is_named_and_an_optional_member_breaks_it(install, relation):
    install("a", f"plugin_info = PluginInfo({relation}='b')")
    install("b", f"plugin_info = PluginInfo({relation}='a')")
    assert "has a cycle" in await refusal(autoload=["a", "b"])
    options = {"autoload": ["a", "b"], "config": {"plugins": {"b": {"optional": True}}}}
    if relation == "requires":
        assert 'requires the plugin "b"' in await refusal(**options)
    else:
        async with open_host(**options) as host:
            assert states(host) == {"a": "loaded", "b": "failed"}


async def test_a_requirement_that_fails_late_still_stops_start_up(install):
    install("a", "plugin_info = PluginInfo(requires='b')")
    install("b", FAULTS["on_ready"][0])
    message = await refusal(autoload=["a", "b"], config={"plugins": {"b": {"optional": True}}})
    assert 'requires the plugin "b"' in message


async def test_two_entry_points_of_one_name_name_both_distributions(install):
    install("twin", distribution="first-twin")
    install("twin", distribution="second-twin")
    message = await refusal(autoload=["twin"])
    assert "first-twin 1.0" in message
    assert "second-twin 1.0" in message


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"config": {"plugins": {"relaese": {}}}}, 'it is not installed (did you mean "release"?)'),
        ({"config": {"plugins": {"release": {}}}}, "(acme-release 1.0) cannot be loaded: the config has"),
        ({"config": {"plugins": {"release": {}}}}, "autoload leaves it out"),
        ({"autoload": ["relaese"]}, 'did you mean "release"?'),
        ({"autoload": "release"}, 'write ["release"]'),
        ({"plugins": [dict]}, "is a class"),
        ({"plugins": [ping]}, "holds hooks, not a"),
        ({"plugins": ["release", "release"]}, "already loaded"),
    ],
)
async def test_a_plugin_that_was_asked_for_is_never_silently_missing(install, options, expected):
    install("release")
    assert expected in await refusal(**{"autoload": False} | options)


async def test_only_the_plugins_in_use_are_imported(install):
    off, on = install("off"), install("on")
    async with open_host(autoload=False) as host:
        assert host.plugins == []
    assert on not in sys.modules
    async with open_host(config={"plugins": {"off": {"enabled": False}}}) as host:
        assert states(host).items() >= {"on": "loaded", "timeout": "loaded", "off": "disabled"}.items()
    assert off not in sys.modules


async def test_a_module_has_the_name_of_its_entry_point_however_it_is_loaded(install):
    module = importlib.import_module(install("release"))
    for autoload in (False, ["release"]):
        async with open_host(plugins=[module], autoload=autoload) as host:
            assert states(host) == {"release": "loaded"}
            assert (await host.agent("a").use(module)).name == "release"


async def test_use_does_not_load_a_disabled_plugin_without_its_settings(install):
    install("release")
    async with open_host(autoload=False, config={"plugins": {"release": {"enabled": False}}}) as host:
        with pytest.raises(PluginError, match="enabled = false"):
            await host.use("release")
        assert (await host.use("release", settings={})).status.state == "loaded"


async def test_equal_objects_and_several_listeners_for_one_hook_are_all_called():
    @attrs.frozen
    class Twice:
        @hookimpl(specname="tools_result")
        def first(self, execution):
            execution.require(list).append("1")

        @hookimpl(specname="tools_result")
        def second(self, result, execution):
            execution.require(list).append("2")

    async with open_host(tools=[ping], plugins=[Twice(), Twice()], autoload=False) as host:
        assert await call_order(host) == "2121"
