"""llama.cpp in this process."""

import os
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from dspy import lm15

CONTEXT_TOKENS = 8192
SLOTS = 8
_PROMPT_CACHE_MIB = 2048  # llama.cpp would take 8 GB.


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
