import traceback
from pathlib import Path
from typing import Literal

import attrs
import pytest

from dsh_host import ConfigError, HostSettings, hookimpl, open_host

SECRET = "hunter2" + '"\\x'


@attrs.frozen
class Server:
    command: str
    args: list[str] = attrs.Factory(list)


@attrs.frozen
class Settings:
    root: Path = Path()
    token: str = ""
    retries: int = attrs.field(default=1, validator=attrs.validators.ge(0))
    frozen: bool = False
    mode: Literal["fast", "safe"] = "safe"
    servers: dict[str, Server] = attrs.Factory(dict)


class Demo:
    name = "demo"

    def __init__(self, then=lambda context, settings: None):
        self.then = then

    @hookimpl
    def host_setup(self, context):
        self.context, self.settings = context, context.settings(Settings)
        self.then(context, self.settings)


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("DEMO_TOKEN", SECRET)
    monkeypatch.setenv("DEMO_COUNT", "70707")
    monkeypatch.delenv("DEMO_UNSET", raising=False)

    async def load(text, plugin=None):
        path, plugin = tmp_path / "host.toml", plugin or Demo()
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        async with open_host(config=path, plugins=[plugin], autoload=False) as host:
            return host, plugin

    return load


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("\n\n", "\n\n")])
async def test_settings_arrive_typed_and_nested(load, tmp_path, start, newline):
    lines = ["max_call_depth = 3", "[plugins.demo]", 'root = "data"', "optional = false"]
    lines += ["[plugins.demo.servers.git]", 'command = "git"', 'args = ["é"]']
    host, demo = await load(start + newline.join(lines))
    assert host.settings == HostSettings(max_call_depth=3)
    assert demo.settings == Settings(Path("data"), servers={"git": Server("git", ["é"])})
    assert demo.context.resolve_path(demo.settings.root) == tmp_path / "data"
    assert (demo.context.configured, demo.context.config_path) == (True, tmp_path / "host.toml")


async def test_a_plugin_with_no_table_gets_the_defaults(load):
    _, demo = await load("")
    assert (demo.settings, demo.context.configured) == (Settings(), False)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("max_cal_depth = 1", 'unknown key "max_cal_depth": did you mean "max_call_depth"'),
        ('max_call_depth = "1"', '"max_call_depth" must be an integer'),
        ("max_call_depth = 0", "must be >= 1"),
        ('loop = "uv"', '"loop" must be one of ["trio","asyncio"]'),
        ("[plugin.demo]", 'did you mean "plugins"?'),
        ("[demo]", "go in [plugins.demo]"),
        ("plugins = 1", "plugins must be a table"),
        ("plugins.demo = false", "put enabled = false in [plugins.demo]"),
        ('plugins.demo.enabled = "no"', "plugins.demo.enabled must be true or false"),
        ("plugins.demo.enable = false", 'unknown key "plugins.demo.enable": did you mean "enabled"?'),
        ('plugins.demo.loop = "trio"', "belongs at the top of the file"),
        ("plugins.demo.retires = 1", 'unknown key "plugins.demo.retires": did you mean "retries"?'),
        ('plugins.demo.retries = "1"', '"plugins.demo.retries" must be an integer'),
        ("plugins.demo.retries = true", "must be an integer"),
        ("plugins.demo.retries = 1.5", "must be an integer"),
        ("plugins.demo.retries = -1", "must be >= 0"),
        ("plugins.demo.token = 1", "must be a string"),
        ("plugins.demo.frozen = 0", "must be a boolean"),
        ('[plugins.demo]\ntoken = "${env:DEMO_TOKEN}"\nfrozen = "false"', "must be a boolean"),
        ("plugins.demo.servers.git = 1", '"plugins.demo.servers.git" must be a table'),
        ("[plugins.demo.servers.git]", 'missing key "plugins.demo.servers.git.command"'),
        ('plugins.demo.servers.git = {command = "x", args = "y"}', "must be an array"),
        ('plugins.demo.token = "${env:DEMO_UNSET}"', "demo.token needs the environment variable DEMO_UNSET"),
        ("a = ", "not valid TOML"),
        ("a = 1".encode("utf-16"), "save it as UTF-8"),
    ],
)
async def test_a_bad_setting_names_the_file_and_the_cause(load, tmp_path, text, expected):
    with pytest.raises(ConfigError) as caught:
        await load(text)
    assert expected in str(caught.value)
    assert str(tmp_path / "host.toml") in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(("name", "cause"), [("absent.toml", "No such file"), (".", "directory")])
async def test_an_unreadable_file_is_named(tmp_path, name, cause):
    with pytest.raises(ConfigError, match=f"cannot read the config: .*{cause}"):
        async with open_host(config=tmp_path / name, autoload=False):
            pass


async def test_settings_for_a_plugin_that_takes_none_are_refused(load):
    class Bare:
        name = "demo"

    with pytest.raises(ConfigError, match=r'"plugins\.demo\.root": this plugin has no settings'):
        await load("plugins.demo.root = '.'", Bare())
    async with open_host(autoload=False) as host:
        with pytest.raises(ConfigError, match="takes none"):
            await host.use(Bare(), settings=Settings())


@pytest.mark.parametrize("settings", [{"retries": 4}, Settings(retries=4)])
async def test_use_takes_settings_in_place_of_a_table(settings):
    async with open_host(autoload=False) as host:
        await host.use(demo := Demo(), settings=settings)
    assert demo.settings == Settings(retries=4)


async def test_the_environment_gives_text_and_numbers(load):
    table = '[plugins.demo]\ntoken = "a ${env:DEMO_TOKEN} $${env:KEPT}"\nretries = "${env:DEMO_COUNT}"'
    _, demo = await load(table)
    assert demo.settings == Settings(token=f"a {SECRET} ${{env:KEPT}}", retries=70707)


def refuse(context, settings):
    raise ValueError(f"bad token {settings.token} in {settings!r}")


@pytest.mark.parametrize("key", ["token", "mode", "retries"])
async def test_a_secret_is_in_no_traceback(load, key):
    with pytest.raises(ConfigError) as caught:
        await load(f'plugins.demo.{key} = "${{env:DEMO_TOKEN}}"', Demo(refuse))
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("then", [refuse, lambda context, settings: context.report(settings.token)])
async def test_a_secret_is_in_no_log_status_or_repr(load, caplog, then):
    host, demo = await load('[plugins.demo]\noptional = true\ntoken = "${env:DEMO_TOKEN}"', Demo(then))
    assert "${env:DEMO_TOKEN}" in caplog.text
    assert "hunter2" not in caplog.text + repr([host, host.plugins, host.settings, demo.context])
