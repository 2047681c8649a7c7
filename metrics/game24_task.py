"""The Game of 24 as a task."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import ClassVar, Literal

from metareason.metrics.answers.equality import Grade, as_text
from metareason.metrics.answers.expressions import extract_expression
from metareason.metrics.steps import game24
from metareason.metrics.steps.checker import Checker, StepCheck
from metareason.metrics.tasks import Task

ONE_MOVE = "A step is one operation on two of the numbers left, the larger first."
TWO_MOVES = "A step combines two of the numbers left, and then the result with the third, to come nearest to 24."

_expression_fault = lru_cache(maxsize=4096)(game24.expression_fault)


class Game24Task(Task):
    """The answer is any expression that uses each of the `numbers` once and is exactly 24. No gold is needed."""

    kind: Literal["game24"] = "game24"
    numbers: tuple[int, ...]
    state_is_whole: ClassVar[bool] = True

    @property
    def answer_hint(self) -> str:
        return "The answer is one expression that uses each given number exactly once, with + - * / and brackets."

    @property
    def step_hint(self) -> str:
        return "A step combines two of the numbers left and lists what is then left: 4 + 8 = 12 (left: 4 6 12)."

    def listing_hint(self, state: str) -> str:
        # Both moves in a line save a call for every pair that is left.
        return TWO_MOVES if len(re.findall(r"[\d/]+", state)) == 3 else ONE_MOVE

    def extract(self, text: str) -> str | None:
        return extract_expression(self.without_hint(text or ""))

    def violation(self, answer: str | None) -> str | None:
        return _expression_fault(self.numbers, as_text(answer))

    def proves(self, answer: str | None) -> bool:
        return self.violation(answer) is None

    def grade(self, gold: str, answer: str | None) -> Grade:
        if self.is_blank(answer):
            return Grade.NO_ANSWER
        return Grade.RIGHT if self.proves(answer) else Grade.WRONG

    def same(self, a: str, b: str) -> bool:
        return (self.proves(a) and self.proves(b)) or a.replace(" ", "") == b.replace(" ", "")

    def checkers(self) -> Sequence[Checker]:
        return [partial(game24.check_move, self.numbers)]

    def check_working(self, problem: str, working: str) -> StepCheck:
        return StepCheck(None)  # Free working tries moves and drops them. Only its expression counts.
