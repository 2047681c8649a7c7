"""What a check of a step is."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class StepCheck:
    """The verdict of code on a step.

    Attributes:
        holds: None when there is nothing that code can check.
        reason: Why the step is refuted, in words for the model that wrote it.
        repaired: The step up to and including its first corrected value, if the fault is a wrong value. The
            delimiters that are open there are closed.
        complete: Whether the check covers the whole step, so that no model need judge it.
        carried: A whole solution with that correction carried through, if code can show what depends on it.
        state: Where the steps have led, in words for the model. Steps that lead to one place have one state.
        dead_end: Whether no step can follow, though the problem is not solved.
        answer: The answer that the steps prove.
    """

    holds: bool | None
    reason: str = ""
    repaired: str | None = None
    complete: bool = False
    carried: str | None = None
    state: str = ""
    dead_end: bool = False
    answer: str | None = None


# Takes a step and the steps before it.
Checker = Callable[[str, Sequence[str]], StepCheck]


def run_checkers(checkers: Iterable[Checker], step: str, previous: Sequence[str] = ()) -> StepCheck:
    """The first refutation, or else the fullest proof."""
    best = StepCheck(None)
    for checker in checkers:
        check = checker(step, previous)
        if check.holds is False:
            return check
        if check.holds and not best.complete:
            best = check
    return best
