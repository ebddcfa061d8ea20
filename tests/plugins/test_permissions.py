import pytest

from dsh_host import (
    Allow,
    Ask,
    CommandSubject,
    ConfigError,
    Deny,
    TextSubject,
    ToolRunContext,
    Verdict,
    open_host,
    tool,
)
from dsh_host_permissions import PermissionsSettings
from support import calls, code, codes, logged, make_tool, on_both_loops, plugin


@tool(
    needs_approval=True,
    subjects=lambda args: [
        CommandSubject(part, opaque="$(" in part or ">" in part)
        for part in args["command"].split(" && ")
        if part
    ],
)
async def bash(command: str) -> str:
    """Stands for a shell, which gives one subject for each simple command."""
    return command


@tool(needs_approval=True, subjects=lambda args: map(TextSubject, args["urls"]))
async def fetch(urls: list[str]) -> str:
    """Fetch pages."""
    return "fetched"


@tool(needs_approval=True)
async def deploy(
    env: str = "prod", force: bool = False, size: float = 1, tags: list[str] | None = None
) -> str:
    """Deploy."""
    return env


TOOLS = [bash, fetch, deploy, make_tool("mcp__git__log", needs_approval=True), make_tool("plain")]


def hosting(*, tools=TOOLS, plugins=(), **rules):
    config = {"plugins": {"permissions": rules}}
    return open_host(tools=tools, plugins=plugins, config=config, autoload=["permissions"])


async def outcome(name, arguments, **rules):
    async with hosting(**rules) as host:
        return (await host.tools.preview(name, arguments)).outcome


def approver(asked, answer=lambda request: "allowed-once"):
    async def approval_request(request):
        asked.append(request)
        return answer(request)

    return plugin("approver", approval_request=approval_request)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({}, "ask"),
        ({"allow": ["mcp__git__*"]}, "allow"),
        ({"allow": ["mcp__git__", "mcp__hub__*", "git*"]}, "ask"),
        ({"allow": ["*"], "ask": ["*__log"]}, "ask"),
        ({"allow": ["*"], "ask": ["*"], "deny": ["mcp__*__log"]}, "refuse"),
    ],
)
async def test_deny_beats_ask_and_ask_beats_allow(rules, expected):
    assert await outcome("mcp__git__log", {}, **rules) == expected


@pytest.mark.parametrize(
    ("pattern", "command", "allowed"),
    [
        ("git status*", "git status", True),
        ("git status*", "git status -s", True),
        ("git status*", "git statusx", False),
        ("git diff*", "git difftool -x sh", False),
        ("ls*", "ls/../../evil", False),
        ("git status", "git status -s", False),
        ("npm run test:*", "npm run test:unit", True),
        ("echo *", "echo", True),
        ("echo *", "echo a\nb", True),
        ("echo *", "./echo hi", False),
        ("echo *", "PATH=. echo hi", False),
        ("echo *", "echo a && echo b", True),
        ("echo *", "echo hi && touch x", False),
        ("echo *", "echo $(touch x)", False),
        ("echo *", "echo hi > x", False),
        ("*", "echo hi > x", False),
        ("*", "", False),
        ("ls ?", "ls a", False),
        ("[ -f x ]", "[ -f x ]", True),
        ("ab*bc", "abc", False),
        ("FOO=1 make*", "FOO=1 make all", True),
        ("command=git *", "git log", True),
        ("command=git *", "git log && rm x", False),
        ("command=git *", "git log > x", False),
    ],
)
async def test_an_allow_reads_a_command_narrowly(pattern, command, allowed):
    expected = "allow" if allowed else "ask"
    assert await outcome("bash", {"command": command}, allow=[f"bash({pattern})"]) == expected


async def test_several_allow_rules_can_share_a_compound_command():
    allow = ["bash(cd *)", "bash(make*)", "fetch(rm *)"]
    assert await outcome("bash", {"command": "cd a && make"}, allow=allow) == "allow"
    assert await outcome("bash", {"command": "cd a && rm b"}, allow=allow) == "ask"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("rm x", "refuse"),
        ("rm", "refuse"),
        ("/bin/rm x", "refuse"),
        ("A=1 B=two words /bin/rm x", "refuse"),
        ("ls && rm x", "refuse"),
        ("rm x > log", "refuse"),
        ("rmdir x", "allow"),
        ("git rm x", "allow"),
        ("ls /bin/rm x", "allow"),
        ("echo $(rm x)", "ask"),
    ],
)
async def test_a_deny_reads_a_command_widely(command, expected):
    assert await outcome("bash", {"command": command}, allow=["bash"], deny=["bash(rm *)"]) == expected


@pytest.mark.parametrize(
    ("rules", "expected"),
    [({"ask": ["bash(git push*)"]}, "ask"), ({"deny": ["fetch(x)"]}, "allow"), ({}, "allow")],
)
async def test_an_opaque_command_asks_only_if_a_pattern_might_have_caught_it(rules, expected):
    assert await outcome("bash", {"command": "echo $(x)"}, allow=["bash"], **rules) == expected


async def test_many_stars_do_not_make_a_long_command_hang():
    rule = "bash(" + "*a" * 30 + "*b*c)"
    assert await outcome("bash", {"command": "a" * 1_000_000 + "c"}, allow=["bash"], deny=[rule]) == "allow"


async def test_any_text_subject_denies_and_all_must_be_allowed():
    ours, theirs = "https://a.example/?x=1", "https://b.example/"
    allow = ["fetch(https://a.example/?x=*)"]
    assert await outcome("fetch", {"urls": [ours, ours]}, allow=allow) == "allow"
    assert await outcome("fetch", {"urls": [ours, theirs]}, allow=allow) == "ask"
    assert await outcome("fetch", {"urls": [ours, theirs]}, deny=["fetch(*b.example*)"]) == "refuse"


@pytest.mark.parametrize(
    ("rule", "arguments", "denies", "allows"),
    [
        ("env=stag*", {"env": "staging"}, True, True),
        ("env = staging", {"env": "staging"}, True, True),
        ("env=staging", {"env": "prod"}, False, False),
        ("env=prod", {}, True, True),
        ("force=true", {"force": True}, True, True),
        ("force=true", {"force": False}, False, False),
        ("size=5", {"size": 5.0}, True, True),
        ("size=0.5", {"size": 0.5}, True, True),
        ("tags=null", {"tags": None}, True, True),
        ("tags=a*", {"tags": ["ab", "ac"]}, True, True),
        ("tags=a*", {"tags": ["ab", "x"]}, True, False),
        ("tags=*", {"tags": []}, False, False),
    ],
)
async def test_an_argument_rule_matches_values_of_any_type(rule, arguments, denies, allows):
    assert await outcome("deploy", arguments, deny=[f"deploy({rule})"]) == ("refuse" if denies else "ask")
    assert await outcome("deploy", arguments, allow=[f"deploy({rule})"]) == ("allow" if allows else "ask")


async def test_an_extra_argument_cannot_turn_a_command_rule_into_an_argument_rule():
    run = make_tool("run", needs_approval=True, subjects=lambda args: [CommandSubject(args["command"])])
    assert (
        await outcome("run", {"command": "rm x", "CI": "1 make"}, tools=[run], allow=["run(CI=1 make)"])
        == "ask"
    )
    assert (
        await outcome("run", {"command": "CI=1 make", "CI": "0"}, tools=[run], deny=["run(CI=1 *)"])
        == "refuse"
    )


@pytest.mark.parametrize(("theirs", "expected"), [(Ask("why"), "ask"), (Deny("no"), "refuse")])
@pytest.mark.parametrize("kind", ["allow", "ask"])
async def test_another_plugins_decision_stands(kind, theirs, expected):
    async def tools_pre_execute():
        return theirs

    async with hosting(plugins=[plugin(tools_pre_execute=tools_pre_execute)], **{kind: ["plain"]}) as host:
        preview = await host.tools.preview("plain")
    assert (preview.outcome, [each.plugin for each in preview.verdicts]) == (expected, ["policy"])


async def test_a_deny_is_a_guard_that_no_listener_overrules():
    async def tools_pre_execute():
        return Allow()

    async with hosting(plugins=[plugin(tools_pre_execute=tools_pre_execute)], tools=[make_tool()]) as host:
        agent = host.agent("a")
        await agent.use("permissions", settings={"deny": ["t"]})
        assert (await agent.tools.preview("t")).verdicts == [Verdict("guard", "permissions", "deny", "t")]
        assert code(await agent.tools.call("t")) == "DENIED_BY_RULE"


async def test_nobody_is_asked_about_a_denied_call_and_only_the_log_names_the_rule():
    asked = []
    async with hosting(plugins=[approver(asked)], deny=["deploy(env=pr*)"], ask=["plain"]) as host:
        agent = host.agent("a")
        batch = await agent.tools.execute(calls("deploy", "plain"), log=(1, 1))
    assert codes(batch) == ["DENIED_BY_RULE", "ok"]
    assert batch.results[0].result.text == 'Error: this use of tool "deploy" is denied by policy'
    assert [each.tool_name for each in asked] == ["plain"]
    assert [each["verdicts"][0] for each in logged(agent, "tool/result")] == [
        {"stage": "pre-execute", "plugin": "permissions", "outcome": "deny", "rule": "deploy(env=pr*)"},
        {"stage": "pre-execute", "plugin": "permissions", "outcome": "ask", "rule": "plain"},
    ]


@on_both_loops
async def test_a_deny_holds_for_a_child_agent_and_a_nested_call():
    ran = []

    @tool
    async def write() -> None:
        """Write."""
        ran.append("write")

    @tool
    async def outer(context: ToolRunContext) -> str:
        """Call write."""
        return code(await context.call("write"))

    async with hosting(tools=[write, outer], deny=["write"]) as host:
        child = host.agent("child", parent=host.agent("parent"))
        await child.use("permissions", settings={"allow": ["write"]})
        assert code(await child.tools.call("write")) == "DENIED_BY_RULE"
        assert (await child.tools.call("outer")).value == "DENIED_BY_RULE"
    assert ran == []


@on_both_loops
async def test_each_answer_binds_to_its_own_call():
    ran = []

    async def body(args, context):
        ran.append(args["who"])

    answers = approver([], lambda request: "rejected" if request.call_id == "c1" else "allowed-once")
    tools = [make_tool(execute=body, is_concurrency_safe=True)]
    async with hosting(tools=tools, plugins=[answers], ask=["t"]) as host:
        batch = await host.agent("a").tools.execute(calls(("t", {"who": "A"}), ("t", {"who": "B"})))
    assert (codes(batch), ran) == (["ok", "APPROVAL_REJECTED"], ["A"])


async def test_rules_loaded_on_an_agent_bind_its_family_until_they_are_unloaded():
    async with hosting() as host:
        agent = host.agent("a")
        handle = await agent.use("permissions", settings=PermissionsSettings(deny=["plain"]))
        child, other = host.agent("child", parent=agent), host.agent("other")
        found = [code(await each.tools.call("plain")) for each in (agent, child, other, host)]
        assert found == ["DENIED_BY_RULE", "DENIED_BY_RULE", "ok", "ok"]
        await handle.aclose()
        assert code(await child.tools.call("plain")) == "ok"


async def test_with_no_rules_nothing_listens():
    async with hosting(allow=[], deny=[]) as host:
        assert host.plugins[0].hooks == ["host_setup"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('deny = ["plain", "bash(rm *"]', ["plugins.permissions.deny[1]", 'did you mean "bash(rm *)"?']),
        ('ask = ["bash git push"]', ["ask[0]", 'did you mean "bash(git push)"?']),
        ('ask = ["bash (ls)"]', ['did you mean "bash(ls)"?']),
        ('allow = ["bash()"]', ["allow[0]", 'did you mean "bash"?']),
        ('deny = [""]', ['"name(pattern)"']),
        ('deny = ["bash(ls) now"]', ['"name(pattern)"']),
        ('deny = ["read, write"]', ["a string of its own"]),
        ('deny = ["read(a), write(b)"]', ["a string of its own"]),
        ('deny = ["!read"]', ["negated"]),
        ('deny = ["read(!a.txt)"]', ["negated"]),
        ('deny = ["read(*.{pem,key})"]', ["one rule for each choice"]),
        ('deny = ["read([[:digit:]]*)"]', ["[0-9]"]),
        ('denny = ["bash"]', ["denny", 'did you mean "deny"']),
        ('deny = "bash"', ["plugins.permissions.deny", "array"]),
    ],
)
async def test_a_mistake_stops_start_up_with_the_file_the_key_and_a_suggestion(tmp_path, line, words):
    path = tmp_path / "host.toml"
    path.write_text(f"[plugins.permissions]\n{line}\n")
    with pytest.raises(ConfigError) as caught:
        async with open_host(config=path, autoload=["permissions"]):
            pass
    assert [word for word in (str(path), *words) if word not in str(caught.value)] == []


def test_a_lone_string_is_not_taken_for_a_list_of_rules():
    with pytest.raises(TypeError, match="deny"):
        PermissionsSettings(deny="bash")


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("bsh(ls)", 'names no known tool: did you mean "bash"?'),
        ("mcp__hub__*", "names no known tool"),
        ("deploy(prod)", "with one of: env, force, size, tags"),
        ("deploy(forse=true)", 'did you mean "force"?'),
        ("bash(comand=ls)", 'did you mean "command"?'),
    ],
)
async def test_a_rule_that_cannot_match_is_reported(rule, words, caplog):
    async with hosting(deny=[rule], allow=["bash(CI=1 make)", "mcp__git__*", "deploy(env=x)"]) as host:
        (report,) = host.plugins[0].reports
    assert f'deny[0] = "{rule}"' in report
    assert words in report
    assert report in caplog.text


@pytest.mark.parametrize("rule", ["Bash(curl *)", "bash(curl:*)", "BASH"])
@pytest.mark.parametrize("command", ["curl", "curl x"])
async def test_another_hosts_spelling_stops_a_call_but_allows_none(rule, command):
    arguments = {"command": command}
    assert await outcome("bash", arguments, allow=["bash"], deny=[rule]) == "refuse"
    assert await outcome("bash", arguments, allow=["bash"], ask=[rule]) == "ask"
    assert await outcome("bash", arguments, allow=[rule]) == "ask"
    assert await outcome("bash", {"command": "curlie"}, allow=["bash"], deny=["bash(curl:*)"]) == "allow"


@pytest.mark.parametrize(
    ("rule", "advice"),
    [("read('.env')", "quotes"), ('bash("rm *")', "quotes"), ("read(.env, *.pem)", "not a list")],
)
async def test_a_quoted_pattern_or_a_list_stops_start_up(rule, advice):
    with pytest.raises(ConfigError, match=advice):
        await outcome("plain", {}, deny=[rule])


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"deny": ["edit(uv.lock)"]}, ["refuse", "refuse", "allow"]),
        ({"deny": ["write(*.lock)"]}, ["refuse", "refuse", "allow"]),
        ({"ask": ["edit(uv.lock)"]}, ["ask", "ask", "allow"]),
        ({"deny": ["edit"]}, ["refuse", "allow", "allow"]),
        ({"deny": ["edit(other)", "grep(uv.lock)", "bash(*)", "absent(*)"]}, ["allow", "allow", "allow"]),
    ],
)
async def test_a_path_that_one_tool_may_not_change_is_held_against_the_others(tmp_path, rules, expected):
    tables = {"fs": {"root": str(tmp_path)}, "permissions": {"allow": ["*"], **rules}}
    uses = {"edit": {"old_string": "a", "new_string": "b"}, "write": {"content": "b"}, "read": {}}
    async with open_host(tools=TOOLS, config={"plugins": tables}, autoload=list(tables)) as host:
        previews = [await host.tools.preview(name, {"path": "uv.lock", **uses[name]}) for name in uses]
    assert [each.outcome for each in previews] == expected
