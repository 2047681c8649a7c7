"""A user's own rows, from a file or the hub, as examples."""

import logging
import math
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import dspy

from metareason.data._cells import cell_text, columns_of, find_column, listing
from metareason.data._examples import example, split_answer
from metareason.data._numbers import with_decimal_points
from metareason.data._rows import Row, is_empty, key
from metareason.data._tables import read_table
from metareason.metrics import MathTask
from metareason.metrics.answers.tolerance import read_tolerance
from metareason.runtime.errors import InputError

logger = logging.getLogger(__name__)

PROBLEM_NAMES = ("problem", "question")
ANSWER_NAMES = ("answer", "solution")
ID_NAMES = ("id", "unique_id")
_SUBJECT_NAMES = ("subject", "category", "topic", "type")
_LEVEL_NAMES = ("level", "difficulty")
_LONG_ANSWER = 200
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_PLACEHOLDER = re.compile(r"n/a|nan|null|tbd|[-–—?]+", re.IGNORECASE)
_LEDGER_NEGATIVE = re.compile(r"\(\d+(\.\d+)?\)|\d[\d.,]*-")
_ESCAPED_LATEX = re.compile("\\x08[a-z]|\\frac|\\times|\\text{|\\theta|\\right")  # As JSON reads \b, \f, \t and \r.


@dataclass(frozen=True)
class Columns:
    """The columns that the user named."""

    problem: str | None = None
    answer: str | None = None
    context: tuple[str, ...] = ()


@dataclass(frozen=True)
class Question:
    """The keys of the columns that the model sees."""

    problem: str
    context: tuple[str, ...]

    @classmethod
    def find(cls, source: object, rows: list[Row], named: Columns) -> "Question":
        if not rows:
            raise InputError(f"{source} has no problems.")
        columns = columns_of(rows)
        problem = find_column(source, columns, named.problem, PROBLEM_NAMES)
        if problem is None:
            raise InputError(
                f"{source} has no column named problem or question, only {listing(columns)}. "
                "Name the column with --problem-column."
            )
        return cls.with_context(source, columns, problem, named.context)

    @classmethod
    def with_context(cls, source: object, columns: list[str], problem: str, names: Iterable[str]) -> "Question":
        context = dict.fromkeys(find_column(source, columns, name) for name in names)
        return cls(problem, tuple(column for column in context if column and column != problem))

    def text(self, row: Row, default: str = "") -> str:
        """A row's problem after its context, or "" if it has no problem."""
        if not (problem := cell_text(row, self.problem) or default):
            return ""
        spelled = {key(name): name.strip() for name, _ in row.own}
        context = {column: cell_text(row, column, any_type=True) for column in self.context}
        lines = "\n".join(f"{spelled[column]}: {text}" for column, text in context.items() if text)
        return f"{lines}\n\n{problem}".lstrip()

    def note_unused(self, source: object, rows: list[Row], used: Collection[str | None], by: str = "the model") -> None:
        """Name the columns that hold something, and are neither shown nor among `used`."""
        filled = dict.fromkeys(column for row in rows for column, cell in row.cells.items() if not is_empty(cell))
        if unused := [column for column in filled if column not in (self.problem, *self.context, *used)]:
            advice = "To show it a column, add --context-column NAME."
            logger.warning("%s: %s does not see %s. %s", source, by, listing(unused), advice)


def from_file(path: Path, named: Columns) -> list[dspy.Example]:
    table = read_table(path, [*filter(None, [named.problem, named.answer]), *PROBLEM_NAMES, *ANSWER_NAMES])
    return from_rows(str(path), table.rows, named, semicolons=table.delimiter == ";")


def from_rows(source: str, rows: list[Row], named: Columns, semicolons: bool = False) -> list[dspy.Example]:
    """Every row as an example, or an `InputError` for the first one that cannot be used."""
    question, columns = Question.find(source, rows, named), columns_of(rows)
    shown = (question.problem, *question.context)
    answer = find_column(source, columns, named.answer, (name for name in ANSWER_NAMES if name != question.problem))
    if answer in shown:
        part = "problem" if answer == question.problem else "context"
        raise InputError(f"{source}: the column {answer!r} cannot be both the {part} and the answer.")
    if answer is None:
        logger.warning(
            "%s has no column named answer or solution, only %s, so it will not be scored. "
            "If one of these holds the answers, name it with --answer-column.",
            source,
            listing(columns),
        )
    question.note_unused(source, rows, (answer, "solution", "tolerance", *ID_NAMES, *_SUBJECT_NAMES, *_LEVEL_NAMES))
    ids = [_label(row, *ID_NAMES) for row in rows]
    if not all(ids) or len(set(ids)) < len(ids):
        ids = [str(number) for number in range(1, len(rows) + 1)]
    examples = [_example(id, row, question, answer) for id, row in zip(ids, rows, strict=True)]
    golds = with_decimal_points([item.answer or "" for item in examples], [row.where for row in rows], semicolons)
    for row, item, gold in zip(rows, examples, golds, strict=True):
        item.answer = gold or None
        # As context, a tolerance is part of the problem, like that of a resistor.
        if gold and "tolerance" not in (*shown, answer):
            item.task = MathTask(tolerance=_tolerance(row, semicolons))
    _warn(rows, examples)
    return examples


def _warn(rows: list[Row], examples: list[dspy.Example]) -> None:
    """Name the first row of each kind that can be used, but is probably not what its author meant."""
    scored = any(item.answer for item in examples)
    doubts: dict[str, Callable[[Row, str | None], bool]] = {
        "there is no answer, so the problem will not be scored": lambda row, answer: scored and not answer,
        "the answer looks like a whole solution. Mark the result with #### or \\boxed{}": (
            lambda row, answer: len(answer or "") > _LONG_ANSWER
        ),
        "the answer looks like a placeholder. Empty the cell, and the problem will not be scored": (
            lambda row, answer: bool(_PLACEHOLDER.fullmatch(answer or ""))
        ),
        "if the answer is a negative number, write it as -7, and not as (7) or 7-": (
            lambda row, answer: bool(_LEDGER_NEGATIVE.fullmatch(answer or ""))
        ),
        "the answer is the sum of those above it. If this is a row of totals, remove it": (
            lambda row, answer: row is rows[-1] and _ends_in_a_sum(examples)
        ),
        "a LaTeX command has lost its backslash. In JSON, write \\\\frac for \\frac": (
            lambda row, answer: any(
                isinstance(cell, str) and _ESCAPED_LATEX.search(cell) for cell in row.cells.values()
            )
        ),
    }
    for doubt, applies in doubts.items():
        if found := [row for row, item in zip(rows, examples, strict=True) if applies(row, item.answer)]:
            logger.warning("%s: %s (%d of %d rows).", found[0].where, doubt, len(found), len(rows))


def _ends_in_a_sum(examples: list[dspy.Example]) -> bool:
    """Totals under a label that is not known as one."""
    *above, last = (item.answer if _NUMBER.fullmatch(item.answer or "") else None for item in examples)
    numbers = [float(answer) for answer in above if answer]
    is_label = len(examples[-1].problem.split()) <= 3
    return bool(is_label and last and len(numbers) > 1 and math.isclose(sum(numbers), float(last)))


def _example(id: str, row: Row, question: Question, answer_column: str | None) -> dspy.Example:
    problem = question.text(row)
    if not problem:
        raise InputError(f"{row.where} has no {question.problem!r}. Fill it in or remove the row.")
    cell = cell_text(row, answer_column) if answer_column else ""
    answer, working = split_answer(cell)
    if cell and not answer:
        raise InputError(f"{row.where}: {answer_column!r} has #### or \\boxed, but no complete answer there.")
    if "solution" not in (question.problem, answer_column):
        working = _label(row, "solution") or working
    return example(
        id,
        problem,
        answer or None,
        solution=working,
        subject=_label(row, *_SUBJECT_NAMES),
        level=_label(row, *_LEVEL_NAMES).removeprefix("Level "),
    )


def _tolerance(row: Row, semicolons: bool) -> str | None:
    if not (text := cell_text(row, "tolerance")):
        return None
    if semicolons or text.startswith("0,"):
        text = text.replace(",", ".")
    try:
        read_tolerance(text)
    except InputError as error:
        raise InputError(f"{row.where}: {error} If the column means something else, rename it.") from None
    return text


def _label(row: Row, *columns: str) -> str:
    """The first of some optional columns that has usable text. These never make a row bad."""
    for column in columns:
        try:
            if text := cell_text(row, column):
                return text
        except InputError as error:
            logger.debug("Left out: %s", error)
    return ""
