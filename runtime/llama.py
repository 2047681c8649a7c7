"""llama.cpp as a DSPy engine, in this process or over HTTP. It adds grammars, and continues a reply that we start."""

import asyncio
import os
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import httpx
from dspy import lm15
from dspy.clients.lm15_boundary import request_kwargs

CONTEXT_TOKENS = 8192
SLOTS = 8
_PROMPT_CACHE_MIB = 2048  # llama.cpp would take 8 GB.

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


class Embedded:
    """Sends to llama.cpp in this process. The weights load at the first request, so a replay never loads them."""

    _loading = threading.Lock()

    def __init__(self, weights: Path) -> None:
        self._weights = weights

    def __call__(self, body: dict[str, Any]) -> dict[str, Any]:
        # Python sees no Ctrl-C while its main thread is inside llama.cpp, and a reply can take a minute.
        pool = ThreadPoolExecutor(1)
        try:
            return pool.submit(self._complete, body).result()
        finally:
            pool.shutdown(wait=False)

    def _complete(self, body: dict[str, Any]) -> dict[str, Any]:
        with self._loading:
            server = embedded_server(self._weights)
        return server.handle_chat_completions(body)


@cache
def embedded_server(weights: Path) -> Any:
    """The one server of this process for these weights."""
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(weights)
    # The slots share one pool, so that a single long prompt can use all of it.
    params.n_ctx, params.n_parallel, params.kv_unified = 2 * CONTEXT_TOKENS, SLOTS, True
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.verbosity = 0
    # It also listens on a loopback port, which nobody else should be able to use.
    params.ui, params.api_keys = False, [secrets.token_hex()]
    if hasattr(os, "sched_getaffinity"):  # In a container, llama.cpp counts the host's cores.
        threads = min(len(os.sched_getaffinity(0)), max(params.cpuparams.n_threads, 2))
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    try:
        return xllamacpp.Server(params)
    except RuntimeError:
        raise lm15.UnsupportedModelError(f"llama.cpp could not load {weights}.") from None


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
