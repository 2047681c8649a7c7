"""The record of how a result was reached."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from metareason.programs.core.call import Call
from metareason.runtime.errors import BranchError, StopReason
from metareason.runtime.scope import scope

Kind = Literal["objective", "concept", "sub_concept", "calculation", "methodology", "thought", "solution", "failure"]
Verdict = Literal["", "code", "evaluator", "fixer", "unchecked"]


class _FromCalls(BaseModel):
    """A record that holds the calls behind it. Files leave them out, since each would repeat a whole prompt."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    calls: list[Call] = Field(default=[], exclude=True, repr=False)

    def copy_with(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return self.model_copy(update=changes)


class Rejection(_FromCalls):
    """Working that did not stand.

    Attributes:
        by: What found the fault.
        changed_by: What then changed this working: `code`, which corrects a value, or the `model`, which is asked
            again. It is None if the working was left or dropped, and in the records of release 0.3 and before.
        repaired: Whether the changed working passed the checks.
        calls: The call that wrote it, and then the evaluator's if that rejected it.
    """

    text: str
    reason: str
    by: Literal["code", "evaluator"]
    changed_by: Literal["code", "model"] | None = None
    repaired: bool = False

    @property
    def summary(self) -> str:
        """Who rejected it, who changed it, and whether it then held."""
        rejected = "rejected by the evaluator" if self.by == "evaluator" else "rejected by code"
        if self.changed_by is None:
            return f"{rejected}, then changed" if self.repaired else rejected
        changed = "corrected by code" if self.changed_by == "code" else f"{rejected}, redone by the model"
        return f"{changed}, and then held" if self.repaired else f"{changed}, and refuted again"


class Step(_FromCalls):
    """A node of a concept tree, or one step of a sequence. It never changes once it is made.

    Attributes:
        name: The methodology, or a baseline's operation.
        reason: Why the selector chose it, how it was rated, or why its answer is doubted.
        overruled: Whether code chose its methodology in place of the selector.
        verdict: What accepted a calculation: `code`, the `evaluator`, the `fixer`, or nothing (`unchecked`).
        rejected: The tries that came before it.
        output: What its program really printed, with `error` if the program failed.
        answer: The answer that a finished node votes for.
        stop_reason: The kind of a failure.
        thinking: What the model thought in its calls. It is never checked or sent back.
        calls: The call that wrote it, and then those that chose or judged it.
    """

    kind: Kind
    text: str
    name: str = ""
    reason: str = ""
    overruled: bool = False
    verdict: Verdict = ""
    rejected: list[Rejection] = []
    code: str | None = None
    output: str | None = None
    error: str | None = None
    answer: str | None = None
    stop_reason: StopReason | None = None
    thinking: str = ""
    children: list["Step"] = []

    @property
    def fault(self) -> str | None:
        """Why the checks still refute this solution, if they do."""
        return self.rejected[-1].reason if self.rejected and not self.rejected[-1].repaired else None

    @property
    def withdrawn(self) -> "Step | None":
        """The solution that the model gave first, if it changed its answer when told of a fault. It casts no vote."""
        return self.children[0] if self.children and self.kind in ("solution", "methodology") else None

    def walk(self) -> Iterator["Step"]:
        """This step and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    def with_calls(self, *calls: Call) -> "Step":
        """A copy that also holds these calls, and their thinking."""
        every = [*self.calls, *calls]
        return self.copy_with(calls=every, thinking="\n\n".join(call.thinking for call in every if call.thinking))


def finished_nodes(steps: Iterable[Step]) -> Iterator[Step]:
    """The solutions at and below these steps, except those that were withdrawn."""
    for step in steps:
        if step.kind == "solution":
            yield step
        if not step.withdrawn:
            yield from finished_nodes(step.children)


def announce(step: Step) -> Step:
    """Show a step to the function of `dspy.context(watch=...)`, with its branch's path, from that branch's thread."""
    if watch := scope().watch:
        watch(scope().branch, step)
    return step


def new_step(kind: Kind, text: str, *calls: Call, **fields: Any) -> Step:
    """Make a step from its calls, and announce it."""
    return announce(Step(kind=kind, text=text, **fields).with_calls(*calls))


def failure(error: BranchError, **fields: Any) -> Step:
    """Make the step for a role that gave no usable reply, and announce it."""
    return new_step("failure", str(error), stop_reason=error.stop_reason, **fields)
