"""MDToC's reviewing phase (section 3.3 of the paper)."""

from collections.abc import Sequence
from typing import Unpack

import dspy

from metareason.metrics import MathTask, Task, vote
from metareason.programs.core.program import Common, Program, configured, metered
from metareason.programs.core.role import Role
from metareason.programs.core.solutions import answer_of, sureness
from metareason.programs.core.steps import note, record
from metareason.runtime.errors import BranchError
from metareason.signatures import Review


class _AsWritten(Task):
    """Answers are the same only if they are written alike, and none is known to be right or wrong."""

    def same(self, a: str, b: str) -> bool:
        return "".join(a.split()).casefold() == "".join(b.split()).casefold()


class MajorityReview(Program):
    """Drop empty answers, group equal ones, and return the commonest as `answer`, with the tally as `votes`.

    Code counts the vote. The reviewer only breaks a tie, and is shown the `solutions` behind the tied answers.

    Args:
        faithful: Let the reviewer decide from all the answers, as the paper does. Code then judges none of them.
        ask_on_tie: If false, the first of the tied answers wins, and no model is called.

    Example:
        >>> MajorityReview()(answers=["1/2", "0.5", "3", None]).answer
        '1/2'
    """

    @configured
    def __init__(self, faithful: bool = False, ask_on_tie: bool = True, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.faithful = faithful
        self.reviewer = Role("reviewer", Review, tries=2) if faithful or ask_on_tie else None

    @metered
    def forward(
        self, answers: Sequence[str | None], problem: str = "", task: Task | None = None, solutions: Sequence[str] = ()
    ) -> dspy.Prediction:
        task = task or MathTask()
        rules = _AsWritten() if self.faithful else task
        count, working = vote(answers, rules), dict(reversed(list(zip(answers, solutions, strict=False))))
        answer, steps = count.winner, []
        if self.reviewer and answer and (self.faithful or len(count.tied) > 1):
            listed = [each for each in answers if each and each.strip()] if self.faithful else count.tied
            shown = [f"[For {each}]\n{working[each]}" for each in count.tied[: len(working)] if len(count.tied) > 1]
            try:
                listing = "\n".join(f"- {each}" for each in listed)
                reply = self.reviewer(problem=problem, solutions="\n\n".join(shown), answers=listing)
                said = reply.working if reply.working in listed else answer_of(reply, task) or ""
                chosen = next((each for each in listed if said and rules.same(each, said)), None)
                if chosen is None:
                    note(reply).faults.append(f"{said!r} is none of the answers given.")
                answer = chosen or (self.faithful and said) or answer
            except BranchError as error:
                steps.append(record("failure", str(error)))
        return dspy.Prediction(
            answer=answer,
            solution=working.get(answer, ""),
            votes=count.tally,
            confidence=sureness(count, rules),
            steps=steps,
        )
