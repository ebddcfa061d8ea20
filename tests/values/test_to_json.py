"""The JSON form of each public type."""

import json

import attrs
import pytest

import dsh_host as d
from support import make_tool

TEXT, TEXT_JSON = [d.Text("x")], '[{"type":"text","text":"x"}]'
SUCCESS, SUCCESS_JSON = d.ToolExecutionSuccess(None), '{"isError":false,"value":null,"content":[]}'
CARD, CARD_JSON = d.GenericCallView("t"), '{"card":"generic","title":"t"}'
SCHEMA_JSON = '{"name":"t","description":"","parameters":{"type":"object"}}'

FORMS = [
    (d.Text(""), '{"type":"text","text":""}'),
    (d.Image(b"a", "image/png"), '{"type":"image","data":"YQ==","mediaType":"image/png"}'),
    (d.Audio("YQ==", "audio/wav"), '{"type":"audio","data":"YQ==","mediaType":"audio/wav"}'),
    (d.Resource("u", text=""), '{"type":"resource","uri":"u","text":""}'),
    (d.UserMessage([], {"kind": "k"}, id="i"), '{"role":"user","content":[],"source":{"kind":"k"},"id":"i"}'),
    (d.ToolCall("c", "t", "{}"), '{"type":"tool-call","id":"c","name":"t","arguments":"{}"}'),
    (SUCCESS, SUCCESS_JSON),
    (
        d.ToolExecutionSuccess(0, [], 0, [], True),
        '{"isError":false,"value":0,"content":[],"meta":0,"concludesTurn":true}',
    ),
    (d.ToolErrorInfo("N", "C"), '{"name":"N","code":"C"}'),
    (d.ToolFailure("m"), '{"message":"m"}'),
    (d.ToolExecutionFailure(d.ToolFailure("m"), []), '{"isError":true,"error":{"message":"m"},"content":[]}'),
    (d.ToolResult(TEXT, False), f'{{"content":{TEXT_JSON},"isError":false}}'),
    (d.ToolCallResult("c", SUCCESS), f'{{"callId":"c","result":{SUCCESS_JSON}}}'),
    (d.ToolBatchResult([]), '{"results":[],"additionalContexts":[],"concluded":false}'),
    (make_tool(timeout_ms=5), SCHEMA_JSON),
    (d.ToolSchema("t", "", {"type": "object"}), SCHEMA_JSON),
    (d.ToolModelInput([], ["t"]), '{"schemas":[],"knownNames":["t"]}'),
    (d.ToolPromptSection("n", 1, "x"), '{"name":"n","order":1,"text":"x"}'),
    (d.Allow(), '{"kind":"allow"}'),
    (d.Cancel(), '{"kind":"cancel"}'),
    (d.Deny("no", rule="r"), '{"kind":"deny","reason":"no","rule":"r"}'),
    (d.Ask(None, {"en": "x"}), '{"kind":"ask","displayReason":{"en":"x"}}'),
    (d.Accept(), '{"kind":"accept"}'),
    (d.Accept(value=None), '{"kind":"accept","value":null}'),
    (d.Block([]), '{"kind":"block","feedback":[]}'),
    (d.Answer("rejected", always=True), '{"outcome":"rejected","always":true}'),
    (d.Verdict("guard", None, "deny"), '{"stage":"guard","plugin":null,"outcome":"deny"}'),
    (d.PolicyPreview("allow", []), '{"outcome":"allow","verdicts":[]}'),
    (d.ApprovalRequest(..., "t", "c", ..., ...), '{"toolName":"t","callId":"c"}'),
    (
        d.PtcDispatchLog(..., ..., "c", "t", True, []),
        '{"subCallId":"c","name":"t","isError":true,"content":[]}',
    ),
    (d.ToolActivationContext(..., "m", ...), '{"modelSelection":"m"}'),
    (d.PathSubject("a", "."), '{"kind":"path","path":"a","root":".","access":"read"}'),
    (d.CommandSubject("ls"), '{"kind":"command","command":"ls"}'),
    (d.TextSubject("x"), '{"kind":"text","text":"x"}'),
    (d.ToolHints(read_only=False), '{"readOnly":false}'),
    (d.SessionEvent("e", 0, 1, None), '{"type":"e","seq":0,"time":1,"data":null}'),
    (d.CallStarted("c", "t", CARD), f'{{"type":"call-started","callId":"c","name":"t","card":{CARD_JSON}}}'),
    (d.Progress("c", done=0), '{"type":"progress","callId":"c","done":0}'),
    (
        d.ApprovalAsked("c", "t", CARD),
        f'{{"type":"approval-asked","callId":"c","name":"t","card":{CARD_JSON}}}',
    ),
    (
        d.CallFinished("c", "t", SUCCESS),
        f'{{"type":"call-finished","callId":"c","name":"t","result":{SUCCESS_JSON}}}',
    ),
    (CARD, CARD_JSON),
    (d.FileLocation("p", 1), '{"path":"p","line":1}'),
    (d.FileDiff("p", None, ""), '{"path":"p","oldText":null,"newText":""}'),
    (d.ReadFileLine(1, ""), '{"number":1,"text":""}'),
    (d.SearchLineMatch(1, "x"), '{"lineNumber":1,"line":"x"}'),
    (d.SearchFileMatches("p", []), '{"path":"p","matches":[]}'),
    (d.WebSource("u", published_at="now"), '{"url":"u","publishedAt":"now"}'),
    (d.TerminalCallView("ls", cwd="."), '{"card":"terminal","title":"ls","cwd":"."}'),
    (d.DiffCallView("t", []), '{"card":"diff","title":"t","diffs":[]}'),
    (d.GenericResultView(content=[]), '{"card":"generic"}'),
    (d.TerminalResultView(exit_code=0), '{"card":"terminal","exitCode":0}'),
    (d.DiffResultView([]), '{"card":"diff","diffs":[]}'),
    (
        d.SearchMatchesResultView([], False, 0),
        '{"card":"search","shape":"matches","files":[],"truncated":false,"total":0}',
    ),
    (
        d.SearchPathsResultView([], True, 1),
        '{"card":"search","shape":"paths","paths":[],"truncated":true,"total":1}',
    ),
    (d.ReadResultView("p", 1, [], 0), '{"card":"read","path":"p","offset":1,"lines":[],"totalLines":0}'),
    (d.WebSearchResultView([], False), '{"card":"web","kind":"search","sources":[],"truncated":false}'),
    (
        d.WebFetchResultView("u", 200, False),
        '{"card":"web","kind":"fetch","url":"u","statusCode":200,"truncated":false}',
    ),
]


@pytest.mark.parametrize(("value", "form"), FORMS, ids=[type(value).__name__ for value, _ in FORMS])
def test_each_type_has_its_documented_form(value, form):
    assert json.loads(json.dumps(d.to_json(value))) == json.loads(form)


def test_every_public_type_with_a_tag_is_in_the_table():
    public = [getattr(d, name) for name in d.__all__]
    tagged = {
        each for each in public if isinstance(each, type) and attrs.has(each) and hasattr(each, "json_tags")
    }
    assert tagged <= {type(value) for value, _ in FORMS}


def test_anything_else_is_refused_by_name():
    with pytest.raises(TypeError, match="set has no JSON form"):
        d.to_json([{1}])
