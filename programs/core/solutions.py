"""Asking a role for whole working that ends on an answer."""

from typing import Any

import dspy

from metareason.metrics import Task, Vote, vote
from metareason.metrics.answers.extract import stated_answer
from metareason.metrics.voting import confidence
from metareason.programs.core.program import why_unanswered
from metareason.programs.core.role import Role
from metareason.programs.core.steps import Rejection, Step, announce, note, record, step_of
from metareason.runtime.errors import BranchError

MOST_REPAIRS = 3


def attempt(role: Role, task: Task, *, repairs: int = 0, opening: str = "", **inputs: Any) -> Step:
    """A finished node, or a failure."""
    try:
        return announce(solution(role, task, repairs, **inputs, **({"working_so_far": opening} if opening else {})))
    except BranchError as error:
        return record("failure", str(error))


def solution(role: Role, task: Task, repairs: int, **inputs: Any) -> Step:
    """A solution that the task's checks have had up to `repairs` chances to correct.

    Code carries a correction through only where it can show what depends on it. Otherwise the model is told of the
    fault and goes on from there. If its answer then changes, the first stays a candidate, as a child of the new one.
    """
    reply = role(**inputs)
    first = step = step_of("solution", reply.working, reply, answer=answer_of(reply, task))
    rejected: list[Rejection] = []
    while repairs and (check := task.check_working(inputs["problem"], step.text)).holds is False:
        note(reply).faults.append(check.reason)
        rejected.append(Rejection(text=_line_at(step.text, check.repaired), reason=check.reason, by="code"))
        if check.carried:
            step.text, step.answer, rejected[-1].repaired = check.carried, task.extract(check.carried), True
        if check.carried or len(rejected) > repairs:
            break
        try:
            told = f"An earlier try had a fault. {check.reason}"
            reply = role(**inputs | ({"working_so_far": check.repaired} if check.repaired else {}), reminder=told)
        except BranchError:
            break
        if not (answer := answer_of(reply, task)):
            break
        step, rejected[-1].repaired = step_of("solution", reply.working, reply, answer=answer), True
    step.rejected = rejected
    if step is not first and first.answer and not task.same(first.answer, step.answer or ""):
        first.reason, step.children = rejected[0].reason, [first]
    return step


def answer_of(reply: dspy.Prediction, task: Task) -> str | None:
    """The short answer of a reply that has `working` and perhaps, from another adapter, an `answer` apart."""
    stated = reply.get("answer")
    apart = stated and stated != stated_answer(reply.working)
    return task.extract(f"The answer is: {stated}" if apart else reply.working)


def finished_nodes(*steps: Step) -> list[Step]:
    """The solutions at and below these steps."""
    return [node for step in steps for node in step.walk() if node.kind == "solution"]


def elect(steps: list[Step], task: Task) -> dspy.Prediction:
    """The result of a vote among the finished nodes of these steps."""
    finished = finished_nodes(*steps)
    count = vote([node.answer for node in finished], task)
    for step in steps:
        step.credit()
    shown = finished[count.members[0]] if count.members else next(iter(finished), None)
    return dspy.Prediction(
        answer=count.winner,
        solution=shown.text if shown else "",
        votes=count.tally,
        confidence=sureness(count, task),
        steps=steps,
        stopped="finished" if count.winner else why_unanswered(steps),
    )


def sureness(count: Vote, task: Task) -> float:
    """The confidence of a vote, which is certainty where the task can judge the winner."""
    if task.proves(count.winner) or task.violation(count.winner):
        return float(task.proves(count.winner))
    return confidence(count.tally)


def _line_at(working: str, repaired: str | None) -> str:
    lines = working.split("\n")
    return lines[min(repaired.count("\n"), len(lines) - 1)] if repaired else ""
