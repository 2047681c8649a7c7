"""A chat server of the user's own, over HTTP."""

import json
import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import cache as once
from typing import Any

import httpx
from dspy import lm15

from metareason.runtime import cache
from metareason.runtime.dspy_compat import retry_after_seconds
from metareason.runtime.errors import InputError
from metareason.runtime.models import ollama
from metareason.runtime.models.description import Description, describe
from metareason.runtime.scope import scope

NO_KEY = "none"

_SECRET = re.compile(
    r"(headers|extra_query|(?<!cache)_key|_key_id|_token|_token_provider|secret|password|credentials)$"
)
_CONNECT_SECONDS = 10
_DESCRIBING_SECONDS = 5
_SECONDS_DESCRIPTION_KEPT = 10
_AS_HEADERS = {"organization": "OpenAI-Organization", "project": "OpenAI-Project"}
_KINDS = {
    401: lm15.AuthError,
    402: lm15.BillingError,
    403: lm15.AuthError,
    408: lm15.TimeoutError,
    429: lm15.RateLimitError,
}


class Server:
    """Sends chat completions to one model on a server.

    Args:
        address: Such as `http://localhost:11434/v1`.
        names: What the server may call the model, the likeliest first.
        client: DSPy's client settings, such as `api_key` and `headers`. Without a key, the environment's is sent.
    """

    def __init__(self, address: str, names: tuple[str, ...], client: Mapping[str, Any]) -> None:
        self.address, self.names = address.rstrip("/").removesuffix("/chat/completions"), names
        self.client = {**client, "api_key": client.get("api_key") or key_for(address, "METAREASON_API_KEY")}
        self.headers()  # A bad key is refused before any request.
        self._description, self._stale_at = Description(), 0.0
        self._describing = threading.Lock()
        self._ollama_context = 0

    def __reduce__(self) -> tuple[Any, ...]:
        if scope().pickle_keys:
            return Server, (self.address, self.names, self.client)
        # Where it is loaded, the environment's key goes only to a server that had it here.
        from_environment = self.client["api_key"] == key_for(self.address, "METAREASON_API_KEY")
        client = without_secrets(self.client) | ({} if from_environment else {"api_key": NO_KEY})
        return Server, (without_password(self.address), self.names, client)

    def __call__(self, body: dict[str, Any], timeout: float | None) -> dict[str, Any]:
        model = self.describe()
        url, body = self._chat(body | {"stream": False})
        if model.kind != "ollama" or "tools" in body:
            return self._fetch(url, body, timeout)
        # It never shrinks, or requests of two sizes would make Ollama load the model again and again.
        self._ollama_context = max(self._ollama_context, ollama.context_needed(body, model))
        request = ollama.to_request(body, model, self._ollama_context)
        return ollama.to_completion(
            self._fetch(f"{self.address.removesuffix('/v1')}/api/chat", request, timeout), model
        )

    def stream(self, body: dict[str, Any], timeout: float | None) -> Iterator[bytes]:
        """The lines of a streamed reply."""
        url, body = self._chat(body | {"stream": True, "stream_options": {"include_usage": True}})
        with self._open(url, body, timeout) as reply:
            for line in reply.iter_lines():
                yield line.encode()

    def describe(self, use_cache: bool = False) -> Description:
        """What the server says of the model. While it is down, that is what it last said, so that a replay works."""
        with self._describing:
            if time.monotonic() >= self._stale_at:
                key, kept = ["server", self.address, self.names], _SECONDS_DESCRIPTION_KEPT
                try:
                    self._description = describe(self._page, self.address, self.names)
                    if use_cache:
                        cache.write(key, asdict(self._description))
                except lm15.LM15Error as error:
                    kept = kept if isinstance(error, lm15.TimeoutError) else 1
                    if use_cache and (stored := cache.read(key)):
                        self._description = Description(**stored)
                self._stale_at = time.monotonic() + kept
            return self._description

    def identity(self, use_cache: bool) -> list[Any]:
        """What tells this model from others of its name. A reply that a context cut must not outlive that context."""
        model = self.describe(use_cache)
        return [self.address, self.names, model.weights, model.context]

    def advice(self) -> str:
        """What to try when the server does not know the model or the route."""
        if models := self.describe().models:
            return f". The server lists {', '.join(models)}."
        return (
            "" if self.address.endswith("/v1") else f". The address may have to be {without_password(self.address)}/v1."
        )

    def headers(self) -> dict[str, str]:
        """The headers of each request."""
        client = self.client
        key = (client["api_key"]() if callable(client["api_key"]) else client["api_key"]).strip() or NO_KEY
        if not (key.isascii() and key.isprintable()):  # An HTTP client would refuse it, and quote it.
            raise InputError("The key holds a line break or a character that is not ASCII.")
        headers = {"Authorization": f"Bearer {key}"}
        if self.address.startswith("http:"):  # Without TLS a connection is cheap. An idle one holds a llama.cpp thread.
            headers["Connection"] = "close"
        headers |= {header: client[name] for name, header in _AS_HEADERS.items() if client.get(name)}
        return {**headers, **(client.get("headers") or {}), **(client.get("extra_headers") or {})}

    def _chat(self, body: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """The URL and the whole body of a chat completion."""
        model = self.describe()
        added: dict[str, Any] = {"model": model.name or self.names[0]}
        if model.kind in ("vllm", "sglang") and body["messages"][-1]["role"] == "assistant":
            added |= {"continue_final_message": True, "add_generation_prompt": False}
        if model.system_stops_thinking and body.get("chat_template_kwargs", {}).get("enable_thinking", True):
            body = body | {"messages": _without_system(body["messages"])}
        return f"{model.address or self.address}/chat/completions", added | body

    def _page(self, url: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """A page that describes the server, or nothing if it has no such page. Raises if the server is down or busy."""
        try:
            return self._fetch(url, body, _DESCRIBING_SECONDS)
        except lm15.ProviderError as error:
            if isinstance(error, lm15.TimeoutError) or error.status in (429, 502, 503):
                raise
            return {}

    def _fetch(self, url: str, body: dict[str, Any] | None, timeout: float | None) -> dict[str, Any]:
        started, content = time.monotonic(), bytearray()
        with self._open(url, body, timeout) as reply:
            for chunk in reply.iter_bytes():
                content += chunk
                if timeout is not None and time.monotonic() - started > timeout:
                    raise timed_out(timeout)
        text, parsed = content.decode(errors="replace"), None
        with suppress(ValueError):
            parsed = json.loads(text)
        if not isinstance(parsed, dict):
            raise lm15.ServerError(f"its reply is not JSON: {text[:100]!r}", status=reply.status_code)
        if "x-litellm-response-cost" in reply.headers and isinstance(parsed.get("usage"), dict):
            parsed["usage"]["cost"] = reply.headers["x-litellm-response-cost"]
        return parsed

    @contextmanager
    def _open(self, url: str, body: dict[str, Any] | None, timeout: float | None) -> Iterator[httpx.Response]:
        method, waits = "GET" if body is None else "POST", httpx.Timeout(timeout, connect=_CONNECT_SECONDS)
        query = self.client.get("extra_query")
        try:
            with _client().stream(method, url, json=body, headers=self.headers(), params=query, timeout=waits) as reply:
                if not reply.is_success:
                    raise failure(reply.status_code, reply.read().decode(errors="replace"), reply.headers)
                yield reply
        except httpx.ReadTimeout:
            raise timed_out(timeout) from None
        except httpx.HTTPError as error:
            raise lm15.TransportError(f"{url}: {error}") from None


def _without_system(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The messages with the system's text at the start of the first turn."""
    system, *turns = messages
    if system["role"] != "system" or not (turns and isinstance(turns[0]["content"], str)):
        return messages
    return [turns[0] | {"content": f"{system['content']}\n\n{turns[0]['content']}"}, *turns[1:]]


def key_variable(address: str) -> str:
    """The variable for one server's own key, such as `METAREASON_API_KEY_LOCALHOST_4000`."""
    host = without_password(address).partition("://")[2].partition("/")[0]
    return f"METAREASON_API_KEY_{re.sub(r'[^A-Z0-9]', '_', host.upper())}"


def key_for(address: str, variable: str = "") -> str:
    """The key in the server's own variable, or else in this one."""
    return os.environ.get(key_variable(address)) or os.environ.get(variable) or NO_KEY


def same_server(address: str | None, other: str | None) -> bool:
    """Whether two addresses have one scheme, host and port."""
    return bool(address and other) and str(address).lower().split("/")[:3] == str(other).lower().split("/")[:3]


def without_secrets(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A model's settings without its keys and headers."""
    return {name: value for name, value in settings.items() if not _SECRET.search(name)}


def without_password(text: str) -> str:
    """The text without the user name and password of any address in it."""
    return re.sub(r"(?<=://)[^/@\s]+@", "", text)


def timed_out(seconds: float | None) -> lm15.TimeoutError:
    """The error for a request that took too long."""
    return lm15.TimeoutError(f"no whole reply came in {seconds or 0:g} s (--timeout)")


def failure(status: int, body: str, headers: Mapping[str, str] | None = None) -> Exception:
    """The error for a status and what came with it."""
    kind = _KINDS.get(status, lm15.InvalidRequestError if 300 <= status < 500 else lm15.ServerError)
    kind = lm15.BillingError if "insufficient_quota" in body else kind
    wait = retry_after_seconds((headers or {}).get("Retry-After"))
    wait = retry_delay_in(body) if wait is None else wait
    return kind(f"{message_in(body)} ({status})".strip(), status=status, retry_after=wait)


def retry_delay_in(body: str) -> float | None:
    """The seconds to wait that Gemini gives in the body of an error."""
    delay = re.search(r"retryDelay\W+(\d+(?:\.\d+)?)s", body)
    return float(delay[1]) if delay else None


def message_in(body: str) -> str:
    """The words of an error's body, whether they are nested as OpenAI's are or flat as SGLang's."""
    try:
        said = json.loads(body)
    except ValueError:
        return body
    said = said[0] if isinstance(said, list) and said else said
    while isinstance(said, dict) and (inner := said.get("message") or said.get("error") or said.get("detail")):
        said = inner
    return str(said)


@once
def _client() -> httpx.Client:
    return httpx.Client(limits=httpx.Limits(max_connections=None, max_keepalive_connections=32))
