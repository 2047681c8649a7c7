"""Running the programs in a reply, with the user's functions as tools."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from metareason.runtime.errors import InputError
from metareason.runtime.sandbox import run_python

Tools = Mapping[str, Callable[..., Any]]

_PROGRAM = re.compile(r"(?is)```(?:python3?|py)[ \t]*\n(.*?)```")
_LONGEST_OUTPUT = 1500


class Toolbox:
    """Functions by name. It keeps optimizers from copying a tool, and with it the object that it is bound to."""

    def __init__(self, tools: Tools | Sequence[Callable[..., Any]] | None) -> None:
        named = tools if isinstance(tools, Mapping) else {getattr(tool, "__name__", ""): tool for tool in tools or ()}
        for name in named:
            if not name.isidentifier():
                raise InputError(f"A program cannot call a tool named {name!r}. Pass tools as {{name: function}}.")
        self.functions = dict(named)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Toolbox":
        return self


def describe_tools(tools: Tools) -> str:
    """A line for each tool, with its arguments and the first paragraph of its docstring."""
    lines = []
    for name, tool in tools.items():
        try:
            arguments = str(inspect.signature(tool))
        except ValueError:  # Some built-in functions have none on record.
            arguments = "(...)"
        summary = (inspect.getdoc(tool) or "").partition("\n\n")[0]
        lines.append(f"\n{name}{arguments}  # Already defined. {' '.join(summary.split())}".rstrip())
    return "".join(lines)


def holds_program(text: str) -> bool:
    return bool(_PROGRAM.search(text))


def run_programs(text: str, timeout: float, tools: Tools) -> tuple[str, dict[str, Any]]:
    """The text up to the end of its last program, and a step's `code`, `output` and `error`.

    Whatever the model wrote after its program is a guess at the output, so it is dropped.
    """
    programs = list(_PROGRAM.finditer(text))
    code = "\n".join(program[1] for program in programs)
    run = run_python(_showing_its_result(code), timeout, tools)
    output = run.stdout.strip()[:_LONGEST_OUTPUT]
    return text[: programs[-1].end()], {"code": code, "output": output, "error": run.error}


def _showing_its_result(code: str) -> str:
    """A program that prints nothing and ends on an assignment is made to show the value."""
    last = [line for line in code.splitlines() if line.strip() and not line.lstrip().startswith("#")][-1:]
    assigned = re.match(r"(\w+) *=[^=]", "".join(last))
    return f"{code}\n{assigned[1]}" if assigned and "print" not in code else code
