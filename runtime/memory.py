"""Keeping a server's replies out of memory.

DSPy's memory cache would grow to a million of them, and its disk cache's 16 connections each hold up to 96 MB of
pages. DSPy has one cache for the process, whose settings belong to the application around us.
"""

import copy
import itertools
import threading
from collections import UserDict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import dspy

PROBLEMS_A_CONNECTION = 50

_problems = itertools.count(1)
_serving = ContextVar("serving", default=False)
_lock = threading.Lock()


class _HostsOnly(UserDict[str, Any]):
    """Passes everything on to the host's own memory cache, except what our requests would store."""

    def __init__(self, entries: Any) -> None:
        self.data = entries

    def __setitem__(self, key: str, value: Any) -> None:
        if not _serving.get():
            self.data[key] = value

    def __reduce__(self) -> Any:
        return copy.copy, (self.data,)  # The file of `save_memory_cache` must load without us.


@contextmanager
def replies_kept_out_of_memory() -> Iterator[None]:
    """Cache the replies of this block, and of its branches, on disk alone."""
    with _lock:  # Checked each time, since the host can configure a new cache at any moment.
        cache = dspy.cache
        if getattr(cache, "enable_memory_cache", False) and not isinstance(cache.memory_cache, _HostsOnly):
            cache.memory_cache = _HostsOnly(cache.memory_cache)
    before = _serving.set(True)
    try:
        yield
    finally:
        _serving.reset(before)
        if next(_problems) % PROBLEMS_A_CONNECTION == 0 and getattr(cache, "enable_disk_cache", False):
            cache.disk_cache.close()  # That frees the pages. Its next use opens it again.
