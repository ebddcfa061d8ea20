"""Turn the output of `peers.py --json` into tables and a chart.

python tests/benchmarks/report.py RESULTS.json [--chart FILE.svg]
"""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

OURS = ("dsh-host", "dsh-host-asyncio")
VALIDATING = ("mcp", "pydantic-ai", "fastmcp", "strands", "langgraph", "mcp-client")
LOOPS = ("pydantic-ai-loop", "openai-agents-loop")
PER_CALL = ("single", "policy", "batch100", "registry1000")
COLUMNS = (*PER_CALL, "payload", "register ms", "cold ms", "cold MB")


def figures(results):
    """By column, then by route."""

    def column(workload, *keys):
        rows = results[workload].items()
        return {name: sum(row[key] for key in keys) for name, row in rows if row["status"] == "ok"}

    return {each: column(each, "cpu_us") for each in (*PER_CALL, "payload")} | {
        "register ms": column("registry1000", "register_ms", "list_first_ms", "first_call_ms"),
        "cold ms": column("cold", "cpu_ms"),
        "cold MB": column("cold", "rss_mb"),
    }


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(cells), "|")
    print()


def ratios(table, route, peers, columns):
    for column in columns:
        best = min((each for each in peers(column) if each in table[column]), key=table[column].get)
        yield f"{table[column][route] / table[column][best]:.2f} of `{best}`"


def draw(table, path):
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "font.family": "sans-serif"}):
        figure = Figure(figsize=(10, 2.8), layout="constrained")
        for axes, column in zip(figure.subplots(1, 3), ("single", "batch100", "payload"), strict=True):
            names = sorted((*OURS, *VALIDATING[:5]), key=table[column].get, reverse=True)
            colours = ["#1f6feb" if name in OURS else "#afb8c1" for name in names]
            bars = axes.barh(names, [table[column][name] for name in names], color=colours)
            axes.bar_label(bars, fmt="{:,.0f}", padding=3)
            axes.set(title=f"{column}: CPU µs a call", xticks=[])
            axes.margins(x=0.3)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results", type=Path)
    parser.add_argument("--chart", type=Path)
    args = parser.parse_args()
    results = json.loads(args.results.read_text())["results"]
    table = figures(results)
    rows = (
        [f"`{name}`", *(f"{table[each][name]:,.0f}" if name in table[each] else "" for each in COLUMNS)]
        for name in table["single"]
    )
    print_table(["Route", *COLUMNS], rows)

    def best_peers(column):
        checks_output = [each for each in VALIDATING if results["payload"][each].get("validates_output")]
        return checks_output if column == "payload" else VALIDATING

    rows = [[f"`{name}`", *ratios(table, name, best_peers, COLUMNS)] for name in OURS]
    agent = ratios(table, "dsh-host-agent", lambda column: LOOPS, COLUMNS[:5])
    print_table(["Ratio", *COLUMNS], [*rows, ["`dsh-host-agent`", *agent, "", "", ""]])
    if args.chart:
        draw(table, args.chart)


if __name__ == "__main__":
    main()
