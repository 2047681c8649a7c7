"""An OpenAI-compatible chat server, over HTTP."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import httpx
from dspy import lm15

_CONNECT_SECONDS = 10
_LISTING_SECONDS = 5
_LISTED = ("id", "owned_by", "max_model_len", "context_length", "supported_parameters", "capabilities")
_KINDS = {
    401: lm15.AuthError,
    402: lm15.BillingError,
    403: lm15.AuthError,
    408: lm15.TimeoutError,
    429: lm15.RateLimitError,
}


class Remote:
    """Sends to a server.

    Args:
        api_base: Its address.
        api_key: Its key.
        names: What it may call the model, the likeliest first. The list is reordered as the server shows which.
        headers: More headers for each request.
    """

    def __init__(self, api_base: str, api_key: str, names: list[str], headers: Mapping[str, str]) -> None:
        self.api_base, self.names = api_base.rstrip("/"), names
        self.identity = f"{api_base} {max(names, key=len)}"
        self.headers = {"Authorization": f"Bearer {api_key}", **headers}
        if api_base.startswith("http:"):  # Without TLS a connection is cheap, and an idle one holds a llama.cpp thread.
            self.headers["Connection"] = "close"

    def __call__(self, body: dict[str, Any], timeout: float | None) -> dict[str, Any]:
        def ask(name: str) -> dict[str, Any]:
            return self._fetch(f"{self.api_base}/chat/completions", {**body, "model": name, "stream": False}, timeout)

        asked = re.sub(r"^(server|llama\.cpp)/", "", body["model"])  # A copy of the model may have another name.
        name, *others = self.names if asked in self.names else [asked]
        try:
            return ask(name)
        except lm15.InvalidRequestError as error:
            if error.status != 404 or not others:
                raise
        reply = ask(others[0])
        self.names[:] = [*others, name]
        return reply

    def describe_model(self) -> dict[str, Any]:
        """The server's entry for the model, which also settles its name. Empty if it has none."""
        found: dict[str, Any] = {}
        # A server need not have these routes, nor answer them in the usual shape.
        with suppress(lm15.LM15Error, LookupError, TypeError, AttributeError):
            entries = {
                each["id"]: each for each in self._fetch(f"{self.api_base}/models", None, _LISTING_SECONDS)["data"]
            }
            # Ollama lists `qwen3` as `qwen3:latest`.
            entries = {name.removesuffix(":latest"): each for name, each in entries.items()} | entries
            if known := [name for name in self.names if name in entries]:
                self.names[:] = sorted(self.names, key=lambda name: name != max(known, key=len))
            # llama.cpp answers to any name with its one model.
            alone = [each for each in entries.values() if len(entries) == 1 and each.get("owned_by") == "llamacpp"]
            entry = entries[self.names[0]] if known else alone[0]
            found = {key: entry[key] for key in _LISTED if key in entry}
            if entry.get("owned_by") == "llamacpp":
                found["n_params"] = (entry.get("meta") or {}).get("n_params")
                properties = self._fetch(self.api_base.removesuffix("/v1") + "/props", None, _LISTING_SECONDS)
                found["chat_template"] = properties["chat_template"]
        return found

    def _fetch(self, url: str, body: dict[str, Any] | None, timeout: float | None) -> dict[str, Any]:
        started, content = time.monotonic(), bytearray()
        method, waits = "GET" if body is None else "POST", httpx.Timeout(timeout, connect=_CONNECT_SECONDS)
        try:
            with _client().stream(method, url, json=body, headers=self.headers, timeout=waits) as reply:
                for chunk in reply.iter_bytes():
                    content += chunk
                    if timeout is not None and time.monotonic() - started > timeout:
                        raise httpx.ReadTimeout("it trickles")
        except httpx.ReadTimeout:
            raise timed_out(timeout) from None
        except httpx.HTTPError as error:
            raise lm15.TransportError(f"{url}: {error}") from None
        text = content.decode(errors="replace")
        if not reply.is_success:
            raise failure(reply.status_code, text, reply.headers.get("Retry-After", ""))
        with suppress(ValueError):
            if isinstance(parsed := json.loads(text), dict):
                return parsed
        raise lm15.ServerError(f"its reply is not JSON: {text[:100]!r}", status=reply.status_code)


def timed_out(seconds: float | None) -> lm15.TimeoutError:
    """The error for a request that took too long."""
    return lm15.TimeoutError(f"no whole reply came in {seconds or 0:g} s (--timeout)")


def failure(status: int, body: str, retry_after: str = "") -> Exception:
    """The error for a status and the body that came with it."""
    kind = _KINDS.get(status, lm15.InvalidRequestError if 300 <= status < 500 else lm15.ServerError)
    kind = lm15.BillingError if "insufficient_quota" in body else kind
    wait = float(retry_after) if retry_after.isdecimal() else None
    error = kind(f"{message_in(body)} ({status})".strip(), status=status, retry_after=wait)
    vars(error)["body"] = body
    return error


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


@cache
def _client() -> httpx.Client:
    return httpx.Client(limits=httpx.Limits(max_connections=None, max_keepalive_connections=32))
