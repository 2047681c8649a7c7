"""Asking a role for whole working that ends on an answer."""

from typing import Any

from metareason.metrics import Task, TextTask
from metareason.metrics.answers.extract import stated_answer
from metareason.metrics.steps import StepCheck
from metareason.programs.core.call import Call
from metareason.programs.core.result import Result, without_vote
from metareason.programs.core.role import Role
from metareason.programs.core.steps import Rejection, Step, announce, failure, finished_nodes
from metareason.programs.core.unchecked import typed_of
from metareason.runtime.errors import BranchError

_MOST_RETRIES = 3
_MOST_WORDS = 6  # An unmarked last line that is longer is a sentence, and not the answer itself.


def try_solution(role: Role, task: Task, *, checked: bool = False, opening: str = "", **inputs: Any) -> Step:
    """A finished node, or a failure. `opening` is working for the role to continue."""
    if opening:
        inputs["working_so_far"] = opening
    try:
        return announce(checked_solution(role, task, **inputs) if checked else _node(role(**inputs), task))
    except BranchError as error:
        return failure(error)


def checked_solution(role: Role, task: Task, **inputs: Any) -> Step:
    """A solution that the task's checks have had their chance to correct.

    Code carries a correction through only where it can show what depends on it. Otherwise the model is told of the
    fault and goes on from there. If its answer then changes, the first solution is kept as a withdrawn child.
    """
    problem = inputs["problem"]
    first = node = _node(role(**inputs), task)
    check = task.check_working(problem, node.text)
    rejected: list[Rejection] = []
    while check.holds is False:
        rejection = Rejection(text=_refuted_line(node.text, check), reason=check.reason, by="code", calls=node.calls)
        if check.carried:
            rejected.append(rejection.copy_with(changed_by="code", repaired=True))
            node = node.copy_with(text=check.carried, answer=task.extract(check.carried))
            break
        retried = _retry(role, task, check, inputs) if len(rejected) < _MOST_RETRIES else None
        if retried is None:
            rejected.append(rejection)
            break
        node = retried
        check = task.check_working(problem, node.text)
        rejected.append(rejection.copy_with(changed_by="model", repaired=check.holds is not False))
    was_retried = any(each.changed_by == "model" for each in rejected)
    if was_retried and first.answer and not task.same(first.answer, node.answer or ""):
        node = node.copy_with(children=[first.copy_with(reason=rejected[0].reason)])
    return _with_short_answer(node, role, task, inputs).copy_with(rejected=rejected)


def answer_of(call: Call, task: Task) -> str | None:
    """The short answer of a call that has `working` and perhaps, from another adapter, an `answer` apart."""
    stated = call.get("answer")
    is_apart = stated and stated != stated_answer(call.working)
    if is_apart and typed_of(task):
        return task.extract(f"Answer: {stated}") or task.extract(call.working)
    return task.extract(f"The answer is: {stated}" if is_apart else call.working)


def conclude(steps: list[Step], task: Task) -> Result:
    """The result of a baseline that takes no vote: the answer of its first finished node that has one."""
    node = next((node for node in finished_nodes(steps) if node.answer), Step(kind="solution", text=""))
    return without_vote(node.answer, node.text, steps, task)


def _node(call: Call, task: Task) -> Step:
    return Step(kind="solution", text=call.working, answer=answer_of(call, task)).with_calls(call)


def _with_short_answer(node: Step, role: Role, task: Task, inputs: dict[str, Any]) -> Step:
    """Where working ends on a sentence, code cannot tell which words are the answer, so the model goes on to say."""
    working = task.without_hint(node.text)
    ends_on_sentence = not stated_answer(working) and len((node.answer or "").split()) > _MOST_WORDS
    if not (isinstance(task, TextTask) and ends_on_sentence):
        return node
    try:
        call = role(**inputs | {"working_so_far": f"{working}\n\nIn a few words, the final answer is"})
    except BranchError:
        return node
    return node.copy_with(text=call.working, answer=answer_of(call, task) or node.answer).with_calls(call)


def _retry(role: Role, task: Task, check: StepCheck, inputs: dict[str, Any]) -> Step | None:
    """The model's next try, from the corrected step if there is one. None if that reaches no answer."""
    if check.repaired:
        inputs = inputs | {"working_so_far": check.repaired}
    try:
        node = _node(role(**inputs, reminder=f"An earlier try had a fault. {check.reason}"), task)
    except BranchError:
        return None
    return node if node.answer else None


def _refuted_line(working: str, check: StepCheck) -> str:
    """The line on which the correction ends, as the model wrote it."""
    if not check.repaired:
        return ""
    lines = working.split("\n")
    return lines[min(check.repaired.count("\n"), len(lines) - 1)]
