"""Make docs/run.svg from a real run of docs/examples/fix-a-test.json on a terminal.

python tests/docs/picture.py
"""

import io
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

DOCS = Path(__file__).resolve().parents[2] / "docs"
ARGUMENTS = ["--config", "fix-a-test.toml", "run", "fix-a-test.json"]
COMMAND = [sys.executable, "-m", "dsh_host", *ARGUMENTS]
WIDTH = 80
# rich's own template loads a font from the web.
TEMPLATE = """\
<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img">
<title>dsh-host fixes a failing test with grep, read, edit and bash</title>
<style>
text {{ font: {char_height}px Menlo, "DejaVu Sans Mono", Consolas, monospace }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}{matrix}</g>
</svg>
"""


def scratch_repository(parent):
    subprocess.run(["sh", DOCS / "examples/fix-a-test.sh", parent / "scratch"], check=True)
    return parent / "scratch"


def on_a_terminal(folder):
    """What the command prints there, less the animation."""
    env = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
    env |= {"TERM": "xterm", "COLUMNS": str(WIDTH), "TTY_INTERACTIVE": "0", "PYTHONUTF8": "1"}
    screen, terminal = os.openpty()
    printed = b""
    with subprocess.Popen(COMMAND, cwd=folder, env=env, stdout=terminal, start_new_session=True):
        os.close(terminal)
        with open(screen, "rb", buffering=0) as output, suppress(OSError):  # how Linux ends a terminal
            while chunk := output.read(1 << 16):
                printed += chunk
    return Text.from_ansi(printed.decode().replace("\r\n", "\n").rstrip())


def picture(folder):
    printed = on_a_terminal(folder)
    if "exit 0" not in printed.plain or "failed" in printed.plain:
        sys.exit(f"the sample did not work:\n{printed.plain}")
    console = Console(file=io.StringIO(), record=True, width=WIDTH)
    console.print(Text.assemble(("$ ", "green"), (" ".join(["dsh-host", *ARGUMENTS]), "bold")))
    console.print(printed)
    return console.export_svg(title="", theme=MONOKAI, code_format=TEMPLATE, unique_id="run")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as parent:
        (DOCS / "run.svg").write_text(picture(scratch_repository(Path(parent))), "utf-8")
