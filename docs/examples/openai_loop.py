"""An agent that answers questions about the working folder: OpenAI's Responses API, on asyncio.

OPENAI_API_KEY=... python openai_loop.py "What does this project do?"
"""

import asyncio
import os
import sys

from openai import AsyncOpenAI

from dsh_host.aio import open_host

MODEL = os.environ.get("MODEL", "gpt-6.2-sol")
CONFIG = {"plugins": {"fs": {"root": "."}, "permissions": {"deny": ["read(.env*)"]}}}
MAX_STEPS = 20


async def answer(question: str) -> str:
    items: list = [{"role": "user", "content": question}]
    async with AsyncOpenAI() as client, open_host(config=CONFIG) as host, host.agent("main") as agent:
        agent.tools.restrict(allow=["read", "glob", "grep"])
        for _ in range(MAX_STEPS):
            async with agent.step("openai-responses") as step:
                response = await client.responses.create(
                    model=MODEL, input=items, tools=step.tools, instructions=step.system or None
                )
                items += await step.run(response)
            if not step.batch.results or step.batch.concluded:
                return response.output_text
    raise SystemExit(f"no answer after {MAX_STEPS} steps")


if __name__ == "__main__":
    print(asyncio.run(answer(" ".join(sys.argv[1:]) or input("Question: "))))
