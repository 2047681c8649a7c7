"""Tasks: what counts as an answer, what can be checked without the gold answer, and which tools there are."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, field_validator, model_validator

from metareason.metrics.answers import equality
from metareason.metrics.answers.choices import extract_choice, named_choice
from metareason.metrics.answers.equality import Grade, as_text
from metareason.metrics.answers.extract import extract_answer
from metareason.metrics.answers.parts import extract_parts, split_parts
from metareason.metrics.answers.refusals import is_refusal
from metareason.metrics.answers.texts import extract_text, normal_words, overlap_scores
from metareason.metrics.answers.tolerance import read_tolerance
from metareason.metrics.checks import doubts
from metareason.metrics.checks.carrying import carry_corrections
from metareason.metrics.checks.quotations import given
from metareason.metrics.passages import best_matches
from metareason.metrics.steps import CHECKERS
from metareason.metrics.steps.checker import Checker, StepCheck, run_checkers


class Task(BaseModel):
    """A kind of problem. The methods here treat the answer as a mathematical value; a subclass overrides what differs.

    A task never holds the gold answer. It is frozen, and its fields must be hashable, because votes are remembered.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")
    kind: str = "math"
    # Whether a check's `state` says all that the next step needs, so that a listing is not shown the problem again.
    state_is_whole: ClassVar[bool] = False

    @property
    def answer_hint(self) -> str:
        """A sentence that tells the model what an answer looks like, if it needs telling."""
        return ""

    @property
    def step_hint(self) -> str:
        """A sentence that tells the model what a step looks like, if it needs telling."""
        return ""

    def pose(self, problem: str) -> str:
        """The problem as roles see it, ending on the form that its answer must take."""
        return problem if problem.endswith(self.answer_hint) else f"{problem}\n{self.answer_hint}"

    def without_hint(self, reply: str) -> str:
        """A reply may repeat the hint, which says what "the answer is", and so would be read as one."""
        return reply.replace(self.answer_hint, "")

    def listing_hint(self, state: str) -> str:
        """How to list several next steps from a state, a line each, where the task's checkers keep track of it."""
        return ""

    def extract(self, text: str) -> str | None:
        """The short answer that a reply ends on, or None."""
        return extract_answer(self.without_hint(text or ""))

    def is_blank(self, answer: str | None) -> bool:
        """Whether this is no answer at all."""
        return equality.is_blank(answer)

    def violation(self, answer: str | None) -> str | None:
        """Why the answer cannot be right, if that shows without the gold answer."""
        return None

    def proves(self, answer: str | None) -> bool:
        """Whether the answer is certainly right, if that shows without the gold answer."""
        return False

    def doubt(self, problem: str, working: str, answer: str) -> str | None:
        """Why an attempt looks like a misreading. Unlike a violation, this proves nothing."""
        return None

    def grade(self, gold: str, answer: str | None) -> Grade:
        """The verdict on a short answer."""
        return equality.grade(gold, answer)

    def same(self, a: str, b: str) -> bool:
        """Whether two answers count as one in a vote: each would be right if the other were the gold answer."""
        return self.grade(a, b) is Grade.RIGHT and self.grade(b, a) is Grade.RIGHT

    def scores(self, gold: str, answer: str | None) -> dict[str, float]:
        """Further scores from 0 to 1, by name."""
        return {}

    def checkers(self) -> Sequence[Checker]:
        """The checks that a step must pass. Every check that a program makes comes from here."""
        return CHECKERS

    def check_step(self, step: str, previous: Sequence[str] = ()) -> StepCheck:
        """What code can say about a step that follows the `previous` ones."""
        return run_checkers(self.checkers(), step, previous)

    def check_working(self, problem: str, working: str) -> StepCheck:
        """What code can say about free working, such as a whole solution. What it quotes of the problem is no fault."""
        with given(problem):
            check = self.check_step(working)
            carried = carry_corrections(working, problem) if check.repaired else None
            return replace(check, carried=carried) if carried and self.check_step(carried).holds else check

    def tools(self) -> dict[str, Callable[..., Any]]:
        """The functions that a model's programs may call, by name."""
        return {}


class MathTask(Task):
    """The answer is a number, a formula, a list of them or a few words.

    Attributes:
        hints: Concepts and hints for the problem. Only the baseline that is given hints reads them.
        opening: The first steps of the reference solution. Only the baseline that completes one reads it.
        tolerance: How near a number must be: `0.01` (absolute), `"1%"` (of the gold answer), `"2 dp"` (equal when
            rounded to decimal places) or `"3 sf"` (to significant figures). Numbers are exact without one.
        parts: The names of the parts of an answer that has several. All must be right, and each gets a score.
    """

    kind: Literal["math"] = "math"
    hints: tuple[str, ...] = ()
    opening: str = ""
    tolerance: str | float | None = None
    parts: tuple[str, ...] = ()

    @field_validator("tolerance", mode="before")
    @classmethod
    def _check_tolerance(cls, tolerance: object) -> str | None:
        if text := as_text(tolerance):  # An empty cell of a table sets none.
            read_tolerance(text)
        return text or None

    @field_validator("parts")
    @classmethod
    def _check_parts(cls, parts: tuple[str, ...]) -> tuple[str, ...]:
        if not all(name and name == name.strip() for name in parts) or len(set(parts)) < len(parts):
            raise ValueError("each part needs a name of its own, with no space round it")
        return parts

    @property
    def answer_hint(self) -> str:
        return f"Give each of these by name, all in one box: {', '.join(self.parts)}." if self.parts else ""

    def extract(self, text: str) -> str | None:
        return extract_parts(self.without_hint(text or ""), self.parts) if self.parts else extract_answer(text)

    def violation(self, answer: str | None) -> str | None:
        found = split_parts(as_text(answer), self.parts) if self.parts else {}
        missing = [name for name in self.parts if name not in found]
        return f"It does not give {', '.join(missing)}." if missing else None

    def grade(self, gold: str, answer: str | None) -> Grade:
        if not self.parts or self.is_blank(answer):
            return self._grade_value(gold, answer)
        grades = set(self._grade_parts(gold, answer).values())
        if grades & {Grade.WRONG, Grade.NO_ANSWER}:
            return Grade.WRONG
        return Grade.UNGRADABLE if Grade.UNGRADABLE in grades else Grade.RIGHT

    def scores(self, gold: str, answer: str | None) -> dict[str, float]:
        grades = self._grade_parts(gold, answer) if self.parts else {}
        return {name: float(grade is Grade.RIGHT) for name, grade in grades.items()}

    def _grade_value(self, gold: str | None, answer: str | None) -> Grade:
        return equality.grade(gold, answer, read_tolerance(str(self.tolerance)) if self.tolerance else None)

    def _grade_parts(self, gold: str, answer: str | None) -> dict[str, Grade]:
        expected, found = (split_parts(as_text(text), self.parts) for text in (gold, answer))
        return {name: self._grade_value(expected.get(name), found.get(name)) for name in self.parts}

    def doubt(self, problem: str, working: str, answer: str) -> str | None:
        return doubts.negative_amount(problem, working, answer)


_named_choice = lru_cache(maxsize=4096)(named_choice)


class ChoiceTask(Task):
    """The answer is one of the `choices`, named by its label, such as "B" or "2", or by its text."""

    kind: Literal["choice"] = "choice"
    labels: tuple[str, ...]
    choices: tuple[str, ...]

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if (
            not self.labels
            or not all(self.labels)
            or not len(set(self.labels)) == len(self.labels) == len(self.choices)
        ):
            raise ValueError("each choice needs one label of its own")
        return self

    @property
    def answer_hint(self) -> str:
        return f"The answer is the label of one choice: {', '.join(self.labels)}."

    def _label(self, answer: str | None) -> str | None:
        return _named_choice(as_text(answer), self.labels, self.choices)

    def extract(self, text: str) -> str | None:
        return extract_choice(self.without_hint(text or ""), self.labels, self.choices)

    def is_blank(self, answer: str | None) -> bool:
        return super().is_blank(answer) and not self._label(answer)  # A choice may be a sign, such as "<".

    def violation(self, answer: str | None) -> str | None:
        return None if self._label(answer) else "It does not name exactly one of the choices."

    def grade(self, gold: str, answer: str | None) -> Grade:
        if self.is_blank(answer):
            return Grade.NO_ANSWER
        if not self._label(gold):
            return Grade.UNGRADABLE
        return Grade.RIGHT if self._label(answer) == self._label(gold) else Grade.WRONG


class TextTask(Task):
    """The answer is a few words, scored as HotpotQA scores them. Programs can `search` the `passages`."""

    kind: Literal["text"] = "text"
    passages: tuple[str, ...] = ()

    @property
    def answer_hint(self) -> str:
        return "The final answer is a few words at most, and never a sentence."

    def extract(self, text: str) -> str | None:
        return extract_text(self.without_hint(text or ""))

    def is_blank(self, answer: str | None) -> bool:
        return not as_text(answer).strip(".… ") or is_refusal(as_text(answer))  # "!!!" is a band.

    def grade(self, gold: str, answer: str | None) -> Grade:
        matches = normal_words(gold) == normal_words(answer)
        if self.is_blank(answer) and not (matches and normal_words(gold)):  # "Unknown" is a film.
            return Grade.NO_ANSWER
        if not as_text(gold).strip(".… "):
            return Grade.UNGRADABLE
        return Grade.RIGHT if matches else Grade.WRONG

    def scores(self, gold: str, answer: str | None) -> dict[str, float]:
        return {"exact_match": float(self.grade(gold, answer) is Grade.RIGHT), **overlap_scores(gold, answer)}

    def tools(self) -> dict[str, Callable[..., Any]]:
        def search(query: str, k: int = 3) -> str:
            """Return one string that holds the k passages that best match the query."""
            return "\n\n".join(best_matches(str(query), self.passages)[: max(k, 0)])

        return {"search": search} if self.passages else {}
