"""Auto: spend in proportion to difficulty."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import dspy

from metareason.metrics import Task, vote
from metareason.programs.core.interpreter import Tools
from metareason.programs.core.program import Common, Count, Program, configured, metered, pose, why_unanswered
from metareason.programs.core.role import Role
from metareason.programs.core.solutions import MOST_REPAIRS, attempt
from metareason.programs.core.steps import Step
from metareason.programs.mdtoc import MDToC
from metareason.programs.methodology_loop import MethodologyLoop
from metareason.runtime.branches import fan_out
from metareason.runtime.budget import active_meters
from metareason.signatures import Reread, Solve, SolveFreely

# What an attempt's answer counts for, and the count that no single attempt can reach.
_SOUND, _DOUBTED, _SECONDED = 2, 1, 3
# Where this share of the attempts has brought no agreement, the rest seldom do.
_PATIENCE = 2 / 3
# The cheap ways come first. Beyond the end, the last three repeat.
_WAYS = ("rereader", "stepwise", "free", "program", "sample", "sample", "concept")


class Auto(Program):
    """Try the problem in one way after another, and stop as soon as an answer is confirmed.

    Samples of one prompt repeat its misreadings, so the first attempts use different prompts, each at
    temperature 0. Then come a program, samples, and a concept branch with verified calculations. Code repairs the
    arithmetic of each, and halves the vote of one that shows signs of a misreading. Where there are tools, every
    attempt is a run of the methodology loop.

    It settles for the first sound answer when over two thirds of its attempts have brought no agreement. Under
    `budget_tokens`, it also stops once the attempts that it can still afford could not change the answer.

    Args:
        attempts: The most attempts.
        tools: Functions that programs may call, as for `MethodologyLoop`.

    Example:
        >>> Auto(budget_tokens=700)(problem="How many primes are below 30?").answer
    """

    @configured
    def __init__(
        self,
        attempts: Count = 7,
        *,
        tools: Tools | Sequence[Callable[..., Any]] | None = None,
        **common: Unpack[Common],
    ) -> None:
        super().__init__(**common)
        self.attempts = attempts
        readings = {"rereader": Reread, "stepwise": Solve, "free": SolveFreely}
        self.readers = {name: Role(name, each, group="solver", retry_cut_off=False) for name, each in readings.items()}
        self.loop = MethodologyLoop(k=3, tools=tools, without=["Analysis", "Validation", "Reflection", "Flexibility"])
        self.branch = MDToC(c_min=1, c_max=1, t=1)

    @metered
    def forward(self, problem: str, task: Task | None = None) -> dspy.Prediction:
        problem, task = pose(problem, task)
        steps: list[Step] = []
        finished: list[Step] = []
        ballots: list[str | None] = []
        for number in range(self.attempts):
            [tried] = fan_out(lambda way: self._attempt(way, problem, task), [_way(number)], start=number)
            steps += tried
            for node in (node for step in tried for node in step.walk() if node.kind == "solution"):
                finished.append(node)
                ballots += [node.answer] * _weight(node, problem, task)
            if stopped := self._reason_to_stop(ballots, number + 1, task):
                break

        winner = vote(ballots, task).winner
        for step in steps:
            if step.kind != "methodology":  # The loop credits its own.
                step.credit()
        shown = next((node for node in finished if node.answer == winner), None)
        return dspy.Prediction(
            answer=winner,
            solution=shown.text if shown else "",
            votes=vote([node.answer for node in finished], task).tally,
            steps=steps,
            stopped=stopped if winner else why_unanswered(steps),
        )

    def _attempt(self, way: str, problem: str, task: Task) -> list[Step]:
        """The steps of one attempt. A finished node is among them, unless it failed."""
        if task.tools() or self.loop.tools:
            return _with_finished_node(self.loop(problem=problem, task=task))
        if way == "program":
            return _with_finished_node(self.loop.apply("Coding", problem, task))
        if way == "concept":
            with dspy.context(preferred_temperature=None):  # Or a second one would copy, and confirm, the first.
                return list(self.branch(problem=problem, task=task).steps)
        reader = self.readers["stepwise" if way == "sample" else way]
        inputs: dict[str, Any] = dict.fromkeys(reader.signature.input_fields.keys() - {"working_so_far"}, problem)
        with dspy.context(preferred_temperature=None if way == "sample" else 0.0):
            return [attempt(reader, task, repairs=MOST_REPAIRS, **inputs)]

    def _reason_to_stop(self, ballots: list[str | None], made: int, task: Task) -> str | None:
        count, meter = vote(ballots, task), active_meters()[-1]
        if meter.stopped:
            return meter.stopped
        left, valid = self.attempts - made, count.winner is not None and not task.violation(count.winner)
        seconded = max(count.tally.values(), default=0) >= _SECONDED
        if valid and ((seconded and count.lead >= _SOUND) or task.proves(count.winner)):
            return "the answer was confirmed"
        if not left:
            return "no attempt was left"
        if valid and not seconded and made > _PATIENCE * self.attempts:
            return "the attempts did not agree"
        if valid and count.lead >= _SOUND * left:
            return "the attempts left could not change the answer"
        if limit := self.budget.tokens:
            affordable = (limit - meter.usage.tokens) * made // max(meter.usage.tokens, 1)
            if valid and count.lead >= _SOUND * affordable:
                return f"the budget of {limit:,} tokens left too few to change the answer"
        return None


def _way(number: int) -> str:
    return _WAYS[number] if number < len(_WAYS) else _WAYS[-3:][(number - len(_WAYS)) % 3]


def _weight(node: Step, problem: str, task: Task) -> int:
    """How much an attempt's answer counts. The reason for any doubt is kept on its node."""
    faults = [tried.reason for tried in node.rejected if not tried.repaired]
    node.reason = next(iter(faults), None) or (node.answer and task.doubt(problem, node.text, node.answer)) or ""
    return _DOUBTED if node.reason else _SOUND


def _with_finished_node(result: dspy.Prediction) -> list[Step]:
    """The loop's steps, and a node for the vote."""
    nodes = [Step(kind="solution", text=result.solution, answer=result.answer)] if result.answer else []
    return [*result.steps, *nodes]
