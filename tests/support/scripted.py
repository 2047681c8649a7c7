"""Scripted models: in this process, and behind a loopback chat server."""

import json
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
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
    headers: dict = field(default_factory=lambda: {"Retry-After": "0"})


@dataclass
class Raw:
    """A whole HTTP reply: its JSON body and status."""

    body: object
    status: int = 200


class Reset:
    """The server drops the connection."""


class Trickle:
    """The server sends a space now and then, and never finishes."""


def completion(content, finish_reason="stop", usage=None, **message):
    """A chat completion as `Raw`. `message` adds fields such as `reasoning_content`."""
    choice = {"index": 0, "message": {"role": "assistant", "content": content, **message}}
    return Raw({"model": "m", "choices": [{**choice, "finish_reason": finish_reason}], "usage": usage or {}})


def thinker(reply, form="reasoning_content", tokens=6000):
    """A server's replies, each after `tokens` words of thinking. At temperature 0 it thinks for ever.

    `form` is the message's field for the thinking, `tags`, or `lone` for tags that the template opened.
    """

    def think(body):
        limit = body.get("max_tokens") or body.get("max_completion_tokens") or 40_000
        thought = limit if body.get("temperature") == 0 else min(tokens, limit)
        text = reply(body) if callable(reply) else reply
        whole = thought + len(text.split()) <= limit
        thinking, ended = "hmm " * thought, "stop" if whole else "length"
        usage = {"prompt_tokens": _words(body), "completion_tokens": min(thought + len(text.split()), limit)}
        if form not in ("tags", "lone"):
            return completion(text if whole else None, ended, usage, **{form: thinking})
        return completion("<think>" * (form == "tags") + thinking + f"</think>\n\n{text}" * whole, ended, usage)

    return think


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
def chat_server(reply, latency=0.0, pages=None):
    """Serve `reply` (a text, or a function of the request's body) on loopback.

    The server has `url`, `requests` (bodies, each with its `authorization`), their `headers`, `prompt_tokens`,
    `completion_tokens` and `most_in_flight`. `pages` gives the JSON of other routes by path, such as `/v1/models`.
    """
    lock, closed = threading.Lock(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def log_message(self, *arguments):
            pass

        def do_GET(self):
            self.respond(*((200, pages[self.path]) if self.path in (pages or {}) else (404, {})))

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path in (pages or {}):
                return self.do_GET()
            body["authorization"] = self.headers.get("Authorization")
            with lock:
                server.requests.append(body)
                server.headers.append(self.headers)
                server.in_flight += 1
                server.most_in_flight = max(server.most_in_flight, server.in_flight)
            said = reply(body) if callable(reply) else reply
            time.sleep(latency)
            if not self.path.endswith("/chat/completions") and not isinstance(said, Raw):
                said = Refusal(404, "no such route")
            with lock:
                server.in_flight -= 1
                answer = None if said in (Reset, Trickle) else _answer(server, body, said)
            if answer:
                self.respond(*answer, headers=getattr(said, "headers", {}))
                return None
            self.close_connection = True
            if said is Trickle:
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
                while not closed.wait(0.02):
                    self.wfile.write(b" ")
            return None

        def respond(self, status, answer, headers=()):
            content = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            for name in headers:
                self.send_header(name, headers[name])
            self.end_headers()
            self.wfile.write(content)

    server = _Server(("127.0.0.1", 0), Handler)
    server.url = f"http://127.0.0.1:{server.server_port}/v1"
    server.requests, server.prompt_tokens, server.completion_tokens = [], 0, 0
    server.headers = []
    server.in_flight = server.most_in_flight = 0
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        closed.set()
        server.shutdown()
        server.server_close()


def _words(body):
    return sum(len(str(message["content"]).split()) for message in body["messages"])


def _answer(server, body, said):
    if isinstance(said, Raw):
        return said.status, said.body
    if isinstance(said, bytes):  # The whole body, as a gateway might send it.
        return 200, said
    if isinstance(said, Refusal):
        return said.status, {"error": {"message": said.message, "code": said.status}}
    text = getattr(said, "text", said)
    prompt, completion = _words(body), len(text.split())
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
