"""One host for the service, an agent for each request, and progress as server-sent events.

export ANTHROPIC_API_KEY=... USERS='{"TOKEN": {"name": "customer", "may_refund": false}}'
uvicorn fastapi_service:app
curl -N localhost:8000/chat -H 'Authorization: Bearer TOKEN' --json '{"message": "What did I order?"}'
"""

import json
import logging
import os
import secrets
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated

from anthropic import APIError, AsyncAnthropic, omit
from fastapi import Body, Depends, FastAPI, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.sse import EventSourceResponse

from dsh_host import Dep, ToolError, ToolExecution, ToolRunContext, to_json, tool
from dsh_host.aio import open_host

MODEL = os.environ.get("MODEL", "claude-sonnet-5-6")
MAX_STEPS = 20
ORDERS = {"A1": "customer", "A2": "customer", "B1": "support"}
"""Stands for a database: each order's owner."""


@dataclass(frozen=True)
class User:
    name: str
    may_refund: bool = False


USERS = {token: User(**fields) for token, fields in json.loads(os.environ["USERS"]).items()}


@tool(concurrency_safe=True)
async def my_orders(user: Dep[User], context: ToolRunContext) -> list[str]:
    """List the user's orders."""
    context.progress(f"Looking up the orders of {user.name}")
    return [order for order, owner in ORDERS.items() if owner == user.name]


@tool
async def refund(order: str) -> str:
    """Refund an order."""
    if ORDERS.pop(order, None) is None:
        raise ToolError(f"there is no order {order}")
    return f"refunded {order}"


def only_staff_refund(execution: ToolExecution) -> str | None:
    if execution.name == "refund" and not execution.require(User).may_refund:
        return "only staff can refund"
    return None


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with AsyncAnthropic() as app.state.client, open_host(tools=[my_orders, refund]) as app.state.host:
        app.state.host.tools.guard(only_staff_refund)
        yield


async def current_user(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> User:
    for token, user in USERS.items():
        if secrets.compare_digest(token.encode(), bearer.credentials.encode()):
            return user
    raise HTTPException(401, "unknown token", {"WWW-Authenticate": "Bearer"})


app = FastAPI(lifespan=lifespan)


@app.post("/chat", response_class=EventSourceResponse)
async def chat(
    request: Request, message: Annotated[str, Body(embed=True)], user: Annotated[User, Depends(current_user)]
) -> AsyncIterator[dict]:
    """If the client goes away, FastAPI cancels this, which aborts the running calls."""
    host, client = request.app.state.host, request.app.state.client
    messages: list = [{"role": "user", "content": message}]
    async with host.agent(str(uuid.uuid4()), deps=[user]) as agent:
        for _ in range(MAX_STEPS):
            async with agent.step("anthropic") as step:
                try:
                    reply = await client.messages.create(
                        model=MODEL,
                        max_tokens=4096,
                        messages=messages,
                        tools=step.tools,
                        system=step.system or omit,
                    )
                except APIError as error:  # the status 200 has been sent, so only an event can say so
                    logging.getLogger(__name__).error("the model's API failed: %s", error)
                    yield {"type": "error", "text": "the model did not answer"}
                    return
                async with step.stream(reply) as events:
                    async for event in events:
                        yield to_json(event)
                messages += step.messages
            if not step.batch.results or step.batch.concluded:
                yield {"type": "answer", "text": "".join(b.text for b in reply.content if b.type == "text")}
                return
    yield {"type": "error", "text": f"no answer after {MAX_STEPS} steps"}
