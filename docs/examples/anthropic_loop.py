"""An agent that answers questions about the working folder: Anthropic's Messages API, in plain code.

ANTHROPIC_API_KEY=... python anthropic_loop.py "What does this project do?"
"""

import os
import sys

from anthropic import Anthropic, omit

from dsh_host.sync import open_host

MODEL = os.environ.get("MODEL", "claude-sonnet-5-6")
CONFIG = {"plugins": {"fs": {"root": "."}, "permissions": {"deny": ["read(.env*)"]}}}
MAX_STEPS = 20


def answer(question: str) -> str:
    messages: list = [{"role": "user", "content": question}]
    with Anthropic() as client, open_host(config=CONFIG) as host, host.agent("main") as agent:
        agent.tools.restrict(allow=["read", "glob", "grep"])
        for _ in range(MAX_STEPS):
            with agent.step("anthropic") as step:
                reply = client.messages.create(
                    model=MODEL,
                    max_tokens=4096,
                    messages=messages,
                    tools=step.tools,
                    system=step.system or omit,
                )
                messages += step.run(reply)
            if not step.batch.results or step.batch.concluded:
                return "".join(block.text for block in reply.content if block.type == "text")
    raise SystemExit(f"no answer after {MAX_STEPS} steps")


if __name__ == "__main__":
    print(answer(" ".join(sys.argv[1:]) or input("Question: ")))
