"""The training problems that a function could answer, and which of them are alike."""

import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from itertools import islice

import dspy

from metareason.evaluate.grading import Metric, grade_by_metric
from metareason.evaluate.problems import as_given
from metareason.evaluate.records import METRIC
from metareason.metrics import ChoiceTask, MathTask, Task
from metareason.metrics.answers.equality import Grade
from metareason.metrics.answers.notation import exact, latex, tidy
from metareason.metrics.scoring import grade_answer
from metareason.programs.core.briefing import briefed
from metareason.programs.core.nearest import TextIndex
from metareason.programs.core.program import Program, can_prove, pose
from metareason.programs.core.result import Result
from metareason.programs.core.unchecked import typed_of
from metareason.programs.methodologies.retrieval import stems_of, words_of
from metareason.runtime.errors import MetricError

MOST_CASES = 2000

_SENTENCE_END = re.compile(r"(?<=[.?!])\s+|\n+")
_LINKS, _NEIGHBOURS, _MOST_NEAREST = 2, 6, 60
_ALMOST_AS_NEAR = 0.6
_BOILERPLATE_SHARE = 0.9
_FEWEST_FOR_BOILERPLATE = 5
_ROUNDED_ON_THE_WAY = 0.003  # How far an answer may be off, as a share, because its working was rounded.


@dataclass(eq=False)
class Case:
    """A training problem whose answer is a number.

    Attributes:
        text: The problem without the sentences that nearly all problems share.
        gold: Its answer.
    """

    example: dspy.Example
    text: str
    gold: float
    program: Program
    metric: Metric | None
    _verdicts: dict[float, bool] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return self.example.get("task") or MathTask()

    @property
    def problem(self) -> str:
        """The problem as a program's roles see it."""
        return pose(self.example.problem, self.task)

    @property
    def solution(self) -> str:
        """Its worked solution, if it has one."""
        return str(self.example.get("solution") or "")

    def briefing(self) -> AbstractContextManager[None]:
        """A block in which roles are told the instructions of a typed task, as they are in a program."""
        return briefed(task=typed_of(self.task))

    @cached_property
    def stems(self) -> frozenset[str]:
        return stems_of(self.text)

    @property
    def digits(self) -> int:
        """The significant digits of its answer. The more there are, the less likely is a match by chance."""
        return len(spelled(abs(self.gold)).replace(".", "").strip("0"))

    def accepts(self, value: float | None) -> bool:
        """Whether the task or the metric takes this for the right answer."""
        if value is None or not math.isclose(value, self.gold, rel_tol=0.5, abs_tol=0.5):  # Grading is slow.
            return False
        if value not in self._verdicts:
            self._verdicts[value] = self._is_right(spelled(value))
        return self._verdicts[value]

    def is_reproduced_by(self, value: float | None) -> bool:
        """Whether it is right but for rounding. A tolerance may also accept what a similar formula gives."""
        if value is None or not self.accepts(value):
            return False
        return self.is_rounded_from(value) or math.isclose(value, self.gold, rel_tol=_ROUNDED_ON_THE_WAY)

    def is_rounded_from(self, value: float) -> bool:
        """Whether it equals the answer to the answer's last place."""
        return round(value, _places(self.gold)) == self.gold

    def _is_right(self, answer: str) -> bool:
        """A metric may allow more than the task does. It cannot allow less, since its best score need not be 1."""
        if grade_answer(self.task, self.example.problem, str(self.example.answer), answer) is Grade.RIGHT:
            return True
        if self.metric is None or self.task.violation(answer):
            return False
        result = Result(answer=answer)
        if self.program.interface:
            result.add_outputs(self.program.interface.outputs(answer))
        try:
            graded = grade_by_metric(self.metric, as_given(self.example), result)
        except MetricError:
            return False
        return graded["scores"].get(METRIC) == 1


class Cases:
    """The cases of a training set, in its order."""

    def __init__(self, program: Program, examples: Sequence[dspy.Example], metric: Metric | None) -> None:
        numeric = with_numbers(examples[:MOST_CASES])
        texts = _without_boilerplate([example.problem for example, _ in numeric])
        self.all = [Case(each, text, gold, program, metric) for (each, gold), text in zip(numeric, texts, strict=True)]
        self._index = TextIndex([words_of(text) for text in texts])
        self._nearest: dict[str, list[tuple[Case, float]]] = {}

    def nearest(self, text: str) -> list[Case]:
        """All the cases, those that are most like a text first."""
        return [self.all[place] for place, _ in self._index.nearest(words_of(text))]

    def alike(self, case: Case, most: int = _NEIGHBOURS) -> list[Case]:
        """The other cases that are probably of this one's kind: the nearest, and any that are almost as near."""
        others = [(other, similarity) for other, similarity in self._ranked(case.text) if other is not case][:most]
        return [other for other, similarity in others if similarity >= _ALMOST_AS_NEAR * others[0][1]]

    def nearest_of(self, case: Case, others: Collection[Case]) -> Case | None:
        """Which of these other cases is most like a case, if any is near it."""
        return next((other for other, _ in self._ranked(case.text) if other in others and other is not case), None)

    def linked_to(self, known: Collection[Case], others: Collection[Case]) -> set[Case]:
        """Those of the others from which a chain of nearest neighbours leads to a known case."""
        linked = set(known)
        while new := {case for case in others if case not in linked and linked.intersection(self.alike(case, _LINKS))}:
            linked |= new
        return linked - set(known)

    def _ranked(self, text: str) -> list[tuple[Case, float]]:
        if text not in self._nearest:
            ranking = islice(self._index.nearest(words_of(text)), _MOST_NEAREST)
            self._nearest[text] = [(self.all[place], similarity) for place, similarity in ranking]
        return self._nearest[text]

    @cached_property
    def places(self) -> int:
        """The decimal places to which the answers are written, but for a few."""
        counts = sorted(_places(case.gold) for case in self.all)
        return counts[math.ceil(0.95 * len(counts)) - 1]


def with_numbers(examples: Sequence[dspy.Example]) -> list[tuple[dspy.Example, float]]:
    """The prepared examples whose answer is a calculated number, each with that number."""
    found = []
    for example in examples:
        task = example.get("task") or MathTask()
        is_label = isinstance(task, ChoiceTask) or '"enum"' in getattr(task, "json_schema", "")
        gold = number_in(str(example.get("answer")))
        if gold is not None and example.get("problem") and not is_label and not can_prove(task):
            found.append((example, gold))
    return found


def number_in(answer: str) -> float | None:
    """The number that an answer is, apart from a currency, a per cent sign or a unit. None if it is something else."""
    bare = re.fullmatch(r"[$€£]?(-?[\d.]+(?:e[-+]?\d+)?)(?: ?\\?%| [^\d]{1,20})?", re.sub(r",(?=\d{3})", "", answer))
    try:
        value = bare[1] if bare else exact(latex(tidy(answer[:100])))
        return float(value) if value is not None and math.isfinite(float(value)) else None
    except (ValueError, OverflowError):
        return None


def spelled(value: float) -> str:
    """A number as a call's result is written."""
    return format(Decimal(f"{value + 0.0:.15g}"), "f")


def _places(value: float) -> int:
    return len(spelled(value).partition(".")[2])


def _without_boilerplate(problems: Sequence[str]) -> list[str]:
    """A sentence that every problem has says nothing of its kind, and would make all problems look alike."""
    split = [[" ".join(each.split()) for each in _SENTENCE_END.split(problem) if each.strip()] for problem in problems]
    counts = Counter(sentence for sentences in split for sentence in set(sentences))
    common = max(_BOILERPLATE_SHARE * len(problems), _FEWEST_FOR_BOILERPLATE)
    return [" ".join([each for each in sentences if counts[each] < common] or sentences) for sentences in split]
