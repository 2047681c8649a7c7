"""Asking a role for whole working that ends on an answer."""

from typing import Any

import dspy

from metareason.metrics import Task, vote
from metareason.metrics.checks.carrying import carry_corrections
from metareason.metrics.steps import check_step
from metareason.programs.core.program import why_unanswered
from metareason.programs.core.role import Role
from metareason.programs.core.steps import Rejection, Step, amended, note, record
from metareason.runtime.errors import BranchError

MOST_REPAIRS = 3


def attempt(role: Role, task: Task, *, repairs: int = 0, opening: str = "", **inputs: Any) -> Step:
    """A finished node, or a failure.

    Up to `repairs` times, the first false equation gets its right value. Code carries that value through the rest
    where it can. Otherwise the rest is dropped and the role goes on from there, or, if it cannot, the last whole
    working stands.
    """
    try:
        reply, rejected = repaired_reply(role, repairs, opening, **inputs)
    except BranchError as error:
        return record("failure", str(error))
    return record("solution", reply.working, reply, answer=answer_of(reply, task), rejected=rejected)


def repaired_reply(
    role: Role, repairs: int, opening: str = "", **inputs: Any
) -> tuple[dspy.Prediction, list[Rejection]]:
    """The role's last reply, and the false equations that were met on the way."""
    reply = role(**inputs, **({"working_so_far": opening} if opening else {}))
    rejected: list[Rejection] = []
    while repairs and (check := check_step(reply.working)).holds is False:
        note(reply).faults.append(check.reason)
        rejected.append(Rejection(text=_line_at(reply.working, check.repaired), reason=check.reason, by="code"))
        if carried := carry_corrections(reply.working, inputs["problem"]):
            rejected[-1].repaired = True
            return amended(reply, working=carried), rejected
        if check.repaired is None or len(rejected) > repairs:
            break
        try:
            reply = role(**inputs, working_so_far=check.repaired)
        except BranchError:
            break
        rejected[-1].repaired = True
    return reply, rejected


def answer_of(reply: dspy.Prediction, task: Task) -> str | None:
    """The short answer of a reply that has `working` and perhaps `answer`."""
    stated = reply.get("answer")
    return task.extract(f"The answer is: {stated}" if stated and stated not in reply.working else reply.working)


def elect(steps: list[Step], task: Task) -> dspy.Prediction:
    """The result of a vote among the finished nodes of these steps."""
    finished = [node for step in steps for node in step.walk() if node.kind == "solution"]
    count = vote([node.answer for node in finished], task)
    for step in steps:
        step.credit()
    shown = finished[count.members[0]] if count.members else next(iter(finished), None)
    return dspy.Prediction(
        answer=count.winner,
        solution=shown.text if shown else "",
        votes=count.tally,
        steps=steps,
        stopped="finished" if count.winner else why_unanswered(steps),
    )


def _line_at(working: str, repaired: str | None) -> str:
    lines = working.split("\n")
    return lines[min(repaired.count("\n"), len(lines) - 1)] if repaired else ""
