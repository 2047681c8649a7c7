"""Scripted models: in this process, and behind a loopback chat server."""

import json
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import dspy
from dspy import lm15


@dataclass
class CutOff:
    """A reply that ends early."""

    text: str
    reason: str = "length"


@dataclass
class Refusal:
    """An HTTP error."""

    status: int
    message: str = "refused"


@dataclass
class Call:
    """One request, as the model saw it."""

    role: str
    system: str
    messages: list[str]

    @property
    def prompt(self):
        return "\n".join([self.system, *self.messages])

    @property
    def last(self):
        return self.messages[-1]


class Scripted:
    """An engine that answers each role from its script: a text, a list of them (the last repeats) or a function."""

    def __init__(self, scripts):
        self.scripts, self.calls, self.lock = scripts, [], threading.Lock()

    def __deepcopy__(self, memo):
        return self

    def calls_of(self, role):
        return [call for call in self.calls if call.role == role]

    def complete(self, request):
        role = getattr(dspy.settings.caller_modules[-1], "name", "other") if dspy.settings.caller_modules else "other"
        call = Call(role, request.system or "", [message.text for message in request.messages])
        with self.lock:
            turn = len(self.calls_of(role))
            self.calls.append(call)
        reply = self.scripts[role] if role in self.scripts else self.scripts["default"]
        reply = reply[min(turn, len(reply) - 1)] if isinstance(reply, list) else reply
        reply = reply(call) if callable(reply) else reply
        text = getattr(reply, "text", reply)
        return lm15.Response(
            id=None,
            model=request.model,
            message=lm15.Message.assistant(text),
            finish_reason=reply.reason if isinstance(reply, CutOff) else "stop",
            usage=lm15.Usage(input_tokens=len(call.prompt.split()), output_tokens=len(text.split())),
        )


def scripted(cache=False, **scripts):
    """A model scripted by role name, with `default` for the rest. Its `engine.calls` lists the requests."""
    return dspy.LM(f"scripted/{uuid.uuid4().hex}", engine=Scripted(scripts), cache=cache)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        pass  # A client that has gone away.


@contextmanager
def chat_server(reply, latency=0.0):
    """Serve `reply` (a text, or a function of the request's body) on loopback.

    The server has `url`, `requests` (bodies, each with its `authorization`), `prompt_tokens`, `completion_tokens`
    and `most_in_flight`.
    """
    lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def log_message(self, *arguments):
            pass

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body["authorization"] = self.headers.get("Authorization")
            with lock:
                server.requests.append(body)
                server.in_flight += 1
                server.most_in_flight = max(server.most_in_flight, server.in_flight)
            said = reply(body) if callable(reply) else reply
            time.sleep(latency)
            if not self.path.endswith("/chat/completions"):
                said = Refusal(404, "no such route")
            with lock:
                server.in_flight -= 1
                status, answer = _answer(server, body, said)
            content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            if status != 200:
                self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(content)

    server = _Server(("127.0.0.1", 0), Handler)
    server.url = f"http://127.0.0.1:{server.server_port}/v1"
    server.requests, server.prompt_tokens, server.completion_tokens = [], 0, 0
    server.in_flight = server.most_in_flight = 0
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def _answer(server, body, said):
    if isinstance(said, bytes):  # The whole body, as a gateway might send it.
        return 200, said
    if isinstance(said, Refusal):
        return said.status, {"error": {"message": said.message, "code": said.status}}
    text = getattr(said, "text", said)
    prompt, completion = sum(len(str(m["content"]).split()) for m in body["messages"]), len(text.split())
    server.prompt_tokens += prompt
    server.completion_tokens += completion
    message, ended = {"role": "assistant", "content": text}, said.reason if isinstance(said, CutOff) else "stop"
    return 200, {
        "id": "scripted",
        "object": "chat.completion",
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": ended}],
        "usage": {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion},
    }
