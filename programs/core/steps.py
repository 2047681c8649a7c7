"""The record of how a result was reached."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import dspy
from pydantic import BaseModel, PrivateAttr

from metareason.runtime.scope import scope

Kind = Literal["objective", "concept", "sub_concept", "calculation", "methodology", "thought", "solution", "failure"]


class Rejection(BaseModel):
    """A calculation that did not stand. `repaired` means that code corrected its value in place."""

    text: str
    reason: str
    by: Literal["code", "evaluator"]
    repaired: bool = False


class Step(BaseModel):
    """A node of a concept tree, or one step of a sequence.

    Attributes:
        name: The methodology, or a baseline's operation.
        reason: Why the selector chose it, or how it was rated.
        verdict: What accepted a calculation: `code`, the `evaluator`, the `fixer`, or nothing (`unchecked`).
        rejected: The tries that came before it.
        output: What its program really printed, with `error` if the program failed.
        answer: The answer that a finished node votes for.
        thinking: What the model thought before the replies behind it. It is never checked or sent back.
    """

    kind: Kind
    text: str
    name: str = ""
    reason: str = ""
    verdict: Literal["", "code", "evaluator", "fixer", "unchecked"] = ""
    rejected: list[Rejection] = []
    code: str | None = None
    output: str | None = None
    error: str | None = None
    answer: str | None = None
    thinking: str = ""
    children: list["Step"] = []
    _notes: list["Note"] = PrivateAttr(default_factory=list)

    @property
    def logprob(self) -> float | None:
        """The mean log-probability of the first reply behind it, if the server gave it."""
        return self._notes[0].logprob if self._notes else None

    def stem_from(self, *replies: dspy.Prediction) -> None:
        """Count these replies among those behind it."""
        self._notes += map(note, replies)
        self.thinking = "\n\n".join(each.thinking for each in self._notes if each.thinking)

    def blame(self, fault: str) -> None:
        """Note a fault on the first reply behind it."""
        self._notes[0].faults.append(fault)

    def walk(self) -> Iterator["Step"]:
        """This step and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    def credit(self, answers: Iterable[str | None] | None = None) -> list[str]:
        """Note on the replies behind this step which answers they led to: by default those found below it."""
        if answers is None:
            answers = [self.answer, *(answer for child in self.children for answer in child.credit())]
        found = [answer for answer in answers if answer]
        for each in self._notes:
            each.answers = [*(each.answers or ()), *found]
        return found


@dataclass
class Note:
    """What became of one reply. Optimizers choose demonstrations and write feedback from it.

    Attributes:
        faults: What is known to be wrong with it.
        answers: The answers of the branches that used it. None means that it shares the whole result's fate.
        thinking: What the model thought before it.
        logprob: The mean log-probability of its tokens, if the server gave it.
    """

    faults: list[str] = field(default_factory=list)
    answers: list[str] | None = None
    thinking: str = ""
    logprob: float | None = None


def note(reply: dspy.Prediction) -> Note:
    """The note on a role's reply, as found in DSPy's trace."""
    return vars(reply).setdefault(
        "_note", Note(thinking=getattr(reply, "thinking", ""), logprob=getattr(reply, "logprob", None))
    )


def step_of(kind: Kind, text: str, *replies: dspy.Prediction, **details: Any) -> Step:
    """Make a step from the replies behind it."""
    step = Step(kind=kind, text=text, **details)
    step.stem_from(*replies)
    return step


def announce(step: Step) -> Step:
    """Show a step to the function of `dspy.context(watch=...)`, with its branch's path, from that branch's thread."""
    if watch := scope().watch:
        watch(scope().branch, step)
    return step


def record(kind: Kind, text: str, *replies: dspy.Prediction, **details: Any) -> Step:
    """Make a step and announce it."""
    return announce(step_of(kind, text, *replies, **details))
