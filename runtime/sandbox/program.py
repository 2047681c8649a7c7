"""The life of the process that runs one program. Only workers import this, as it loads SymPy and NumPy."""

import ast
import builtins
import contextlib
import io
import json
import math
import os
import random
import sys
import traceback
import types
from collections.abc import Callable
from typing import Any, NoReturn

import numpy
import sympy

from . import imports
from .confine import confine, is_complete, lower_limit
from .wire import MARK, MAX_ERROR, encode, shorten

if sys.platform != "win32":
    import resource

_FILENAME = "<program>"


class ToolError(Exception):
    """A host tool failed."""


class _Output(io.FileIO):
    """Standard output, which remembers whether anything was printed."""

    used = False

    def write(self, data: Any) -> int:
        self.used = True
        return super().write(data)


class _Host:
    """The line to the host. It moves off the standard streams, so that `input()` cannot read from it."""

    def __init__(self) -> None:
        self._incoming = os.fdopen(os.dup(0), "rb")
        self._outgoing = os.fdopen(os.dup(1), "wb")
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(nothing, 2)
        os.close(nothing)
        self.output = _Output(1, "w", closefd=False)
        self._stdout = sys.stdout = io.TextIOWrapper(
            io.BufferedWriter(self.output), "utf-8", "backslashreplace", newline="\n", line_buffering=True
        )

    def flush(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # The program may have closed it.
            self._stdout.flush()

    def receive(self) -> Any:
        return json.loads(self._incoming.readline())

    def send(self, **message: object) -> None:
        self.flush()
        self._outgoing.write(MARK + encode(message))
        self._outgoing.flush()

    def read_module(self, path: str) -> str | None:
        self.send(module=path)
        return self.receive()

    def tool(self, name: str) -> Callable[..., Any]:
        def call(*args: object, **kwargs: object) -> Any:
            self.send(tool=name, args=args, kwargs=kwargs)
            reply = self.receive()
            if "error" in reply:
                raise ToolError(reply["error"])
            return reply["value"]

        call.__name__ = call.__qualname__ = name
        return call


def warm_up() -> None:
    """Load, once for all forks, what SymPy and NumPy would load on first use."""
    imports.preload()
    sympy.Dummy._base_dummy_index = 10**7  # SymPy draws it at random, and it decides the order of some sets.
    x = sympy.Symbol("x")
    sympy.solve(x**2 - 2, x)
    sympy.simplify(sympy.sin(x) / x + 1)


def main(readable: list[str]) -> NoReturn:
    """Read a request on standard input, confine this process, run the program and exit."""
    try:
        host = _Host()
        request = host.receive()
        _make_repeatable()
        os.environ.clear()
        if sys.platform != "win32":
            # The host keeps the time. This ends a busy program whose host is suspended.
            lower_limit(resource.RLIMIT_CPU, math.ceil(request["timeout"]) + 5)
        layers = confine(request["memory_mb"], readable, needs_open=False)
        host.send(layers=layers)
        if "no-open" in layers:
            imports.import_through(host.read_module)
        if is_complete(layers) or request["unconfined"]:
            host.send(error=_outcome(request, host))
    finally:
        os._exit(0)


def _make_repeatable() -> None:
    """Output goes into cached prompts, so chance must fall the same way every time."""
    random.seed(0)
    numpy.random.seed(0)
    sympy.core.random.seed(0)


def _outcome(request: dict[str, Any], host: _Host) -> str | None:
    """Run the program, and return its error if it has one."""
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    names = vars(module)
    names.update(math=math, sympy=sympy, sp=sympy, numpy=numpy, np=numpy)
    names.update({name: host.tool(name) for name in request["tools"]})
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    sys.set_int_max_str_digits(0)
    try:
        value = _execute(request["code"], names)
        host.flush()
        if value is not None and not host.output.used:
            print(value)
    except SystemExit as stop:
        return None if stop.code in (None, 0) else shorten(f"SystemExit: {stop.code}")
    except MemoryError:
        names.clear()
        return f"MemoryError: the program needs more than {request['memory_mb']} MB"
    except BaseException as error:  # noqa: BLE001 - whatever the program raises is its result.
        return _describe(error)
    return None


def _execute(code: str, names: dict[str, Any]) -> object:
    """Run `code`, and return the value of its last statement if that is an expression."""
    tree = ast.parse(code.removeprefix("\ufeff"), _FILENAME)
    last = tree.body[-1] if tree.body else None
    if not isinstance(last, ast.Expr):
        exec(compile(tree, _FILENAME, "exec"), names)
        return None
    tree.body.pop()
    statements, expression = compile(tree, _FILENAME, "exec"), compile(ast.Expression(last.value), _FILENAME, "eval")
    exec(statements, names)
    return eval(expression, names)


def _describe(error: BaseException) -> str:
    """The error's type and message, and the program's own line nearest to it."""
    frames = traceback.walk_tb(error.__traceback__)
    lines: list[int | None] = [line for frame, line in frames if frame.f_code.co_filename == _FILENAME]
    message = ""
    if isinstance(error, SyntaxError) and error.filename == _FILENAME:
        lines, message = [error.lineno], error.msg
    else:
        with contextlib.suppress(Exception):  # The program's own exception class may be unprintable.
            message = str(error)
    text = shorten(f"{type(error).__name__}: {message}" if message else type(error).__name__, MAX_ERROR - 20)
    return f"{text} (line {lines[-1]})" if lines else text
