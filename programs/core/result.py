"""What every module returns."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import dspy
from pydantic_core import to_jsonable_python

from metareason.metrics import Task
from metareason.programs.core.steps import Step, finished_nodes
from metareason.programs.core.unchecked import typed_of
from metareason.runtime.errors import StopReason
from metareason.runtime.usage import Usage


class Result(dspy.Prediction):
    """A prediction with these fields. With a signature of your own, it also has that signature's typed outputs.

    A vote also gives `attempts`, and a program with a signature gives the working before its outputs as `reasoning`.
    An output that is named like one of these fields takes its place, and `Result.of(result)` then has ours.

    Attributes:
        answer: Short text, or None if there is none or the program abstained.
        solution: Working that ends on the answer.
        votes: How many attempts gave each answer, the winner first.
        confidence: The chance that `best_guess` is right. It is None if no vote was taken and code cannot judge it.
        calibrated: Whether the confidence was fitted to this model on your data.
        best_guess: The answer, kept even when the program abstained.
        decision: Why the answer won, where the counts do not show it.
        stop_reason: Why the program ended.
        stopped: The same in a sentence, followed by any `decision`.
        steps: The tree or sequence of steps.
        usage: What the method needed, cached or not.
        paid: What was really sent.
    """

    answer: str | None
    solution: str
    votes: dict[str, int]
    confidence: float | None
    calibrated: bool
    best_guess: str | None
    decision: str
    stop_reason: StopReason
    stopped: str
    steps: list[Step]
    usage: Usage
    paid: Usage

    def __init__(self, base: dspy.Example | Mapping[str, Any] | None = None, **fields: Any) -> None:
        defaults: dict[str, Any] = {
            "answer": None,
            "solution": "",
            "votes": {},
            "confidence": None,
            "calibrated": False,
            "best_guess": None,
            "decision": "",
            "stop_reason": StopReason.FINISHED,
            "stopped": "finished",
            "steps": [],
            "usage": Usage(),
            "paid": Usage(),
        }
        super().__init__({**defaults, **(base or {}), **fields})
        self._displaced: dict[str, Any] = dict(base._displaced) if isinstance(base, Result) else {}

    def add_outputs(self, outputs: Mapping[str, Any]) -> None:
        """Add a signature's outputs, and keep aside our own fields of the same names."""
        self._displaced = {name: self[name] for name in outputs if name in self}
        for name, value in outputs.items():
            self[name] = value

    def with_own_fields(self) -> "Result":
        """A copy with our own fields back in place of any outputs that are named like them."""
        return Result({**self, **self._displaced})

    def toDict(self) -> dict[str, Any]:
        """The fields as JSON values."""
        return to_jsonable_python({**self}, fallback=_plain, bytes_mode="base64")

    @classmethod
    def of(cls, returned: Any) -> "Result":
        """Read what any module or function returned. Its fields may have our names and hold other things."""
        if not isinstance(returned, dspy.Example | dict):
            return cls(answer=text_or_none(returned))
        if isinstance(returned, Result):
            returned = returned.with_own_fields()
        given = {**returned}
        votes, steps, confidence = given.get("votes"), given.get("steps"), given.get("confidence")
        # A signature's last output is its answer, unless another has that name.
        result = cls(answer=text_or_none(given.get("answer", next(reversed(given.values()), None))))
        result.solution = str(given.get("solution") or given.get("reasoning") or "")
        result.best_guess = text_or_none(given.get("best_guess"))
        result.calibrated = given.get("calibrated") is True
        result.stopped = str(given.get("stopped") or "")
        if isinstance(returned, Result):
            result.stop_reason, result.decision = returned.stop_reason, str(returned.decision)
            result.usage, result.paid = returned.usage, returned.paid
        elif result.answer is None:
            result.stop_reason = StopReason.NO_ANSWER
        if isinstance(confidence, int | float) and 0 <= confidence <= 1:
            result.confidence = confidence
        if isinstance(votes, dict) and all(isinstance(count, int) for count in votes.values()):
            result.votes = {str(answer): count for answer, count in votes.items()}
        if isinstance(steps, list | tuple):
            result.steps = [step for step in steps if isinstance(step, Step)]
        return result

    def _repr_html_(self) -> str:
        """A notebook shows the answer and the tree of steps."""
        shown = ("answer", "confidence", "votes", "stopped")
        head = "".join(f"<b>{name}:</b> {escape(str(self[name]))}<br>" for name in shown)
        return f"<div>{head}{''.join(map(_tree, Result.of(self).steps))}</div>"


def without_vote(answer: str | None, solution: str, steps: list[Step], task: Task) -> Result:
    """The result of a method that ends on one answer. It has a confidence only where the task can judge that answer."""
    if answer is None or task.is_blank(answer):
        return unanswered(steps, task)
    result = Result(answer=answer, solution=solution, votes={answer: 1}, steps=steps)
    if task.proves(answer) or task.violation(answer):
        result.confidence = float(task.proves(answer))
    return result


def unanswered(steps: Sequence[Step], task: Task) -> Result:
    """The result of steps that reached no answer which can stand, and why."""
    nodes = list(finished_nodes(steps))
    failures = [step for root in steps for step in root.walk() if step.kind == "failure"]
    result = Result(solution=nodes[0].text if nodes else "", steps=list(steps), stop_reason=StopReason.NO_ANSWER)
    if any(node.answer and task.violation(node.answer) for node in nodes):
        result.stopped = "every answer broke the task's rules"
    elif nodes and (typed := typed_of(task)):
        result.stopped = f"no reply could be read: {typed.why_unread(nodes[-1].text)}"
    elif failures:
        result.stopped = failures[-1].text
        result.stop_reason = failures[-1].stop_reason or StopReason.NO_ANSWER
    else:
        result.stopped = "no reply held an answer"
    return result


def text_or_none(value: Any) -> str | None:
    """A value as text, or None if that is blank."""
    return None if value is None or not str(value).strip() else str(value)


def _plain(value: Any) -> Any:
    return value.toDict() if isinstance(value, dspy.Example) else str(value)


def _tree(step: Step) -> str:
    rejected = [f"{tried.summary.capitalize()}: {tried.text} ({tried.reason})" for tried in step.rejected]
    text = "\n".join(filter(None, [*rejected, step.reason, step.text, step.output, step.error]))
    title = ": ".join(filter(None, [step.name or step.kind, step.answer or step.verdict]))
    body = f'<pre style="white-space:pre-wrap">{escape(text)}</pre>{"".join(map(_tree, step.children))}'
    return f'<details open style="margin-left:1em"><summary>{escape(title)}</summary>{body}</details>'
