"""One try at a whole problem."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from metareason.metrics import Task
from metareason.metrics.voting import spellings
from metareason.programs.core.steps import Step, finished_nodes
from metareason.programs.core.unchecked import typed_of
from metareason.runtime.budget import Meter


@dataclass(frozen=True)
class Attempt:
    """What a policy knows of one try at a problem.

    Attributes:
        way: How it was made, such as `sample` or `program`.
        answer: None if it gave none, or one that breaks the task's rules.
        signals: Numbers that may tell how far to trust it. One that is absent counts as 0.
        withdrawn: The answer that the model first gave, if it changed its mind when told of a fault. It casts no vote.
        greedy_requests: A hash of its requests, if all were sent at temperature 0.
        solution: Its working.
    """

    way: str
    answer: str | None
    tokens: int
    signals: dict[str, float] = field(default_factory=dict)
    withdrawn: str | None = None
    greedy_requests: int | None = field(default=None, repr=False)
    solution: str = field(default="", repr=False)
    steps: Sequence[Step] = field(default=(), repr=False)

    @property
    def vote(self) -> str | None:
        """The answer that it votes for. One that only repeats an earlier attempt's requests has no vote."""
        return None if self.signals.get("repeated") else self.answer


def make_attempt(way: str, work: Callable[[], list[Step]], task: Task) -> Attempt:
    """Do the work, and observe it. The last finished node among its steps holds its answer."""
    with Meter().running() as meter:
        steps = work()
    signals = {"length": math.log1p(meter.usage.completion_tokens), "cut_off": float(meter.usage.cut_off > 0)}
    attempt = Attempt(way, None, meter.usage.tokens, signals, greedy_requests=meter.greedy_requests, steps=steps)
    nodes = list(finished_nodes(steps))
    if nodes and nodes[-1].answer:
        node = nodes[-1]
        signals["proved"] = float(task.proves(node.answer))
        signals["refuted"] = float(bool(node.fault))
        signals["repaired"] = float(bool(node.rejected) and not node.fault)
        signals["logprob"] = (node.calls[0].logprob if node.calls else None) or 0.0
        withdrawn = node.withdrawn.answer if node.withdrawn else None
        attempt = replace(attempt, answer=node.answer, withdrawn=withdrawn, solution=node.text)
    return replace(attempt, signals={name: value for name, value in signals.items() if value})


def normalized(attempts: Sequence[Attempt], task: Task) -> list[Attempt]:
    """The attempts, ready to be counted without their task.

    Equal answers get one spelling, and those that are blank or break the task's rules become None. An attempt that
    sent the same requests as an earlier one, at temperature 0, gets the signal `repeated`.
    """
    given = [each.answer for each in attempts if each.answer]
    if typed := typed_of(task):
        task = typed.voting_on(given)
    common = spellings([answer for answer in given if not (task.is_blank(answer) or task.violation(answer))], task)
    counted, voted = [], set()
    for each in attempts:
        each = replace(each, answer=common.get(each.answer or ""))
        if each.answer and each.greedy_requests in voted:
            each = replace(each, signals=each.signals | {"repeated": 1.0})
        elif each.answer and each.greedy_requests is not None:
            voted.add(each.greedy_requests)
        counted.append(each)
    return counted
