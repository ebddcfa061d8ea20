"""The code that runs inside the interpreter before a program, and gives it `tools`.

A round trip to the host costs more than a call does, so calls go out and answers come back in batches.
`_exchange(calls, number)` sends the calls made since the last exchange, and gives the answers that have come
in, or a future of them if call `number` is still running.
"""

import re

EXCHANGE = "_exchange"
NAMES = "_tool_names"

# A program shares these globals and may rebind any of them, so the builtins are held as parameters.
SOURCE = """\
import asyncio

ToolCallError = RuntimeError

def _connect(names, isinstance=isinstance, dict=dict, list=list, builtin_next=next):
    from asyncio import sleep
    from json import dumps, loads

    unsent, answers, made = [], {}, 0

    def bind(name):
        # A program that returns a call without awaiting it is shown this name.
        async def tool_call_that_needs_await(args={}):
            nonlocal unsent, made
            try:
                unsent.append((name, dumps(args, allow_nan=False)))
            except (TypeError, ValueError) as error:
                raise RuntimeError(f"tool arguments must be lossless JSON: {error}")
            number = made
            made += 1
            await sleep(0)  # lets the other ready tasks add their calls
            if number not in answers:
                calls, unsent = unsent, []
                reply = _exchange(calls, number)
                if not isinstance(reply, dict):
                    reply = await reply
                answers.update(reply)
            failed, text = answers.pop(number)
            if failed:
                raise RuntimeError(text)
            return loads(text)

        return tool_call_that_needs_await

    class Tools:
        def __getitem__(self, name):
            if name not in calls:
                raise RuntimeError(f'unknown tool "{name}"')
            return calls[name]

    def first(items, *default):
        # A generator expression is a list here, which the builtin refuses.
        if not isinstance(items, list):
            return builtin_next(items, *default)
        return items.pop(0) if items else builtin_next(iter(items), *default)

    tools, calls = Tools(), {name: bind(name) for name in names}
    for name in names:
        if not name.startswith("__"):
            setattr(tools, name, calls[name])
    return tools, first

tools, next = _connect(_tool_names)
"""

is_needed_by = re.compile("tools|ToolCallError|asyncio|next").search
