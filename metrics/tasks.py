"""Tasks: what counts as an answer, what can be checked without the gold answer, and which tools there are."""

import re
import string
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from metareason.metrics import equality, game24, steps
from metareason.metrics.equality import Grade, is_blank
from metareason.metrics.extract import extract_answer, stated_answer, strip_thinking
from metareason.metrics.steps import StepCheck
from metareason.runtime.errors import InputError


class Task(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    kind: str = "math"

    @property
    def answer_hint(self) -> str:
        return ""

    @property
    def step_hint(self) -> str:
        return ""

    def extract(self, text: str) -> str | None:
        return extract_answer(text)

    def violation(self, answer: str | None) -> str | None:
        return None

    def proves(self, answer: str | None) -> bool:
        return False

    def grade(self, gold: str, answer: str | None) -> Grade:
        return equality.grade(gold, answer)

    def scores(self, gold: str, answer: str | None) -> dict[str, float]:
        return {}

    def check_step(self, step: str, previous: Sequence[str] = ()) -> StepCheck:
        return steps.check_step(step)

    def tools(self) -> dict[str, Callable[..., Any]]:
        return {}


class MathTask(Task):
    kind: Literal["math"] = "math"
    hints: tuple[str, ...] = ()
    opening: str = ""


class ChoiceTask(Task):
    kind: Literal["choice"] = "choice"
    labels: tuple[str, ...]
    choices: tuple[str, ...]

    @property
    def answer_hint(self) -> str:
        return f"The answer is the label of one choice: {', '.join(self.labels)}."

    def _label(self, answer: str | None) -> str | None:
        said = (answer or "").strip(" ().").casefold()
        pairs = zip(self.labels, self.choices, strict=True)
        return next((a for a, b in pairs if said in (a.casefold(), b.strip(" ().").casefold())), None)

    def extract(self, text: str) -> str | None:
        return self._label(stated_answer(text) or text)

    def violation(self, answer: str | None) -> str | None:
        return None if self._label(answer) else "It names none of the choices."

    def grade(self, gold: str, answer: str | None) -> Grade:
        if is_blank(answer):
            return Grade.NO_ANSWER
        return Grade.RIGHT if self._label(answer) and self._label(answer) == self._label(gold) else Grade.WRONG


def _words(text: str | None) -> list[str]:
    bare = (text or "").lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", bare).split()


class TextTask(Task):
    kind: Literal["text"] = "text"
    passages: tuple[str, ...] = ()

    @property
    def answer_hint(self) -> str:
        return "The answer is a name, a few words, or yes or no, and never a sentence."

    def extract(self, text: str) -> str | None:
        return stated_answer(text) or strip_thinking(text).rpartition("\n")[2] or None

    def grade(self, gold: str, answer: str | None) -> Grade:
        if is_blank(answer):
            return Grade.NO_ANSWER
        return Grade.RIGHT if _words(gold) == _words(answer) else Grade.WRONG

    def scores(self, gold: str, answer: str | None) -> dict[str, float]:
        a, b = _words(gold), _words(answer)
        n = (Counter(a) & Counter(b)).total()
        f1, precision, recall = (2 * n / len(a + b), n / len(b), n / len(a)) if n else (0.0, 0.0, 0.0)
        return {"exact_match": float(a == b), "f1": f1, "precision": precision, "recall": recall}

    def tools(self) -> dict[str, Callable[..., Any]]:
        def search(query: str, k: int = 3) -> str:
            """Return the k passages that best match the query."""
            from rapidfuzz import fuzz, process, utils

            found = process.extract(
                query, self.passages, scorer=fuzz.token_set_ratio, processor=utils.default_process, limit=k
            )
            return "\n\n".join(match[0] for match in found)

        return {"search": search} if self.passages else {}


class Game24Task(Task):
    kind: Literal["game24"] = "game24"
    numbers: tuple[int, ...]

    @property
    def answer_hint(self) -> str:
        return "The answer is one expression that uses each given number exactly once, with + - * / and brackets."

    @property
    def step_hint(self) -> str:
        return "A step combines two of the numbers left and lists what is then left: 4 + 8 = 12 (left: 4 6 12)."

    def extract(self, text: str) -> str | None:
        return stated_answer(text) or strip_thinking(text).rpartition("\n")[2] or None

    def violation(self, answer: str | None) -> str | None:
        return game24.expression_fault(self.numbers, answer or "")

    def proves(self, answer: str | None) -> bool:
        return self.violation(answer) is None

    def grade(self, gold: str, answer: str | None) -> Grade:
        if is_blank(answer):
            return Grade.NO_ANSWER
        return Grade.RIGHT if self.proves(answer) else Grade.WRONG

    def check_step(self, step: str, previous: Sequence[str] = ()) -> StepCheck:
        return game24.check_move(self.numbers, step, previous)


def task_from_dict(data: Mapping[str, Any]) -> Task:
    kinds: dict[str, type[Task]] = {"math": MathTask, "choice": ChoiceTask, "text": TextTask, "game24": Game24Task}
    if data.get("kind") not in kinds:
        raise InputError(f"A task's kind must be one of {', '.join(kinds)}, not {data.get('kind')!r}.")
    return kinds[data["kind"]].model_validate(data)
