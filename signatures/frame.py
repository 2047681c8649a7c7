"""Marks on a signature's fields that say how its prompt and its reply are laid out.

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
class Shared:
    """A first input that several roles work on in turn. Their instructions follow it, so they share one prefix."""


@dataclass(frozen=True)
class Last:
    """An input whose end is all that sets sibling calls apart. It follows the instructions, so they share those too."""


@dataclass(frozen=True)
class Opening:
    """An input that the reply continues."""


@dataclass(frozen=True)
class Earlier:
    """An input whose lines are earlier values of the first output. A framed reply goes on from them, so the engine
    does not read again what it wrote itself.
    """


@dataclass(frozen=True)
class Quoted:
    """An input that may be another role's whole reply. In a conversation, the role is asked straight after that."""


@dataclass(frozen=True)
class Line:
    """An output of one line. A grammar begins it with `start`, which keeps a small model to its role."""

    start: str = ""


@dataclass(frozen=True)
class Working:
    """The output that takes text with no label. A reply that ignores the format is all working."""


@dataclass(frozen=True)
class Code(Working):
    """Working that is one fenced Python program."""


@dataclass(frozen=True)
class Stated:
    """An output that the working ends on: its answer."""


@dataclass(frozen=True)
class Between:
    """A list whose least and greatest length are the values of two inputs. A grammar makes each item one
    sentence that begins with `start`. Words forced later on come out in odd tokens, which spoil the prefix cache.
    """

    fewest: str
    most: str
    start: str = ""


@dataclass(frozen=True)
class OneOf:
    """An output that is one of the names listed by an input."""

    options: str


@dataclass(frozen=True)
class Unless:
    """An output that is needed only when the yes-or-no output before it is no."""


def mark(field: FieldInfo, kind: type[Mark]) -> Mark | None:
    """The field's mark of this kind, if it has one."""
    return next((item for item in field.metadata if isinstance(item, kind)), None)
