"""MDToC's reviewing phase (section 3.3 of the paper)."""

from collections.abc import Sequence
from typing import Unpack

import dspy

from metareason.metrics import MathTask, Task, vote
from metareason.programs.core.program import Common, Program, configured, metered
from metareason.programs.core.role import Role
from metareason.programs.core.steps import note, record
from metareason.runtime.errors import BranchError
from metareason.signatures import Review


class MajorityReview(Program):
    """Drop empty answers, group equal ones, and return the commonest as `answer`, with the tally as `votes`.

    Code counts the vote, and the reviewer model only breaks a tie. It can only choose among the answers given.

    Args:
        faithful: Let the reviewer model pick from all the answers, as the paper does.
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
    def forward(self, answers: Sequence[str | None], problem: str = "", task: Task | None = None) -> dspy.Prediction:
        task = task or MathTask()
        count = vote(answers, task)
        result = dspy.Prediction(answer=count.winner, votes=count.tally, steps=[])
        if self.reviewer is None or count.winner is None or not (self.faithful or len(count.tied) > 1):
            return result
        listed = [answer for answer in answers if answer and answer.strip()] if self.faithful else list(count.tied)
        try:
            reply = self.reviewer(problem=problem, answers="\n" + "\n".join(f"- {answer}" for answer in listed))
        except BranchError as error:
            result.steps = [record("failure", str(error))]
            return result
        said = reply.answer.strip() if reply.answer.strip() in listed else task.extract(reply.answer)
        chosen = next((answer for answer in listed if vote([answer, said], task).lead == 2), None)
        if chosen is None:
            note(reply).faults.append(f"{reply.answer!r} is none of the answers given.")
        result.answer = chosen or count.winner
        return result
