"""Graph of Thoughts (Besta et al. 2024), with whole solutions as its thoughts."""

from dataclasses import dataclass
from typing import Unpack

from metareason.metrics import Task
from metareason.programs.core.program import MATH, Program
from metareason.programs.core.result import Result
from metareason.programs.core.role import Role
from metareason.programs.core.settings import Common, Count, configured
from metareason.programs.core.solutions import answer_of, conclude
from metareason.programs.core.steps import Step, failure, new_step
from metareason.runtime.branches import fan_out
from metareason.runtime.errors import BranchError
from metareason.signatures import Aggregate, Improve, Score, Solve

_SCORES = ["1", "2", "3", "4", "5"]
_UNSCORED = 2.5


@dataclass(frozen=True)
class _Thought:
    step: Step
    score: float = _UNSCORED
    criticism: str = ""


class GraphOfThoughts(Program):
    """Generate solutions and score each. Then aggregate the best into one, and refine the best of all.

    Every new solution is scored, and the result is the best one's answer. Only the model judges a solution.

    Args:
        samples: The solutions that are generated at the start.
        keep: How many of the best are aggregated.
        rounds: How often aggregating and refining are done.
    """

    @configured
    def __init__(self, samples: Count = 5, keep: Count = 3, rounds: Count = 1, **common: Unpack[Common]) -> None:
        super().__init__(**common)
        self.samples, self.keep, self.rounds = samples, keep, rounds
        self.generator = Role("generator", Solve, retry_cut_off=False)
        self.scorer = Role("scorer", Score, tries=2)
        self.aggregator = Role("aggregator", Aggregate)
        self.refiner = Role("refiner", Improve)

    def forward(self, problem: str, task: Task = MATH) -> Result:
        graph = fan_out(lambda _: self._think("generate", self.generator, problem, task), range(self.samples))
        for _ in range(self.rounds if _ranked(graph) else 0):
            if len(kept := _ranked(graph)[: self.keep]) > 1:
                attempts = "".join(f"\n\n[{number}]\n{each.step.text}" for number, each in enumerate(kept, 1))
                graph.append(self._think("aggregate", self.aggregator, problem, task, attempts=attempts))
            best = _ranked(graph)[0]
            graph.append(
                self._think("refine", self.refiner, problem, task, solution=best.step.text, criticism=best.criticism)
            )
        chosen = [new_step("solution", each.step.text, answer=each.step.answer) for each in _ranked(graph)[:1]]
        return conclude([each.step for each in graph] + chosen, task)

    def _think(self, operation: str, role: Role, problem: str, task: Task, **inputs: str) -> _Thought:
        """A new vertex, with its score."""
        try:
            call = role(problem=problem, **inputs)
        except BranchError as error:
            return _Thought(failure(error, name=operation))
        details = {"name": operation, "answer": answer_of(call, task)}
        if not details["answer"]:
            return _Thought(new_step("thought", call.working, call, reason="no answer", **details))
        try:
            opinion = self.scorer(problem=problem, solution=call.working, options=_SCORES)
        except BranchError as error:
            return _Thought(new_step("thought", call.working, call, reason=f"unscored: {error}", **details))
        score, said = int(opinion.score), f"score {opinion.score}: {opinion.reason}".rstrip(": ")
        # A low score must not earn credit, as an example to learn from, when the solution proves right.
        calls = [call, opinion] if score > _UNSCORED else [call]
        return _Thought(new_step("thought", call.working, *calls, reason=said, **details), score, opinion.reason)


def _ranked(graph: list[_Thought]) -> list[_Thought]:
    """The thoughts that have an answer, best first. Of equals the later wins, since it may build on the earlier."""
    return sorted((each for each in reversed(graph) if each.step.answer), key=lambda each: -each.score)
