"""A stdio server that does as its script says, however unwise. The script is read again for each request.

A call's arguments say what to do with it. With none of the known ones, they come back as the value.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def script():
    return json.loads(Path(sys.argv[1]).read_text())


def note(word):
    with Path(script()["journal"]).open("a") as journal:
        print(word, file=journal)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def start_helper(**options):
    note(f"pid {subprocess.Popen(['sleep', '600'], **options).pid}")


def list_tools(id, params):
    if script().get("list_fails"):
        return send(id=id, error={"code": -32603, "message": "the index is locked"})
    pages = script().get("pages") or {"first": {"tools": script()["tools"]}}
    return send(id=id, result=pages[params.get("cursor", "first")])


def call_tool(id, params):
    note(f"call {params['name']}")
    do = params["arguments"]
    if "announce" in do:
        send(method="notifications/tools/list_changed")
    if "release" in do:
        send(id=held.pop(), result={"content": [{"type": "text", "text": "released"}]})
    if "ping" in do:
        send(id="ping", method="ping")
        do = {"pong": json.loads(sys.stdin.readline())["result"]}
    for pause in do.get("progress", ()):
        time.sleep(pause)
        send(method="notifications/progress", params={"progressToken": id, "progress": pause})
    if "exit" in do:
        print(do["exit"], file=sys.stderr, flush=True)
        os._exit(3)
    elif "hold" in do:
        held.append(id)
    elif "put_off" in do and "requestState" not in params:
        send(id=id, result={"resultType": "input_required", "requestState": "later"})
    elif "cut" in do:
        send(id=id, result={"content": [{"type": "text", "text": "ok \ud83d"}]})
    elif "reply" in do:
        send(id=id, **do["reply"])
    elif "surroundings" in do:
        found = {"env": dict(os.environ), "cwd": os.getcwd(), "args": sys.argv[2:], "meta": params["_meta"]}
        send(id=id, result={"content": [], "structuredContent": found})
    else:
        send(id=id, result={"content": [], "structuredContent": do})


held = []
note(f"pid {os.getpid()}")
if script().get("stubborn"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if "helper" in script():
    start_helper(start_new_session=script()["helper"] == "detached")
while Path(script()["journal"]).read_text().count("pid") < script().get("wait_for_servers", 0):
    time.sleep(0.01)
os.write(1, script().get("banner", "").encode("latin-1"))
for line in sys.stdin:
    request = json.loads(line)
    id, method, params = request.get("id"), request["method"], request.get("params", {})
    if method == "notifications/cancelled":
        note("cancelled")
    if id is None or script().get("mute"):
        continue
    if method == "initialize":
        server_info = {"name": "scripted", "version": "1"}
        send(id=id, result={"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": server_info})
    elif method == "tools/list":
        list_tools(id, params)
    elif method == "tools/call":
        call_tool(id, params)
    elif script().get("strict"):
        sys.exit("expected initialize")
    else:
        send(id=id, error={"code": -32601, "message": "Method not found"})
if script().get("stubborn"):
    time.sleep(600)
