"""A user's program, tools and metric, from Python files that the command line names. No other file is ever run."""

import functools
import inspect
import json
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import dspy
from pydantic import TypeAdapter, ValidationError

from metareason.evaluate.problems import with_problem_budget
from metareason.programs.core.program import LIMITS
from metareason.programs.storage.learned import has_settings
from metareason.runtime.budget import Budget
from metareason.runtime.errors import InputError, RunStopped


def load_named(option: str, text: str) -> Any:
    """What `FILE.py:NAME` names. `option` is the flag that errors speak of."""
    file, _, name = text.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise InputError(f"{option} takes FILE.py:NAME, and {text!r} is not that.")
    module = _module(file)
    if not hasattr(module, name):
        raise InputError(f"{file} has no {name!r}. It defines {', '.join(_defined_in(module)) or 'nothing'}.")
    return getattr(module, name)


def load_program(text: str, settings: Mapping[str, Any]) -> dspy.Module:
    """The module that `FILE.py:NAME` is, or that this class or function builds from the settings.

    A setting such as `budget_tokens` bounds each problem, even where the user's code does not take it.
    """
    program = load_named("--program", text)
    limits = {name: value for name, value in settings.items() if name in LIMITS and not _takes(program, name)}
    settings = {name: value for name, value in settings.items() if name not in limits}
    if isinstance(program, dspy.Module):
        if settings:
            raise InputError(f"{text} is already built, so it cannot be given {', '.join(settings)}. Name its class.")
    elif callable(program):
        with _blaming(text.rpartition(":")[0], f"{text} cannot be built"):
            program = program(**_arguments(program, settings))
    if not isinstance(program, dspy.Module):
        raise InputError(f"{text} must be a dspy.Module, or a class or function that builds one.")
    return with_problem_budget(program, _budget(limits)) if limits else program


def _takes(build: Any, name: str) -> bool:
    """Whether this class or function applies a limit itself."""
    if isinstance(build, dspy.Module) or not callable(build):
        return False
    return (isinstance(build, type) and has_settings(build)) or name in _parameters(build)


def _budget(limits: Mapping[str, Any]) -> Budget:
    try:
        return TypeAdapter(Budget).validate_python({LIMITS[name]: value for name, value in limits.items()})
    except ValidationError as error:
        fault = error.errors()[0]
        if not fault["loc"]:  # The budget itself refused a number.
            raise fault["ctx"]["error"] from None
        raise InputError(
            f"The setting budget_{fault['loc'][0]} cannot be {fault['input']!r}: {fault['msg']}."
        ) from None


def _parameters(build: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(build.__init__ if isinstance(build, type) else build).parameters  # type: ignore[misc]


def load_tools(file: str) -> dict[str, Any]:
    """The functions that the file lists in `__all__`, or else the public functions and `dspy.Tool`s that it defines."""
    if not file.endswith(".py"):
        raise InputError(f"--tools takes FILE.py, and {file!r} is not that.")
    module = _module(file)
    listed = {name: getattr(module, name, None) for name in getattr(module, "__all__", ())}
    tools = {
        _tool_name(name, value): value
        for name, value in (listed or _defined_in(module)).items()
        if callable(value) and not isinstance(value, type | dspy.Module)
    }
    if not tools:
        raise InputError(f"{file} defines no function that could be a tool. List imported ones in __all__.")
    return tools


def _tool_name(variable: str, tool: Any) -> str:
    """A `dspy.Tool` has a name of its own, unless it was made from a lambda."""
    return tool.name if isinstance(tool, dspy.Tool) and tool.name.isidentifier() else variable


def _defined_in(module: ModuleType) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(module).items()
        if not name.startswith("_")
        and (isinstance(value, dspy.Module | dspy.Tool) or getattr(value, "__module__", "") == module.__name__)
    }


def _arguments(build: Callable[..., Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings, with text such as `4` or `true` read as JSON unless the argument is meant to be text."""
    arguments = dict(settings)
    if isinstance(build, type) and has_settings(build):  # It reads text itself.
        return arguments
    parameters = _parameters(build)
    for name, value in settings.items():
        wanted = parameters.get(name)
        is_text = wanted and (wanted.annotation in (str, "str") or isinstance(wanted.default, str))
        if isinstance(value, str) and not is_text:
            with suppress(ValueError):
                arguments[name] = json.loads(value.lower() if value in ("True", "False") else value)
    return arguments


def _module(file: str) -> ModuleType:
    path = Path(file).expanduser().resolve()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{file} cannot be read: {error.strerror}.") from None
    with _blaming(file, f"{file} cannot be loaded"):
        return _executed(path, source)


@functools.cache
def _executed(path: Path, source: bytes) -> ModuleType:
    """A file runs once, however many options name it."""
    module = ModuleType(f"_user_{path.stem}")
    module.__file__ = str(path)
    sys.path.append(str(path.parent))  # Last, so that a neighbour such as `random.py` hides no library.
    sys.modules[module.__name__] = module  # Dataclasses look their module up while they are defined.
    try:
        exec(compile(source, path, "exec"), vars(module))
    finally:
        # What cannot be imported is pickled whole, and so reaches Ray's workers.
        del sys.modules[module.__name__]
    return module


@contextmanager
def _blaming(file: str, what: str) -> Iterator[None]:
    """Report a fault in the user's code with its line. What that code prints must not spoil `--json`."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (InputError, RunStopped):
        raise
    except (Exception, SystemExit) as error:  # noqa: BLE001  A user's code may raise anything.
        path = str(Path(file).expanduser().resolve())
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        where = f" (line {lines[-1]})" if lines else ""
        raise InputError(f"{what}{where}: {type(error).__name__}: {error}") from None
