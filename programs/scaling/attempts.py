"""One try at a whole problem, as plain data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import dspy

from metareason.metrics import MathTask, Task
from metareason.metrics.checks.doubts import weak_doubt
from metareason.metrics.voting import spellings
from metareason.programs.core.solutions import finished_nodes
from metareason.programs.core.steps import Step
from metareason.runtime.usage import Usage


@dataclass(frozen=True)
class Attempt:
    """What a policy knows of an attempt.

    Attributes:
        answer: None if it gave none, or one that breaks the task's rules.
        signals: Numbers that may tell how far to trust it. One that is absent counts as 0.
        withdrawn: The answer that the model first gave, if it changed its mind when told of a fault.
    """

    way: str
    answer: str | None
    tokens: int
    signals: dict[str, float] = field(default_factory=dict)
    withdrawn: str | None = None


def observe(way: str, result: dspy.Prediction, usage: Usage, problem: str, task: Task) -> tuple[Attempt, list[Step]]:
    """The record of what a way returned, and its steps. The step that holds its answer is told of any fault."""
    answer = None if result.get("answer") is None else str(result.answer)
    steps = list(result.get("steps") or ())
    signals = {"length": math.log1p(usage.completion_tokens), "cut_off": float(usage.cut_off > 0)}
    if answer is None:
        return Attempt(way, None, usage.tokens, signals), steps
    node = next((node for node in finished_nodes(*steps) if node.answer == answer), None)
    if node is None:
        steps.append(node := Step(kind="solution", text=str(result.get("solution") or ""), answer=answer))
    faults = [tried.reason for tried in node.rejected if not tried.repaired]
    doubt = task.doubt(problem, node.text, answer)
    node.reason = task.violation(answer) or next(iter(faults), None) or doubt or node.reason
    signals |= {
        "proved": float(task.proves(answer)),
        "refuted": float(bool(faults)),
        "repaired": float(len(node.rejected) > len(faults)),
        "doubted": float(bool(doubt)),
        "weakly_doubted": float(isinstance(task, MathTask) and bool(weak_doubt(problem, node.text, answer))),
        "logprob": node.logprob or 0.0,
    }
    first = next((each.answer for each in finished_nodes(*node.children)), None)
    return Attempt(way, answer, usage.tokens, {name: x for name, x in signals.items() if x}, first), steps


def respelled(attempts: Sequence[Attempt], task: Task) -> list[Attempt]:
    """The attempts with one spelling for equal answers, so that a policy needs no task to count them."""
    common = spellings([answer for each in attempts for answer in (each.answer, each.withdrawn)], task)
    named = [(each, common.get(each.answer), common.get(each.withdrawn)) for each in attempts]
    return [
        replace(each, answer=last, withdrawn=first if last and first != last else None) for each, last, first in named
    ]
