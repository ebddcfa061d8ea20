"""What the model is told about `run_code`. Tests hold the lists against the installed interpreter."""

MODULES = (
    *("asyncio", "base64", "binascii", "bisect", "collections", "colorsys", "copy", "csv", "dataclasses"),
    *("datetime", "decimal", "fnmatch", "functools", "hashlib", "itertools", "json", "keyword", "math", "os"),
    *("pathlib", "posixpath", "random", "re", "stat", "statistics", "sys", "time", "tomllib", "typing"),
    *("unicodedata", "annotationlib"),
)
MISSING_SYNTAX = (
    *("yield", "del", "async with", "async for", "except*", "class E(Exception)", "@property"),
    *("@staticmethod", "@classmethod", "type X = ...", 't"..."', "gather(return_exceptions=True)"),
    *("task.cancel()", "re.sub(pattern, function, text)"),
)
MISSING_NAMES = (
    *("super", "callable", "dir", "vars", "globals", "bytearray", "exit", "sys.exit", "IOError"),
    *("asyncio.wait_for", "asyncio.as_completed", "asyncio.TaskGroup", "asyncio.Semaphore", "asyncio.Queue"),
    *("asyncio.Future", "asyncio.Lock", "asyncio.Event", "asyncio.timeout", "asyncio.get_event_loop"),
    *("str.translate", "re.VERBOSE", "re.subn", "pathlib.Path.relative_to", "datetime.date.isocalendar"),
    *("collections.OrderedDict", "dataclasses.asdict", "functools.cmp_to_key"),
    *("typing.TypedDict", "typing.NamedTuple"),
)

ONLY_RUN_CODE = "`run_code` is the only tool that you can call directly. Call every other from a program."


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names)


_NOTES = f"""\
## Writing code for run_code

`code` is the body of an async Python function: use `await` and `return` at its top level. \
`tools`, `ToolCallError` and `asyncio` are defined; import any other module that you use.

- `await tools.NAME({{...}})` takes one dict and gives the tool's value. A name that is no identifier is \
reached as `tools["NAME"]`.
- A failed call raises `ToolCallError`, and `str(error)` says why.
- If a program fails, what its calls did stays done, so leave those calls out when you try again.
- `asyncio.gather` runs calls at once where that is safe. Await every call: any left at the end is stopped.
- You see only what the program prints and returns, so keep that small. The returned value must be JSON.
- Programs share no state, and have no files, network or environment but through `tools`.
- The classes below only describe plain dicts: do not import or call them.

The interpreter runs a subset of Python.
- The only modules, some of them partial: {", ".join(sorted(MODULES))}.
- Missing syntax and features: {_listed(MISSING_SYNTAX)}.
- Missing names: {_listed(MISSING_NAMES)}.
- A generator expression is evaluated at once, as a list.
- A built-in object's method cannot be passed: for `key=d.get`, write `key=lambda k: d.get(k)`.
- Without `re.M`, `$` does not match before a last newline."""


def sdk_section(sdk_text: str) -> str:
    return f"{_NOTES}\n\n```python\n{sdk_text}\n```"
