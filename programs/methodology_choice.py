"""Choosing a methodology: the lines that describe the choices to the selector, and when code overrules it."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import dspy

from metareason.programs.core.call import Call
from metareason.programs.core.steps import Step
from metareason.programs.methodologies import Methodology

_MOST_RUNS = 3


class Choice(NamedTuple):
    """The methodology of a round, the selector's call if it was asked, and why code chose if it did."""

    methodology: Methodology
    call: Call | None = None
    overruled: str = ""

    @property
    def reason(self) -> str:
        """The selector's own reason, if its choice stood."""
        return self.call.reason if self.call and not self.overruled else ""


def menu_of(methodologies: Iterable[Methodology]) -> str:
    """A `Name: when` line for each methodology."""
    return "\n".join(f"{each.name}: {each.when}" for each in methodologies)


def menu_line(name: str) -> re.Pattern[str]:
    """Matches a methodology's `Name: when` line in a selector's instruction. Its group is the When."""
    return re.compile(rf"(?im)^[ \t\d.*#-]*{re.escape(name)}[ *]*:[ *]*(\S.*)\n?")


@lru_cache(maxsize=64)
def without_lines(signature: type[dspy.Signature], names: tuple[str, ...]) -> type[dspy.Signature]:
    """The selector's signature without these methodologies' lines. Whatever else an optimizer wrote stays."""
    instructions = signature.instructions
    for name in names:
        instructions = menu_line(name).sub("", instructions)
    return signature.with_instructions(instructions)


def moved_on(choice: Choice, offered: list[Methodology], steps: Sequence[Step]) -> Choice:
    """Send a selector that repeats itself to the nearest formula or to a program, if no code has run, or to the end.

    The paper has no such rule.
    """
    name, used = choice.methodology.name, [step.name for step in steps]
    runs_code = choice.methodology.tools or choice.methodology.function
    allowed = _MOST_RUNS if runs_code and not _printed_nothing_new(steps) else 1
    if used[-allowed:] != [name] * allowed:
        return choice
    formulas = [each for each in offered if each.function]
    untried = [each for each in [*formulas[:1], *(each for each in offered if each.tools)] if each.name not in used]
    has_run_code = any(step.code for step in steps)
    instead = untried[0] if untried and not has_run_code else offered[-1]
    return Choice(instead, choice.call, f"The selector chose {name} again, and was moved on.")


def _printed_nothing_new(steps: Sequence[Step]) -> bool:
    """Whether the last step's program only printed lines that earlier ones had, as a repeated search does."""
    if not steps or not steps[-1].output or steps[-1].error:
        return False
    seen = {line for step in steps[:-1] for line in (step.output or "").splitlines()}
    return set(steps[-1].output.splitlines()) <= seen
