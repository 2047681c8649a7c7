"""llama.cpp in this process."""

import json
import os
import secrets
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from dspy import lm15

from metareason.runtime.models.jobs import Job, completion, split_thinking, start

SLOTS = 8
POOL_TOKENS = SLOTS * (1024 + 2048)
_PROMPT_CACHE_MIB = 2048  # llama.cpp would take 8 GB.
_BATCH_TOKENS = 128  # A request can be dropped only between batches.
_loading = threading.Lock()


class Pool:
    """The context that the slots share. When it overflows llama.cpp fails every request in it, so they take turns."""

    def __init__(self, tokens: int) -> None:
        self.tokens = self._free = tokens
        self._slots = SLOTS
        self._line: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def room(self, tokens: int) -> Iterator[None]:
        """Wait in line for a slot and that many tokens. Whoever needs more than there are runs alone."""
        tokens, ticket = min(tokens, self.tokens), object()
        with self._changed:
            self._line.append(ticket)
            self._changed.wait_for(lambda: self._line[0] is ticket and self._slots and tokens <= self._free)
            self._line.popleft()
            self._take(1, tokens)
        try:
            yield
        finally:
            with self._changed:
                self._take(-1, -tokens)

    def _take(self, slots: int, tokens: int) -> None:
        self._slots -= slots
        self._free -= tokens
        self._changed.notify_all()


@dataclass(frozen=True)
class Embedded:
    """Sends to llama.cpp in this process. A `template` replaces that of the weights."""

    weights: Path
    context: int = POOL_TOKENS
    template: str = ""

    def __call__(self, body: dict[str, Any], timeout: float | None = None) -> dict[str, Any]:
        job = Job()

        def work() -> None:
            try:
                job.reply.set_result(self._complete(body, job))
            except Exception as error:  # noqa: BLE001  The caller raises it.
                job.reply.set_exception(error)

        start(work)
        return job.wait(timeout)

    def load(self) -> tuple[Any, Pool]:
        """The one server of this process for these weights, and its context."""
        with _loading:
            return _load(self)

    def _complete(self, body: dict[str, Any], job: Job) -> dict[str, Any]:
        server, pool = self.load()
        chunks: list[dict[str, Any]] = []

        def receive(chunk: dict[str, Any]) -> bool:
            chunks.append(chunk)
            return not job.wanted  # True ends the request.

        # Only a streamed request can be ended early.
        streamed = {**body, "stream": True, "stream_options": {"include_usage": True}, "return_progress": True}
        with pool.room(min(_tokens_needed(body), self.context)):
            if job.wanted:
                server.handle_chat_completions(streamed, receive)
        # Our template opens the thought, which llama.cpp does not notice.
        opened = self.template and body.get("chat_template_kwargs", {}).get("enable_thinking")
        return _join(chunks, ("<think>" if opened else "") + _prefill(body))


def _tokens_needed(body: dict[str, Any]) -> int:
    """The server cannot be asked to count. Prose has about four bytes a token, and mathematics two or three."""
    prompt = len(json.dumps(body.get("messages"), ensure_ascii=False).encode(errors="replace")) // 2
    return prompt + (body.get("max_tokens") or POOL_TOKENS)


def _prefill(body: dict[str, Any]) -> str:
    """The start that the request gave its reply. A whole reply repeats it, and a streamed one does not."""
    last = (body.get("messages") or [{}])[-1]
    return last["content"] if last.get("role") == "assistant" and isinstance(last.get("content"), str) else ""


def _join(chunks: list[dict[str, Any]], opening: str) -> dict[str, Any]:
    message = {"content": opening}
    finish_reason = "error"
    usage: dict[str, Any] = {}
    for chunk in chunks:
        if "error" in chunk:
            return chunk
        usage = chunk.get("usage") or usage
        for choice in chunk["choices"]:
            finish_reason = choice.get("finish_reason") or finish_reason
            for part in ("content", "reasoning_content"):
                if text := choice["delta"].get(part):
                    message[part] = message.get(part, "") + text
    return completion(message | split_thinking(message["content"]), finish_reason, usage)


@cache
def _load(model: Embedded) -> tuple[Any, Pool]:
    import xllamacpp

    pool = Pool(min(POOL_TOKENS, 2 * model.context))
    params = xllamacpp.CommonParams()
    params.model.path, params.chat_template = str(model.weights), model.template
    # The slots share one pool, so that a single long prompt or thought can use all of it.
    params.n_ctx, params.n_parallel, params.kv_unified = pool.tokens, SLOTS, True
    params.n_batch = params.n_ubatch = _BATCH_TOKENS
    params.cache_ram_mib = _PROMPT_CACHE_MIB
    params.verbosity = 0
    # It also listens on a loopback port, which nobody else should be able to use.
    params.ui, params.api_keys = False, [secrets.token_hex()]
    if hasattr(os, "sched_getaffinity"):  # In a container, llama.cpp counts the host's cores.
        threads = min(len(os.sched_getaffinity(0)), max(params.cpuparams.n_threads, 2))
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    try:
        return xllamacpp.Server(params), pool
    except RuntimeError:
        raise lm15.UnsupportedModelError(f"llama.cpp could not load {model.weights}.") from None
