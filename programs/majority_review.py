"""MDToC's reviewing phase (section 3.3 of the paper)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import Unpack

from metareason.metrics import Task
from metareason.metrics.answers.equality import as_text
from metareason.programs.core.attempts import Attempt
from metareason.programs.core.policy import plain_policy, working_for
from metareason.programs.core.program import MATH, Program
from metareason.programs.core.result import Result
from metareason.programs.core.role import Role
from metareason.programs.core.settings import Common, configured
from metareason.programs.core.solutions import answer_of
from metareason.programs.core.steps import Step, failure, new_step
from metareason.programs.core.unchecked import UncheckedTask
from metareason.runtime.errors import BranchError, InputError
from metareason.signatures import Review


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
    positional = ("answers", "problem", "task", "solutions")

    @configured
    def __init__(self, faithful: bool = False, ask_on_tie: bool = True, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.faithful = faithful
        self.reviewer = Role("reviewer", Review, tries=2) if faithful or ask_on_tie else None

    def working_task(self, task: Task) -> Task:
        return UncheckedTask.of(task, with_tools=False) if self.faithful else task

    def forward(
        self,
        answers: Sequence[str | Attempt | None],
        problem: str = "",
        task: Task = MATH,
        solutions: Sequence[str] = (),
    ) -> Result:
        result = plain_policy().decide(_as_attempts(answers, solutions, task), task)
        most = max(result.votes.values(), default=0)
        tied = [answer for answer, votes in result.votes.items() if votes == most]
        if self.reviewer is None or result.answer is None or not (self.faithful or len(tied) > 1):
            return result

        listed = [each.vote for each in result.attempts if each.vote] if self.faithful else tied
        workings = {answer: working_for(answer, result.attempts) for answer in tied if len(tied) > 1}
        step = review(self.reviewer, problem, task, listed, workings)
        result.steps = [step]
        if step.answer:
            result.answer, result.decision = step.answer, "the reviewer chose"
            result.solution = working_for(step.answer, result.attempts)
            if step.answer not in tied:
                result.confidence = min(result.confidence or 0, 1 - (result.confidence or 0))
        return result


def review(reviewer: Role, problem: str, task: Task, answers: list[str], workings: Mapping[str, str]) -> Step:
    """Prompt P6: the step in which the reviewer chooses among these answers, having read the working of some."""
    shown = "\n\n".join(f"[For {answer}]\n{working}" for answer, working in workings.items() if working)
    try:
        call = reviewer(problem=problem, solutions=shown, answers="\n".join(f"- {answer}" for answer in answers))
    except BranchError as error:
        return failure(error)
    said = call.working if call.working in answers else answer_of(call, task) or ""
    chosen = next((answer for answer in answers if said and task.same(answer, said)), None)
    if chosen is None:
        return new_step("failure", f"{said!r} is none of the answers given.", call, name="review")
    return new_step("thought", call.working, call, name="review", answer=chosen)


def _as_attempts(answers: Sequence[str | Attempt | None], solutions: Sequence[str], task: Task) -> list[Attempt]:
    if isinstance(answers, str):
        raise InputError("MajorityReview takes a list of answers, not one string.")
    attempts = []
    for answer, solution in zip(answers, chain(solutions, repeat("")), strict=False):
        if isinstance(answer, Attempt):
            attempts.append(replace(answer, steps=()))  # Their steps belong to the tree that they grew in.
        else:
            text = as_text(answer)
            attempts.append(Attempt("given", text, 0, {"proved": float(task.proves(text))}, solution=solution))
    return attempts
