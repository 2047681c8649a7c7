"""The shapes that an answer can have: a quantity, list, tuple, region, equation, choice, time or phrase."""

from dataclasses import dataclass, field
from typing import Literal

from metareason.metrics.answers.measures import Measure


@dataclass(frozen=True)
class Quantity:
    """One expression.

    `otherwise` is the list that "100,200", or the length that "5m", may also be. `approximately` is the decimal that
    the writer put beside it.
    """

    latex: str
    factor: int = 1
    unit: Measure | None = None
    otherwise: "Form | None" = None
    approximately: str = ""


@dataclass(frozen=True)
class Words:
    """A phrase in a standard spelling. If it is `prose`, other words may well say the same."""

    text: str
    prose: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Choice:
    """A choice's letter with its value, as in "(B) 12"."""

    letter: str
    value: "Form"


@dataclass(frozen=True)
class Numeral:
    digits: str
    base: int


@dataclass(frozen=True)
class Clock:
    """Minutes after midnight. A bare "4:30" may also be in the afternoon, or be the `ratio`."""

    minutes: int
    style: Literal["am/pm", "24-hour", "bare"]
    ratio: Quantity | None = None


@dataclass(frozen=True)
class Ordered:
    """A tuple, interval or matrix. `brackets` is empty for vectors and rows, which may be written in any."""

    items: tuple["Form", ...]
    brackets: str = ""
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Unordered:
    """A list, a set, or a union of intervals."""

    items: tuple["Form", ...]


@dataclass(frozen=True)
class Named:
    name: str
    value: "Form"


@dataclass(frozen=True)
class Relation:
    """An equation or inequality. `sign` is one of `=`, `≠`, `<` and `≤`."""

    left: str
    right: str
    sign: str

    @property
    def difference(self) -> str:
        return f"({self.left})-({self.right})"


Form = Quantity | Words | Choice | Numeral | Clock | Ordered | Unordered | Named | Relation
