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
    return vars(reply).setdefault("_note", Note())


def amended(reply: dspy.Prediction, **fields: Any) -> dspy.Prediction:
    """Our correction of a reply. It shares the reply's note, and the trace keeps what the model really wrote."""
    corrected = dspy.Prediction(**fields)
    vars(corrected)["_note"] = note(reply)
    return corrected


def record(kind: Kind, text: str, *replies: dspy.Prediction, **details: Any) -> Step:
    """Make a step from the replies behind it, and show it to whoever is watching.

    `dspy.context(watch=function)` has the function called with each branch's path and step, from that branch's thread.
    """
    step = Step(kind=kind, text=text, **details)
    step._notes = [note(reply) for reply in replies]
    step.thinking = "\n\n".join(each.thinking for each in step._notes if each.thinking)
    if watch := scope().watch:
        watch(scope().branch, step)
    return step
