"""The cache of replies: one database inside DSPy's cache folder, which only its owner can read.

It is apart from DSPy's own cache, which belongs to the host application. That one keeps a million replies in memory,
opens 16 databases in every thread, and can be read by other users. Where the host has turned DSPy's disk cache off or
replaced it, the host's cache is used as it is.
"""

import hashlib
import json
import logging
import os
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import diskcache
import dspy

from metareason.runtime.dspy_compat import DISK_CACHE_LIMIT, disk_cache_folder
from metareason.runtime.scope import scope

logger = logging.getLogger(__name__)
_opening = threading.Lock()


def read(key: Any) -> Any:
    """The JSON value that is stored under a JSON key, or None."""
    if not scope().cache:
        return None
    if database := _database():
        text = database.run(diskcache.Cache.get, _digest(key))
    else:
        text = dspy.cache.get({"metareason": _digest(key)})
    return json.loads(text) if text else None


def write(key: Any, value: Any) -> None:
    """Store a JSON value under a JSON key."""
    if not scope().cache:
        return
    text = json.dumps(value, default=str)
    if database := _database():
        database.run(diskcache.Cache.set, _digest(key), text)
    else:
        dspy.cache.put({"metareason": _digest(key)}, text)


def _digest(key: Any) -> str:
    return hashlib.sha256(json.dumps(key, sort_keys=True, default=str).encode()).hexdigest()


class _Database:
    """A disk cache whose work is all done by one thread, since it keeps files open for each thread that uses it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._thread = ThreadPoolExecutor(1, "metareason-cache")
        self._entries: diskcache.Cache | None = None
        self._warned = False

    def run(self, method: Callable[..., Any], *arguments: str) -> Any:
        """Call a method of the disk cache. If the disk fails, the result is None and the model call goes on."""
        try:
            done = self._thread.submit(self._run, method, *arguments)
        except RuntimeError:  # Python is exiting and has ended our thread, but not yet the caller's.
            return self._run(method, *arguments)
        return done.result()

    def _run(self, method: Callable[..., Any], *arguments: str) -> Any:
        try:
            if self._entries is None:
                self._entries = self._open()
            return method(self._entries, *arguments)
        except (OSError, sqlite3.Error, diskcache.Timeout) as error:
            if not self._warned:
                logger.warning("Replies cannot be cached in %s: %s", self._folder, error)
            self._warned = True
            return None

    def _open(self) -> diskcache.Cache:
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self._folder / diskcache.core.DBNAME).touch(mode=0o600)
        # A long reply would otherwise get a file of its own, with the umask's permissions.
        return diskcache.Cache(self._folder, size_limit=DISK_CACHE_LIMIT, disk_min_file_size=2**30)


def _database() -> _Database | None:
    folder = disk_cache_folder()
    with _opening:
        return _database_in(folder, os.getpid()) if folder else None


@cache
def _database_in(folder: str, process: int) -> _Database:
    """The database of one process. A fork inherits no thread, and so needs its own."""
    return _Database(Path(folder, "metareason").expanduser())
