"""The HTTP side of a stand-in provider."""

import json
import threading
from contextlib import ExitStack, contextmanager
from functools import cached_property
from http.server import BaseHTTPRequestHandler, HTTPServer

from provider_servers.rules import Refusal, require


class ProviderServer(HTTPServer):
    """Plays `replies` in order. A reply may be a function of the request's body."""

    def __init__(self, provider, replies, stack):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider = provider
        self.replies = list(replies)
        self.requests = []
        """The bodies that were accepted."""
        self.sent = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.environment = provider.environment(self.url)
        self._stack = stack

    @cached_property
    def client(self):
        """The provider's own SDK client, aimed at this server."""
        return self._stack.enter_context(self.provider.client(self.url))

    def ask(self, messages, tools=(), system=None):
        """The SDK's response object. This blocks, but the server has a thread of its own."""
        return self.provider.ask(self.client, messages, list(tools), system)

    def reply_to(self, path, body):
        require(path.partition("?")[0].endswith(self.provider.path), f"nothing is served at {path}")
        self.provider.check(body, self.sent)
        require(self.replies, "the script has no more replies")
        self.requests.append(body)
        reply = self.replies.pop(0)
        self.sent.append(reply(body) if callable(reply) else reply)
        return self.sent[-1]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        try:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, reply = 200, self.server.reply_to(self.path, body)
        except (Refusal, LookupError, TypeError, AttributeError) as error:  # the last three: a wrong shape
            status, reply = 400, self.server.provider.error(f"{type(error).__name__}: {error}")
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


@contextmanager
def serve(provider, *replies):
    with ExitStack() as stack:
        server = stack.enter_context(ProviderServer(provider, replies, stack))
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        stack.callback(thread.join)
        stack.callback(server.shutdown)
        yield server
