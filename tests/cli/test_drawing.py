import io

import pytest
from rich.console import Console

import dsh_host as d
from dsh_host.cli.draw.board import Board
from dsh_host.cli.draw.cards import FinishedCall, draw_card
from dsh_host.cli.draw.listings import draw_plugins, draw_preview, draw_tools
from dsh_host.cli.draw.request import draw_request

PENDING = d.GenericCallView("Pending title")
HOSTILE = "\x1b[2J\x9b\r\u202e[b]:smile:[/b]"
SHOWN = "\\x1b[2J\\x9b\\r\\u202e[b]:smile:[/b]"


def drawn(renderable, width=100):
    """With markup on, as in a console that somebody else has made."""
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(renderable)
    return console.file.getvalue()


def finished(result=None, call=PENDING, content="raw content", is_error=False, **more):
    return FinishedCall("tool", call, result, [d.Text(content)], is_error, **more)


def card(*args, **options):
    return drawn(draw_card(finished(*args, **options)))


def inside(text):
    return [line[2:-1].rstrip() for line in text.splitlines() if line.startswith("│")]


def result_views(text):
    return [
        d.GenericResultView(text, [d.Text(text), d.Resource(text, text=text), d.Image(b"123", text)]),
        d.TerminalResultView(text, text, signal=text),
        d.DiffResultView([d.FileDiff(text, text, text + "!")], text),
        d.SearchMatchesResultView([d.SearchFileMatches(text, [d.SearchLineMatch(1, text)])], False, 1),
        d.SearchPathsResultView([text], False, 1),
        d.ReadResultView(text, 1, [d.ReadFileLine(1, text)], 1, "py"),
        d.ReadResultView(text, 1, [d.ReadFileLine(1, text)], 1, text),
        d.WebSearchResultView([d.WebSource(text, text, text, text)], False, text),
        d.WebFetchResultView(text, 200, False),
    ]


def call_views(text):
    return [
        d.GenericCallView(text, "read", {text: text}, [d.Text(text)], [d.FileLocation(text, 1)]),
        d.TerminalCallView(text, text, text),
        d.DiffCallView(text, [d.FileDiff(text, None, text)]),
    ]


@pytest.mark.parametrize(
    ("view", "rows", "footer"),
    [
        (None, ["raw content"], ""),
        (d.GenericResultView(), ["raw content"], ""),
        (d.GenericResultView(content=[d.Image(b"1234", "image/png")]), ["[image/png, 4 bytes]"], ""),
        (d.TerminalResultView(output="a\r\nb\n", exit_code=3), ["a", "b"], "exit 3"),
        (d.TerminalResultView(signal="SIGKILL"), ["raw content"], "killed by SIGKILL"),
        (
            d.DiffResultView([d.FileDiff("f", "a\r\nb\r\n", "a\r\nc\r\n")]),
            ["f", "  a", "- b", "+ c"],
            "+1 -1",
        ),
        (d.DiffResultView([d.FileDiff("f", None, "a\n")]), ["f (new file)", "+ a"], "+1 -0"),
        (d.DiffResultView([d.FileDiff("f", "a\n", "a\r\n")]), ["f", "- a", "+ a\\r"], "+1 -1"),
        (
            d.DiffResultView([d.FileDiff("f", "a\n", "a")]),
            ["f", "- a", "+ a", "the final newline is removed"],
            "",
        ),
        (
            d.SearchMatchesResultView([d.SearchFileMatches("f", [d.SearchLineMatch(7, "hit")])], True, 9),
            ["  f", "7 hit"],
            "1 of 9 matches, truncated",
        ),
        (d.SearchPathsResultView(["a", "b"], False, 2), ["a", "b"], " 2 paths"),
        (
            d.ReadResultView("f", 9, [d.ReadFileLine(9, ""), d.ReadFileLine(10, "x = 1")], 20, "py"),
            [" 9", "10 x = 1"],
            "lines 9-10 of 20",
        ),
        (d.ReadResultView("f", 30, [], 20), [], "nothing from line 30 of 20"),
        (
            d.WebSearchResultView([d.WebSource("https://example.com", "Page", "Snip", "2026")], True, "Yes."),
            ["Yes.", "1. Page (2026)", "   https://example.com", "   Snip"],
            "1 source, truncated",
        ),
        (
            d.WebFetchResultView("https://example.com", 404, False),
            ["https://example.com", "raw content"],
            "HTTP 404",
        ),
    ],
)
def test_each_result_card_shows_its_own_fields_under_the_pending_title(view, rows, footer):
    text = card(view)
    assert inside(text) == rows
    assert "Pending title" in text.splitlines()[0]
    assert footer in text.splitlines()[-1]


def test_a_results_title_replaces_the_pending_one():
    assert "Pending" not in card(d.GenericResultView("Done"))


def test_a_command_stays_above_its_output():
    text = card(d.TerminalResultView(output="ok"), d.TerminalCallView("make\nmake test", "Build", "/src"))
    assert "$ Build" in text.splitlines()[0]
    assert inside(text) == ["  in /src", "$ make", "> make test", "ok"]


def test_a_commands_folder_is_named_from_the_working_one(workspace):
    here, below = (d.TerminalCallView("ls", cwd=str(each)) for each in (workspace, workspace / "src"))
    assert inside(card(None, here))[0] == "$ ls"
    assert inside(card(None, below))[0] == "  in src"


def test_a_files_hunks_share_its_name_and_a_long_line_still_shows_its_change():
    diffs = [d.FileDiff("f", "\ta\n", "\tb\n"), d.FileDiff("f", "x" * 150 + "old", "x" * 150 + "new")]
    rows = inside(card(d.DiffResultView(diffs)))
    assert rows[:4] == ["f", "-     a", "+     b", "⋮"]
    assert rows[-1].endswith("xnew")


def test_a_request_to_write_does_not_claim_that_the_file_is_new():
    view = d.DiffCallView("Write f", [d.FileDiff("f", None, "a")])
    assert inside(drawn(draw_request("write", view, {}, None, []))) == ["Write f", "f (whole file)", "+ a"]


def test_a_failure_shows_its_reason_and_who_decided_whatever_the_card():
    verdicts = [d.Verdict("guard", "acme", "deny", "freeze")]
    text = card(d.SearchPathsResultView([], False, 0), content="Error: no", is_error=True, verdicts=verdicts)
    assert inside(text) == ["Error: no", "guard: deny by acme (rule freeze)"]
    assert "failed" in text.splitlines()[-1]


def test_long_cards_are_shortened_with_a_note_and_output_keeps_its_end():
    lines = "".join(f"line {number}\n" for number in range(1, 1001))
    assert inside(card(content=lines))[-2:] == ["line 12", "… 988 more lines"]
    output = inside(card(d.TerminalResultView(output=lines)))
    assert (output[0], output[-1]) == ("… 988 earlier lines", "line 1000")
    assert "(999,600 more characters)" in card(content="x" * 1_000_000)


def test_many_nested_calls_are_counted():
    text = card(nested=[finished(is_error=number == 19) for number in range(20)])
    assert text.count("\n  ╭") == 8
    assert "12 more nested calls, 1 failed" in text


def test_a_card_with_fields_of_the_wrong_type_falls_back_to_the_content(caplog):
    assert inside(card(d.DiffResultView(None))) == ["raw content"]
    assert "cannot be drawn" in caplog.text


def hostile_drawings():
    verdicts = [d.Verdict("guard", HOSTILE, "deny", HOSTILE)]
    yield from (draw_card(finished(view)) for view in result_views(HOSTILE))
    for view in call_views(HOSTILE):
        yield draw_card(finished(None, view, HOSTILE, verdicts=verdicts))
        yield draw_request(HOSTILE, view, {HOSTILE: [HOSTILE]}, HOSTILE, verdicts)
    yield draw_tools([d.ToolSchema(HOSTILE, HOSTILE, {"properties": {HOSTILE: {}}})], HOSTILE)
    yield draw_plugins([d.PluginStatus(HOSTILE, "failed", HOSTILE, [], HOSTILE, [HOSTILE])])
    yield draw_preview(HOSTILE, d.PolicyPreview("refuse", verdicts, d.ToolFailure(HOSTILE)))


@pytest.mark.parametrize("renderable", list(hostile_drawings()))
def test_escapes_and_markup_are_shown_and_not_obeyed(renderable):
    text = drawn(renderable, width=300)
    assert SHOWN in text
    assert text.replace("\n", "").isprintable()
    assert text.count("[b]:smile:[/b]") == text.count("202e")


@pytest.mark.parametrize("view", call_views("".join(f"{number}{'§' * 500}\n" for number in range(20))))
def test_a_request_is_never_shortened_even_on_a_narrow_screen(view):
    text = drawn(draw_request("tool", view, {}, None, []), width=30)
    assert text.count("§") == str(d.to_json(view)).count("§")


def test_a_request_shows_the_arguments_that_its_card_leaves_out():
    view = d.DiffCallView("Edit f", [d.FileDiff("f", "a", "b")])
    arguments = {"path": "f", "old": "a", "new": "b", "replace_all": True}
    rows = inside(drawn(draw_request("edit", view, arguments, "It is shared.", [])))
    assert rows == ["Edit f", "f", "- a", "+ b", "replace_all: true", "It is shared."]


def test_cards_wait_while_a_question_has_the_screen():
    console = Console(file=io.StringIO())
    board = Board(console)
    with board:
        with board.paused():
            board.take(d.CallFinished("c1", "late", d.ToolExecutionSuccess(None)))
            assert "late" not in console.file.getvalue()
        assert "late" in console.file.getvalue()
