"""An agent that answers questions about the working folder: Gemini's generateContent, on asyncio.

GEMINI_API_KEY=... python gemini_loop.py "What does this project do?"
"""

import asyncio
import os
import sys

from google import genai

from dsh_host.aio import open_host

MODEL = os.environ.get("MODEL", "gemini-4-hydrogen")
CONFIG = {"plugins": {"fs": {"root": "."}, "permissions": {"deny": ["read(.env*)"]}}}
MAX_STEPS = 20


async def answer(question: str) -> str:
    contents: list = [{"role": "user", "parts": [{"text": question}]}]
    async with genai.Client().aio as client, open_host(config=CONFIG) as host, host.agent("main") as agent:
        agent.tools.restrict(allow=["read", "glob", "grep"])
        for _ in range(MAX_STEPS):
            async with agent.step("gemini") as step:
                config = {
                    "tools": step.tools,
                    "system_instruction": step.system or None,
                    "automatic_function_calling": {"disable": True},
                }
                response = await client.models.generate_content(model=MODEL, contents=contents, config=config)
                contents += await step.run(response)
            if not step.batch.results or step.batch.concluded:
                return response.text or ""
    raise SystemExit(f"no answer after {MAX_STEPS} steps")


if __name__ == "__main__":
    print(asyncio.run(answer(" ".join(sys.argv[1:]) or input("Question: "))))
