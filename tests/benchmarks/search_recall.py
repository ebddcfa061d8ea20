"""Recall of the `search` plugin: python tests/benchmarks/search_recall.py FILE

Each line of FILE is a JSON object with a "question", the "tools" declared for it (name, description,
parameters) and its "calls" (name). A call with a "mutation" is a deliberate fault, and is left out.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import mean, median

import trio

from dsh_host import ToolDefinition, ToolOutput, open_host

DEPTHS = (1, 5, 10)


class Catalogue:
    """Every distinct declaration. One whose name is taken gets underscores, which are not indexed."""

    def __init__(self):
        self.tools = {}
        self._names = {}

    def add(self, declaration):
        key = json.dumps(declaration, sort_keys=True)
        if key not in self._names:
            name = declaration["name"]
            while name in self.tools:
                name += "_"
            self._names[key] = name
            self.tools[name] = ToolDefinition(
                name=name,
                description=declaration["description"],
                parameters=declaration["parameters"],
                output=ToolOutput({}),
                execute=lambda args, context: None,
            )
        return self._names[key]

    def needed_by(self, case):
        names = {each["name"]: self.add(each) for each in case["tools"]}
        return {names[call["name"]] for call in case["calls"] if "mutation" not in call}


async def measure(cases):
    catalogue = Catalogue()
    needs = [catalogue.needed_by(case) for case in cases]
    rankings, seconds = [], []
    config = {"plugins": {"search": {"max_results": max(DEPTHS)}}}
    async with open_host(tools=catalogue.tools.values(), config=config) as host:
        for case in cases:
            started = time.perf_counter()
            result = await host.tools.call("search_tools", {"query": case["question"]})
            seconds.append(time.perf_counter() - started)
            rankings.append([hit["name"] for hit in result.value])
    print(f"{len(cases)} questions, {len(catalogue.tools)} tools")
    for depth in DEPTHS:
        shares = [
            len(need.intersection(ranking[:depth])) / len(need)
            for need, ranking in zip(needs, rankings, strict=True)
        ]
        print(f"recall@{depth}: {mean(shares):.3f}; every tool found: {mean(s == 1 for s in shares):.3f}")
    print(f"first search: {seconds[0] * 1000:.0f} ms; median: {median(seconds) * 1000:.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    lines = parser.parse_args().file.read_text("utf-8-sig").split("\n")
    trio.run(measure, [json.loads(line) for line in lines if line.strip()])
