"""MDToC's reviewing phase (section 3.3 of the paper)."""

from collections.abc import Sequence
from typing import Unpack

import dspy

from metareason.metrics import MathTask, Task, vote
from metareason.metrics.answers.equality import as_text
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
    It can only choose among the answers given.

    Args:
        faithful: Let the reviewer decide from all the answers, as the paper does. Code then judges none of them.
        ask_on_tie: If false, the first of the tied answers wins, and no model is called.

    Example:
        >>> MajorityReview()(answers=["1/2", "0.5", "3", None]).answer
        '1/2'
    """

    is_whole = False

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
        count, texts = vote(answers, rules), list(map(as_text, answers))
        working = dict(reversed(list(zip(texts, solutions, strict=False))))  # The first for each answer.
        answer, steps, tied = count.winner, [], count.tied if len(count.tied) > 1 else ()
        if self.reviewer and answer and (self.faithful or tied):
            listed = [each for each in texts if each.strip()] if self.faithful else list(tied)
            shown = "\n\n".join(f"[For {each}]\n{working[each]}" for each in tied if each in working)
            try:
                reply = self.reviewer(problem=problem, solutions=shown, answers="\n".join(f"- {a}" for a in listed))
                answer = _chosen(reply, listed, task, rules) or answer
            except BranchError as error:
                steps.append(record("failure", str(error)))
        sure = sureness(count, rules)
        is_leader = answer is None or any(rules.same(answer, each) for each in count.tied)
        return dspy.Prediction(
            answer=answer,
            solution=working.get(answer or "", ""),
            votes=count.tally,
            confidence=sure if is_leader else min(sure, 1 - sure),
            steps=steps,
        )


def _chosen(reply: dspy.Prediction, listed: list[str], task: Task, rules: Task) -> str | None:
    said = reply.working if reply.working in listed else answer_of(reply, task) or ""
    chosen = next((each for each in listed if said and rules.same(each, said)), None)
    if chosen is None:
        note(reply).faults.append(f"{said!r} is none of the answers given.")
    return chosen
