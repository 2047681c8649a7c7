"""A record, as a client is told it."""

from dataclasses import dataclass
from typing import Any

from metareason.data.fields import Fields
from metareason.evaluate.records import Record
from metareason.program_fields import is_answered
from metareason.runtime.errors import StopReason
from metareason.server.question import PROSE, unboxed

_SHOWN = {"answer", "confidence", "calibrated", "best_guess", "votes", "stop_reason", "stopped", "usage", "paid"}


@dataclass(frozen=True)
class ServedResult:
    """What a reply says of one problem.

    Attributes:
        tags: The fields that a DSPy client expects: one for the answer, perhaps after one for the working.
        fields: The program's own fields, if the request gave its inputs by name.
    """

    record: Record
    tags: list[str]
    fields: Fields | None = None

    @property
    def ending(self) -> str:
        """`answered`, `abstained`, `no_answer`, or `prose`, which needs no short answer."""
        if not is_answered(self.fields, self.record):
            return "abstained" if self.record.abstained else "no_answer"
        return "prose" if self.record.answer == PROSE else "answered"

    @property
    def was_cut_short(self) -> bool:
        """Whether there is no answer because a budget ran out or a reply was cut off."""
        return self.ending == "no_answer" and self.record.stop_reason in (StopReason.BUDGET, StopReason.CUT_OFF)

    def content(self) -> str:
        """The working, then a last line of one fixed form. Prose is left as it is."""
        record, is_prose = self.record, self.ending == "prose"
        solution = unboxed(record.solution) if is_prose else record.solution
        if self.tags and record.answer is not None:
            values = [solution, solution if is_prose else record.answer][-len(self.tags) :]
            return "\n".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(self.tags, values, strict=True))
        if is_prose:
            return solution.strip()
        if record.answer is None:
            last = f"No answer was reached: {(record.stopped or 'finished').rstrip('.')}."
        else:
            last = f"The answer is: {record.answer}"
        working = "" if record.abstained else solution.strip()  # It would state the guess as a fact.
        before, _, own_last = working.rpartition("\n")
        return f"{before.rstrip() if own_last.rstrip('.') == last else working}\n\n{last}".lstrip()

    def details(self) -> dict[str, Any]:
        """The field of a reply that is ours."""
        shown = self.record.model_dump(include=_SHOWN)
        shown["ending"] = self.ending
        shown["best_guess"] = self.record.best_guess or self.record.answer
        shown["stopped"] = self.record.stopped or "finished"
        shown["votes"].pop(PROSE, None)
        if shown["best_guess"] == PROSE:
            shown |= {"answer": None, "best_guess": None, "confidence": None}
        return {"metareason": shown}
