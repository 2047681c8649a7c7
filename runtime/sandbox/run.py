"""`run_python`: the host's side of one program. Nothing that comes from the program is trusted."""

import inspect
import json
import keyword
import logging
import numbers
import re
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..errors import InputError, RunStopped
from .confine import is_complete
from .imports import read_module
from .launch import START_SECONDS
from .paths import python_files
from .policy import NOTICE, can_run_code, confinement, describe, unconfined_allowed
from .wire import MARK, encode, shorten
from .workers import Worker, start_worker

logger = logging.getLogger(__name__)

MEMORY_MB = 1024
MAX_CODE = 1_000_000
MAX_TIMEOUT = 86_400
MAX_PRINTED = 1_000_000
MAX_MESSAGE = 1_000_000
MAX_STDOUT = 20_000

# `<map object at 0x7f...>` differs on every run, and would spoil cached prompts.
_ADDRESS = re.compile(r"(?<=[\w>]) at 0x[0-9a-fA-F]{8,16}(?=>)")

Tools = Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class RunResult:
    """What a program printed, why it failed (None if it did not), and what confined it."""

    stdout: str
    error: str | None
    confinement: str


def run_python(code: str, timeout: float = 60, tools: Tools | None = None) -> RunResult:
    """Run a program in a confined process of its own. Whatever goes wrong in it comes back as `.error`.

    `math`, `sympy` (`sp`) and `numpy` (`np`) are already imported. A program that prints nothing shows its last
    expression. Where `can_run_code()` is false, nothing is run and `.error` says how to allow it.

    Args:
        code: Python source.
        timeout: Seconds by the clock, with the time spent in tools but without the sandbox's own start.
        tools: Functions that the program may call by name. They run unconfined in the calling thread; arguments and
            results travel as JSON.

    Example:
        >>> run_python("sympy.factorint(2024)").stdout
        '{2: 3, 11: 1, 23: 1}\\n'
    """
    tools = {} if tools is None else tools
    _check(code, timeout, tools)
    if not can_run_code():
        return RunResult("", NOTICE, confinement())
    if len(code) > MAX_CODE:
        return RunResult("", f"The program is longer than {MAX_CODE:,} characters.", confinement())
    try:
        worker = start_worker()
    except OSError as error:
        logger.warning("The sandbox did not start: %s", error)
        return RunResult("", shorten(f"The sandbox did not start: {error}"), confinement())
    return _Run(worker, tools).finish(code, float(timeout))


def _check(code: object, timeout: object, tools: object) -> None:
    if not isinstance(code, str):
        raise InputError(f"code must be text, not {type(code).__name__}")
    if isinstance(timeout, bool) or not isinstance(timeout, numbers.Real) or not 0 < float(timeout) <= MAX_TIMEOUT:
        raise InputError(f"timeout must be a number of seconds above 0 and at most {MAX_TIMEOUT}, not {timeout!r}")
    if not isinstance(tools, Mapping):
        raise InputError(f"tools must be a mapping from names to functions, not {type(tools).__name__}")
    for name, tool in tools.items():
        if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
            raise InputError(f"a tool's name must be a Python name, not {name!r}")
        if not callable(tool) or inspect.iscoroutinefunction(tool):
            raise InputError(f"the tool {name!r} must be a function, and not an async one")


class _CutShort(Exception):
    """The program must be ended, for the reason given."""


class _Run:
    def __init__(self, worker: Worker, tools: Tools) -> None:
        self._worker = worker
        self._tools = tools
        self._printed = bytearray()
        self._layers: list[str] | None = None
        self._late = False

    def finish(self, code: str, timeout: float) -> RunResult:
        """See the program to its end. Its process is gone when this returns or raises."""
        hung_up = False
        try:
            error = self._converse(code, timeout)
        except _CutShort as reason:
            error = str(reason)
        except (EOFError, OSError):
            hung_up = True
        finally:
            exit_code = self._worker.close()
        if hung_up:
            error = self._explain(exit_code, timeout)
        level = confinement() if self._layers is None else describe(self._layers)
        return RunResult(_excerpt(self._printed), error, level)

    def _converse(self, code: str, timeout: float) -> str | None:
        unconfined = unconfined_allowed()
        request = {"code": code, "timeout": timeout, "memory_mb": MEMORY_MB, "tools": list(self._tools)}
        with self._deadline(START_SECONDS):
            self._worker.send(encode(request | {"unconfined": unconfined}))
            self._layers = layers = self._receive()["layers"]  # Sent before the program starts, so it is true.
        if not (unconfined or is_complete(layers)):
            return NOTICE
        with self._deadline(timeout):
            while True:
                match self._receive():
                    case {"error": None}:
                        return None
                    case {"error": str(error)}:
                        return shorten(_ADDRESS.sub("", error))
                    case {"tool": str(name), "args": list(args), "kwargs": dict(kwargs)} if name in self._tools:
                        self._worker.send(self._call(name, args, kwargs))
                    case {"module": str(path)} if "no-open" in layers:
                        self._worker.send(encode(read_module(path, python_files())))
                    case _:
                        raise _CutShort("The program sent a message that could not be read.")

    @contextmanager
    def _deadline(self, seconds: float) -> Iterator[None]:
        timer = threading.Timer(seconds, self._expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def _expire(self) -> None:
        self._late = True
        self._worker.kill()

    def _receive(self) -> Any:
        """Collect output up to the next message, and return that."""
        while line := self._worker.output.readline(MAX_PRINTED + MAX_MESSAGE + 2 * len(MARK)):
            text, marked, message = line.partition(MARK)
            self._printed += text
            if len(self._printed) > MAX_PRINTED:
                del self._printed[MAX_PRINTED:]
                raise _CutShort(f"The program was stopped: its output passed {MAX_PRINTED:,} bytes.")
            if len(message) > MAX_MESSAGE:
                raise _CutShort(f"The program was stopped: a tool's arguments passed {MAX_MESSAGE:,} bytes.")
            if marked and message.endswith(b"\n"):
                try:
                    return json.loads(message)
                except (ValueError, RecursionError):
                    return None
        raise EOFError

    def _call(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> bytes:
        if self._late:
            raise EOFError
        try:
            return encode({"value": self._tools[name](*args, **kwargs)})
        except RunStopped:
            raise
        except Exception as error:
            logger.debug("The tool %s failed", name, exc_info=True)
            return encode({"error": shorten(f"{name} raised {type(error).__name__}: {error}")})

    def _explain(self, exit_code: int | None, timeout: float) -> str:
        """Why a process ended without a word."""
        if self._layers is None:
            return "The sandbox did not start."
        if self._late:
            return f"TimeoutError: the program timed out after {timeout:g} s"
        if exit_code is None:
            return "The program ended before it had finished."
        how = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
        return f"The program ended before it had finished ({how})."


def _excerpt(printed: bytearray) -> str:
    """The output, without its middle if it is long: the answer is usually at the end."""
    text = _ADDRESS.sub("", printed.decode(errors="replace"))
    if len(text) <= MAX_STDOUT:
        return text
    kept = (MAX_STDOUT - 50) // 2
    return f"{text[:kept]}\n[... {len(text) - 2 * kept:,} characters left out ...]\n{text[-kept:]}"
