"""One entry of a list of methodologies."""

import ast
import re
from functools import lru_cache
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_serializer, model_validator

from metareason.programs.methodologies.functions import main_function

PYTHON = "python"

_ALWAYS_STORED = ("name", "when", "what", "tools")
_main_function = lru_cache(maxsize=4096)(main_function)


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TrackRecord(_Frozen):
    """On how many labelled problems a function was `tried`, and on how many it `held` by giving their answer."""

    held: int = Field(ge=0)
    tried: int = Field(ge=1)

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        if self.held > self.tried:
            raise ValueError("a function cannot hold more often than it was tried")
        return self

    @property
    def risk(self) -> float:
        """The chance that it fails on the next problem, by Laplace's rule of succession."""
        return (self.tried - self.held + 1) / (self.tried + 2)

    @property
    def is_verified(self) -> bool:
        """Whether it has held on more than the problem that it was written for, and more often than it failed."""
        return self.held >= 2 and 2 * self.held > self.tried

    def __str__(self) -> str:
        return f"held on {self.held} of {self.tried} problem{'s' * (self.tried != 1)}"


class SolvedProblem(_Frozen):
    """A problem that an entry is for, and perhaps the call of its function that answers it."""

    problem: str
    call: str = ""


class Methodology(_Frozen):
    """A way to take a step: `when` guides the selector and `what` instructs its reasoner.

    Attributes:
        tools: It is offered only where all of these are at hand. With any tool, its step is a Python program.
        function: The source of a Python function, with any imports, constants and helpers. Only the sandbox runs it.
        units: The units of the function's arguments and of its result.
        examples: Problems by which the entry is found. Those of a learned entry are training problems.
        record: How the function did on labelled problems, if it has been tried.
    """

    name: str
    when: str
    what: str
    tools: tuple[str, ...] = ()
    function: str = ""
    units: str = ""
    examples: tuple[SolvedProblem, ...] = ()
    record: TrackRecord | None = None

    @field_validator("function")
    @classmethod
    def _check_function(cls, source: str) -> str:
        try:
            if source and _main_function(source) is None:
                raise ValueError("a function must return a value, and have only imports and constants beside it")
        except SyntaxError as error:
            raise ValueError(f"the function does not parse, in its line {error.lineno or 1}: {error.msg}") from None
        return source

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if not self.function and (self.units or self.examples or self.record):
            raise ValueError("only an entry with a function has units, examples or a record")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_fields(self, serialize: Any) -> dict[str, Any]:
        """Run folders identify a program by its settings, so an entry with no function must be stored as it was."""
        return {name: value for name, value in serialize(self).items() if value or name in _ALWAYS_STORED}

    @property
    def definition(self) -> ast.FunctionDef:
        """The syntax tree of its function, which is shared and must not be changed."""
        found = _main_function(self.function, role_name(self.name))
        if found is None:
            raise ValueError(f"{self.name} has no function.")
        return found

    @property
    def header(self) -> str:
        """Its function's name and parameters, such as `margin(income, revenue)`."""
        return f"{self.definition.name}({ast.unparse(self.definition.args)})"


def role_name(name: str) -> str:
    """What a methodology's reasoner is called."""
    return re.sub(r"\W+", "_", name.lower())
