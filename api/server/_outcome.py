"""What a program made of one problem, as a client is told it."""

from typing import Any, Self

from pydantic import BaseModel

from metareason.evaluate.solving import fields_of
from metareason.runtime.budget import Meter
from metareason.runtime.usage import Usage
from metareason.server._question import PROSE, unboxed


class Outcome(BaseModel):
    """A result. Its `ending` is `answered`, `abstained`, `no_answer`, or `prose`, which needs no short answer.

    `tags` are the fields that a DSPy client expects: one for the answer, perhaps after one for the working.
    """

    answer: str | None
    confidence: float | None
    calibrated: bool
    best_guess: str | None
    votes: dict[str, int]
    stopped: str
    usage: Usage
    paid: Usage
    solution: str
    ending: str
    tags: list[str]

    @classmethod
    def of(cls, returned: Any, meter: Meter, tags: list[str]) -> Self:
        result = fields_of(returned, needs_answer=False)
        answer, solution = result["answer"], result.get("solution", "")
        guess = result.get("best_guess") or answer
        if answer is None:
            ending = "no_answer" if guess is None else "abstained"
        else:
            ending = "prose" if answer == PROSE else "answered"
        stopped = result.get("stopped") or "finished"
        return cls(
            answer=None if answer == PROSE else answer,
            confidence=None if guess == PROSE else result.get("confidence"),
            calibrated=result.get("calibrated", False),
            best_guess=None if guess == PROSE else guess,
            votes={vote: count for vote, count in result.get("votes", {}).items() if vote != PROSE},
            stopped=stopped if ending == "abstained" else meter.stopped or stopped,
            usage=meter.usage,
            paid=meter.paid,
            solution=unboxed(solution) if ending == "prose" else solution,
            ending=ending,
            tags=tags,
        )

    @property
    def hit_a_limit(self) -> bool:
        """Whether a budget ran out, or the answer was lost to a cut-off reply."""
        return "the limit on" in self.stopped

    def content(self) -> str:
        """The working, then a last line of one fixed form. Prose is left as it is."""
        if self.tags and self.ending in ("answered", "prose"):
            values = [self.solution, self.answer or self.solution][-len(self.tags) :]
            return "\n".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(self.tags, values, strict=True))
        if self.ending == "prose":
            return self.solution.strip()
        if self.answer is None:
            last = f"No answer was reached: {self.stopped.rstrip('.')}."
        else:
            last = f"The answer is: {self.answer}"
        working = "" if self.ending == "abstained" else self.solution.strip()  # It would state the guess as a fact.
        before, _, own_last = working.rpartition("\n")
        return f"{before.rstrip() if own_last.rstrip('.') == last else working}\n\n{last}".lstrip()

    def details(self) -> dict[str, Any]:
        """The field of a reply that is ours."""
        return {"metareason": self.model_dump(exclude={"solution", "tags"})}
