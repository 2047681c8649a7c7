"""Running the programs in a reply, with the user's functions as tools."""

import inspect
import json
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import dspy

from metareason.metrics import Task
from metareason.runtime.branches import once_per_problem
from metareason.runtime.errors import InputError
from metareason.runtime.sandbox import can_run_code, run_python
from metareason.runtime.sandbox.wire import encode

Tools = Mapping[str, Callable[..., Any]]
GivenTools = Tools | Sequence[Callable[..., Any]] | None

_PROGRAM = re.compile(r"(?is)```(?:python3?|py)[ \t]*\n(.*?)```")
_LONGEST_OUTPUT = 3000


class Toolbox(dict[str, Callable[..., Any]]):
    """Functions by name. It keeps optimizers from copying a tool, and with it the object that it is bound to."""

    def __init__(self, tools: GivenTools) -> None:
        if callable(tools):
            raise InputError("tools must be a list of named functions, or a mapping of names to functions.")
        named = tools.items() if isinstance(tools, Mapping) else [(_name(tool), tool) for tool in tools or ()]
        for name, tool in named:
            if not name.isidentifier():
                raise InputError(f"A program cannot call a tool named {name!r}. Pass tools as {{name: function}}.")
            if not callable(tool) or inspect.iscoroutinefunction(tool):
                raise InputError(f"The tool {name!r} must be a function, and not an async one.")
            self[name] = tool

    def __deepcopy__(self, memo: dict[int, Any]) -> "Toolbox":
        return self


class Ran(NamedTuple):
    """A reply up to the end of its last program, since the rest is a guess at the output, and what really happened."""

    text: str
    code: str
    output: str
    error: str | None


def tools_at_hand(task: Task, given: Tools) -> Tools:
    """The task's tools and the given ones. A task may make new functions each time, so a problem asks it only once."""
    tasks_own = once_per_problem(key=task.tools, work=task.tools)
    return {**tasks_own, **given}


def describe_tools(tools: Tools) -> str:
    """A line for each tool, with its arguments and the first paragraph of its description."""
    lines = []
    for name, tool in tools.items():
        about = tool.desc if isinstance(tool, dspy.Tool) else inspect.getdoc(tool)
        summary = (about or "").partition("\n\n")[0]
        lines.append(f"{name}{_signature(tool)}  # Already defined. {' '.join(summary.split())}".rstrip())
    return "\n".join(lines)


def printed_calls(tools: Tools) -> list[str]:
    """For each tool, a line of Python that prints a call with only the required arguments."""
    lines = []
    for name, tool in tools.items():
        parameters = _signature(tool).parameters.values()
        required = [each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD]
        lines.append(f"print({name}({', '.join(required)}))")
    return lines


def holds_program(text: str) -> bool:
    """Whether the text has a fenced Python program."""
    return bool(_PROGRAM.search(text))


def run_programs(text: str, timeout: float, tools: Tools) -> Ran | None:
    """Run the text's programs in the sandbox. None if it holds none, or if this machine cannot confine one."""
    programs = list(_PROGRAM.finditer(text))
    if not (programs and can_run_code()):
        return None
    code = "\n".join(program[1] for program in programs)
    shared_tools = {name: partial(_call_once, tool) for name, tool in Toolbox(tools).items()}
    run = run_python(_showing_its_result(code), timeout, shared_tools)
    return Ran(text[: programs[-1].end()], code, run.stdout.strip()[:_LONGEST_OUTPUT], run.error)


def _name(tool: Callable[..., Any]) -> str:
    return tool.name if isinstance(tool, dspy.Tool) else getattr(tool, "__name__", "")


def _signature(tool: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(tool.func if isinstance(tool, dspy.Tool) else tool)
    except ValueError:  # Some built-in functions have none on record.
        return inspect.signature(lambda *args: None)


def _call_once(tool: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a tool, unless this problem has called it with the same arguments. A tool may act, as a refund does."""
    function: Any = tool
    if isinstance(tool, dspy.Tool):  # It takes its arguments only by name, and a program may give them by place.
        function = tool.func
        kwargs = dict(**dict(zip(tool.args, args, strict=False)), **kwargs)
        args = ()
    # A callable object need not be hashable, but its bound method is.
    identity = function if inspect.isroutine(function) else function.__call__
    key = (identity, _hashable(_bound_arguments(function, args, kwargs)))
    # The result is kept as it is sent, since a later call may change the object that this one returned.
    return json.loads(once_per_problem(key, lambda: encode(tool(*args, **kwargs))))


def _bound_arguments(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A call's arguments, in one form whether they were given by place, by name or by default."""
    try:
        bound = _signature(function).bind(*args, **kwargs)
    except TypeError:  # The call itself will say if they really do not fit.
        return args, kwargs
    bound.apply_defaults()
    return bound.arguments


def _hashable(value: Any) -> Hashable:
    """A key that equal JSON values share. Any other value is a parameter's default, which is always the same object."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    key: Any = value if isinstance(value, str | int | float | None) else (type(value), id(value))
    return key


def _showing_its_result(code: str) -> str:
    """A program that prints nothing and ends on an assignment is made to show the value."""
    last = [line for line in code.splitlines() if line.strip() and not line.lstrip().startswith("#")][-1:]
    assigned = re.match(r"(\w+) *=[^=]", "".join(last))
    return f"{code}\n{assigned[1]}" if assigned and "print" not in code else code
