"""Loopback stand-ins for the providers, which answer 400 to a request that breaks their rules.

    provider = PROVIDERS["anthropic"]
    with serve(provider, provider.calling(("c1", "add", {"a": 1})), provider.saying("done")) as server:
        reply = server.ask([provider.user("hi")], tools)  # through the real SDK

A separate process finds the server through `server.environment`.
"""

from provider_servers.anthropic_messages import AnthropicMessages
from provider_servers.gemini_generate import GeminiGenerate
from provider_servers.openai_apis import OpenAIChat, OpenAIResponses
from provider_servers.server import serve

__all__ = ["PROVIDERS", "serve"]

PROVIDERS = {
    each.name: each for each in (OpenAIChat(), OpenAIResponses(), AnthropicMessages(), GeminiGenerate())
}
