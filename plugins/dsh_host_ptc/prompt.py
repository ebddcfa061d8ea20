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
    "task.cancel()",
)
MISSING_NAMES = (
    *("super", "callable", "dir", "vars", "globals", "bytearray", "exit", "sys.exit", "IOError"),
    *("asyncio.wait_for", "asyncio.as_completed", "asyncio.TaskGroup", "asyncio.Semaphore", "asyncio.Queue"),
    *("asyncio.Future", "asyncio.Lock", "asyncio.Event"),
    *("collections.OrderedDict", "dataclasses.asdict", "functools.cmp_to_key"),
    *("typing.TypedDict", "typing.NamedTuple"),
)

ONLY_RUN_CODE = "`run_code` is the only tool that you can call directly. Call every other from a program."


def _listed(names: tuple[str, ...]) -> str:
    return ", ".join(f"`{name}`" for name in names)


_NOTES = f"""\
## Writing code for run_code

`code` is the body of an async Python function: use `await` and `return` at its top level.

- `await tools.NAME({{...}})` takes one dict and gives the tool's value. A name that is no identifier is \
reached as `tools["NAME"]`.
- A failed call raises `ToolCallError`, and `str(error)` says why.
- `asyncio.gather` runs calls at once where that is safe. Await every call: any left at the end is stopped.
- You see only what the program prints and returns, so keep that small. The returned value must be JSON.
- Programs share no state, and have no files, network or environment but through `tools`.
- The classes below only describe plain dicts: do not import or call them.

The interpreter runs a subset of Python.
- The only modules, some of them partial: {", ".join(sorted(MODULES))}.
- Missing syntax and features: {_listed(MISSING_SYNTAX)}.
- Missing names: {_listed(MISSING_NAMES)}.
- A generator expression is evaluated at once, as a list."""


def sdk_section(sdk_text: str) -> str:
    return f"{_NOTES}\n\n```python\n{sdk_text}\n```"
