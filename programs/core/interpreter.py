"""Running the programs in a reply, with the user's functions as tools."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import dspy

from metareason.runtime.errors import InputError
from metareason.runtime.sandbox import can_run_code, run_python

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
            self[name] = tool

    def __deepcopy__(self, memo: dict[int, Any]) -> "Toolbox":
        return self


class Ran(NamedTuple):
    """A reply up to the end of its last program, since the rest is a guess at the output, and what really happened."""

    text: str
    code: str
    output: str
    error: str | None


def describe_tools(tools: Tools) -> str:
    """A line for each tool, with its arguments and the first paragraph of its description."""
    lines = []
    for name, tool in tools.items():
        function, about = (tool.func, tool.desc) if isinstance(tool, dspy.Tool) else (tool, inspect.getdoc(tool))
        try:
            arguments = str(inspect.signature(function))
        except ValueError:  # Some built-in functions have none on record.
            arguments = "(*args)"
        summary = (about or "").partition("\n\n")[0]
        lines.append(f"{name}{arguments}  # Already defined. {' '.join(summary.split())}".rstrip())
    return "\n".join(lines)


def holds_program(text: str) -> bool:
    return bool(_PROGRAM.search(text))


def run_programs(text: str, timeout: float, tools: Tools) -> Ran | None:
    """Run the text's programs in the sandbox. None if it holds none, or if this machine cannot confine one."""
    programs = list(_PROGRAM.finditer(text))
    if not (programs and can_run_code()):
        return None
    code = "\n".join(program[1] for program in programs)
    run = run_python(_showing_its_result(code), timeout, {name: _callable(tool) for name, tool in tools.items()})
    return Ran(text[: programs[-1].end()], code, run.stdout.strip()[:_LONGEST_OUTPUT], run.error)


def _name(tool: Callable[..., Any]) -> str:
    return tool.name if isinstance(tool, dspy.Tool) else getattr(tool, "__name__", "")


def _callable(tool: Callable[..., Any]) -> Callable[..., Any]:
    """A `dspy.Tool` takes its arguments only by name, and a program may give them by place."""
    if not isinstance(tool, dspy.Tool):
        return tool
    return lambda *args, **kwargs: tool(**dict(zip(tool.args, args, strict=False)), **kwargs)


def _showing_its_result(code: str) -> str:
    """A program that prints nothing and ends on an assignment is made to show the value."""
    last = [line for line in code.splitlines() if line.strip() and not line.lstrip().startswith("#")][-1:]
    assigned = re.match(r"(\w+) *=[^=]", "".join(last))
    return f"{code}\n{assigned[1]}" if assigned and "print" not in code else code
