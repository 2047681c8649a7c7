"""Comparing formulas in a worker process, which can be confined and killed as a thread cannot."""

import atexit
import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from functools import lru_cache
from typing import Any

from metareason.runtime.errors import MetareasonError

CPU_SECONDS = 2.0
MEMORY_MB = 1024
# The worker limits its own CPU time, so that a busy machine changes no verdict. Windows has only the wall clock.
_WALL_SECONDS = 120.0 if hasattr(signal, "setitimer") else 2 * CPU_SECONDS
_START = """
import sys
own, sys.path = sys.path, sys.path + sys.argv[1:]
from metareason.metrics.symbolic.worker import serve
sys.path = own
serve()
"""


class TooHardError(Exception):
    """The comparison ran out of time or memory."""


class _Worker:
    """One process for all threads, started on first use. It ends when its input closes, and so with its parent."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.process: subprocess.Popen[bytes] | None = None
        self.owner = 0

    def _start(self) -> subprocess.Popen[bytes]:
        if not self.owner:
            atexit.register(self.stop)
        self.owner = os.getpid()
        self.process = process = subprocess.Popen(
            [sys.executable, "-I", "-c", _START, *filter(None, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={name: os.environ[name] for name in ["SYSTEMROOT"] if name in os.environ},  # Windows needs it.
            start_new_session=True,  # Ctrl-C is for the parent to handle.
        )
        said = b""
        for line in process.stdout or ():
            if line.strip() == b"ready":
                return process
            said = line
        raise MetareasonError(f"The process that compares formulas did not start: {said.decode(errors='replace')}")

    def _exchange(self, request: tuple[object, ...]) -> bytes:
        process = self.process if self.process and self.process.poll() is None else None
        if process is None:
            self.stop()
            process = self._start()
        assert process.stdin and process.stdout
        timer = threading.Timer(_WALL_SECONDS, process.kill)
        timer.daemon = True
        timer.start()
        try:
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            return process.stdout.readline().strip()
        except BrokenPipeError:
            return b""
        finally:
            timer.cancel()

    def ask(self, *request: object) -> Any:
        """The worker's reply, or None if the question was too hard."""
        with self.lock:
            try:
                return json.loads(self._exchange(request))
            except BaseException as error:
                self.stop()  # After an interrupt, too: its reply would come late.
                if isinstance(error, ValueError):  # It died without a reply.
                    return None
                raise

    def stop(self) -> None:
        process, self.process = self.process, None
        if process and self.owner == os.getpid():
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()


@lru_cache(maxsize=1)
def _worker(pid: int) -> _Worker:
    """The worker of this process. A forked child must not share its parent's pipes or lock."""
    return _Worker()


_worker(os.getpid())  # Made now, so that threads cannot race to make two.


@lru_cache(maxsize=16384)
def _ask(*request: object) -> Any:
    return _worker(os.getpid()).ask(*request)


def ask(question: str, *arguments: object) -> Any:
    """What the worker's function of that name returns, as JSON values. False if it could not read a formula."""
    if (reply := _ask(question, *arguments)) is None:
        raise TooHardError
    return reply


def holds(question: str, a: str, b: str, *arguments: object) -> bool:
    """Ask the worker whether two LaTeX expressions are `equal` or `proportional`.

    Each is first read alone, so one that is too hard costs its time once, however many it is compared with.
    """
    return bool(ask("readable", a) and ask("readable", b) and ask(question, a, b, *arguments))
