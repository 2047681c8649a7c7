"""llama.cpp as a DSPy engine, in this process or over HTTP. It adds grammars, and continues a reply that we start."""

import asyncio
from collections.abc import Callable
from functools import cache
from typing import Any

import httpx
from dspy import lm15

from metareason.runtime.dspy_compat import request_kwargs

Send = Callable[[dict[str, Any]], dict[str, Any]]


class LlamaEngine:
    """Turns DSPy's requests into llama.cpp's chat completions.

    Args:
        send: Takes the body of a request and returns that of its reply.
        identity: What tells these weights from others of the same name, for the reply cache.
    """

    free = True

    def __init__(self, send: Send, identity: str) -> None:
        self._send, self.identity = send, identity

    def __deepcopy__(self, memo: dict[int, Any]) -> "LlamaEngine":
        return self

    def complete(self, request: lm15.Request) -> lm15.Response:
        config = request.config
        sampling = {name: getattr(config, name) for name in ("max_tokens", "temperature", "top_p", "top_k", "seed")}
        body = {
            "model": request.model.removeprefix("llama.cpp/"),
            "messages": request_kwargs(lm15.Request(request.model, request.messages, request.system), "chat")[
                "messages"
            ],
            "stop": list(config.stop or ()),
            "chat_template_kwargs": {"enable_thinking": False},
            **{name: value for name, value in sampling.items() if value is not None},
            **(config.extensions or {}),
        }
        reply = self._send(body)
        if "error" in reply:
            raise _error(reply["error"].get("code", 500), str(reply["error"].get("message")))
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        return lm15.Response(
            id=None,
            model=request.model,
            message=lm15.Message.assistant(choice["message"]["content"] or ""),
            finish_reason=choice.get("finish_reason") or "stop",
            usage=lm15.Usage(
                input_tokens=usage.get("prompt_tokens"),
                output_tokens=usage.get("completion_tokens"),
                cache_read_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
            ),
        )


class AsyncLlamaEngine:
    """The same engine for `acall`."""

    def __init__(self, engine: LlamaEngine) -> None:
        self._engine = engine

    async def complete(self, request: lm15.Request) -> lm15.Response:
        return await asyncio.to_thread(self._engine.complete, request)


def _error(status: int, message: str, retry_after: str = "") -> Exception:
    kinds = {401: lm15.AuthError, 403: lm15.AuthError, 408: lm15.TimeoutError, 429: lm15.RateLimitError}
    kind = kinds.get(status, lm15.ServerError if status >= 500 else lm15.InvalidRequestError)
    return kind(message, status=status, retry_after=float(retry_after) if retry_after.isdecimal() else None)


class Remote:
    """Sends to a llama.cpp server."""

    def __init__(self, api_base: str, api_key: str) -> None:
        self._url, self._key = api_base.rstrip("/") + "/chat/completions", api_key

    def __call__(self, body: dict[str, Any]) -> dict[str, Any]:
        try:
            reply = _client().post(self._url, json=body, headers={"Authorization": f"Bearer {self._key}"})
        except httpx.HTTPError as error:
            raise lm15.TransportError(f"{self._url}: {error}") from None
        if reply.is_success and "json" in reply.headers.get("Content-Type", "") and reply.json().get("choices"):
            return reply.json()
        said = reply.text if self._key == "none" else reply.text.replace(self._key, "[key]")
        status = 404 if reply.is_success else reply.status_code  # Whatever answered is no chat server.
        raise _error(status, f"HTTP {reply.status_code}: {said}", reply.headers.get("Retry-After", ""))


@cache
def _client() -> httpx.Client:
    # No limit on reading: a busy server queues requests for as long as it needs.
    return httpx.Client(timeout=httpx.Timeout(None, connect=10), limits=httpx.Limits(max_keepalive_connections=0))
