"""A model's verdict on an answer that code cannot grade."""

import dspy

from metareason.evaluate.records import Outcome
from metareason.programs.core.role import Role
from metareason.runtime.errors import BranchError


class Judge(dspy.Signature):
    """Say whether the given answer has the same value or meaning as the expected one. Do not solve the problem."""

    problem: str = dspy.InputField()
    expected_answer: str = dspy.InputField()
    given_answer: str = dspy.InputField()
    same: bool = dspy.OutputField()


def judge_answer(lm: dspy.BaseLM, problem: str, gold: str, answer: str) -> Outcome:
    """Right or wrong, or still ungradable if the judge gives no usable verdict."""
    try:
        verdict = Role("judge", Judge)(lm=lm, problem=problem, expected_answer=gold, given_answer=answer)
    except BranchError:
        return Outcome.UNGRADABLE
    return Outcome.RIGHT if verdict.same else Outcome.WRONG
