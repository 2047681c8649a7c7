"""Marks on a signature's fields that say what part each plays in a prompt or a reply.

They go in `Annotated[...]`. Our adapter reads them; any other adapter sees plain types.
"""

from dataclasses import dataclass
from typing import TypeVar

from pydantic.fields import FieldInfo

Mark = TypeVar("Mark")


@dataclass(frozen=True)
class Context:
    """An input that several roles share. It opens the prompt, and the role's own instructions close it."""


@dataclass(frozen=True)
class Opening:
    """An input that the reply continues."""


@dataclass(frozen=True)
class Aside:
    """An input that a demonstration can do without."""


@dataclass(frozen=True)
class Repeated(Aside):
    """An input that is the problem once more."""


@dataclass(frozen=True)
class Line:
    """A short output, under its label."""


@dataclass(frozen=True)
class Working:
    """The output that takes text with no label. A reply that ignores the format is all working."""


@dataclass(frozen=True)
class Code(Working):
    """Working that is one fenced Python program."""


@dataclass(frozen=True)
class Solution(Working):
    """Working that ends on the answer, though no form is asked for."""


@dataclass(frozen=True)
class Verbatim(Working):
    """Working that is the whole reply as it was written. A typed task reads its outputs from it."""


@dataclass(frozen=True)
class Stated:
    """An output that the working ends on: its answer."""


@dataclass(frozen=True)
class Between:
    """A list whose least and greatest length are the values of two inputs."""

    fewest: str
    most: str


@dataclass(frozen=True)
class OneOf:
    """An output that is one of the names listed by an input."""

    options: str


def mark(field: FieldInfo, kind: type[Mark]) -> Mark | None:
    """The field's mark of this kind, if it has one."""
    return next((item for item in field.metadata if isinstance(item, kind)), None)
