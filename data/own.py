"""A user's own rows, from a file or the hub, as examples."""

import logging
import math
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import dspy

from metareason.data.cells import cell_items, cell_text, columns_of, find_column, listing
from metareason.data.chats import problem_text
from metareason.data.choices import choice_columns, choice_task, gold_labels, with_options
from metareason.data.examples import example, split_answer
from metareason.data.numbers import with_decimal_points
from metareason.data.rows import Row, check_length, is_empty, key
from metareason.data.tables import PROMPT_NAMES
from metareason.metrics import ChoiceTask, MathTask
from metareason.metrics.answers.tolerance import read_tolerance
from metareason.runtime.errors import InputError

logger = logging.getLogger(__name__)

PROBLEM_NAMES = ("problem", "question")
ANSWER_NAMES = ("answer", "solution")
ID_NAMES = ("id", "unique_id")
_SUBJECT_NAMES = ("subject", "category", "topic", "type")
_LEVEL_NAMES = ("level", "difficulty")
LABEL_NAMES = (*ID_NAMES, *_SUBJECT_NAMES, *_LEVEL_NAMES)
# What a column's name says: that it surely holds the answers, that it may, or that it may hold their working.
_SURE_ANSWER = re.compile(r"(reward_model\.)?ground[ _]?truth|(final|correct|gold|expected)[ _]?answer|answer[ _]?key")
_LIKELY_ANSWER = re.compile(
    r"answer|truth|target|result|label|output|expected|correct|(?<![a-z])(ans|gold|gt)(?![a-z])"
)
_LIKELY_WORKING = re.compile(r"solution|equation|formula|rationale|explanation|reasoning|working|response|completion")
_LONG_ANSWER = 200
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_PLACEHOLDER = re.compile(r"n/a|nan|null|tbd|[-–—?]+", re.IGNORECASE)
_LEDGER_NEGATIVE = re.compile(r"\(\d+(\.\d+)?\)|\d[\d.,]*-")
_ESCAPED_LATEX = re.compile("\\x08[a-z]|\\frac|\\times|\\text{|\\theta|\\right")  # As JSON reads \b, \f, \t and \r.


@dataclass(frozen=True)
class Columns:
    """The columns that the user named, and how the answers name an option: one of `ANSWER_KINDS`."""

    problem: str | None = None
    answer: str | None = None
    context: tuple[str, ...] = ()
    answer_kind: str | None = None


@dataclass(frozen=True)
class Question:
    """The keys of the columns that the model sees."""

    problem: str
    context: tuple[str, ...]
    choices: tuple[str, ...] = ()

    @classmethod
    def find(cls, source: object, rows: list[Row], named: Columns) -> "Question":
        if not rows:
            raise InputError(f"{source} has no problems.")
        columns = columns_of(rows)
        problem = find_column(source, columns, named.problem, (*PROBLEM_NAMES, *PROMPT_NAMES))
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

    def with_choices(self, rows: list[Row], golds: Sequence[str] = ()) -> "Question":
        """This question with the columns that hold its options, if the rows have any."""
        choices = choice_columns(rows, self.context, golds)
        return replace(self, context=tuple(column for column in self.context if column not in choices), choices=choices)

    def task(self, row: Row) -> ChoiceTask | None:
        """A row's task if it has options, or else None."""
        return choice_task(row, self.choices)

    def text(self, row: Row, default: str = "") -> str:
        """A row's problem, between its context and its options, or "" if it has no problem."""
        if not (problem := problem_text(row, self.problem) or default):
            return ""
        if task := self.task(row):
            problem = with_options(problem, task)
        spelled = {key(name): name.strip() for name, _ in row.own}
        context = {spelled.get(column, column): cell_text(row, column, any_type=True) for column in self.context}
        lines = "\n".join(f"{name}: {text}" for name, text in context.items() if text)
        check_length(row, len(lines) + len(problem))
        return f"{lines}\n\n{problem}".lstrip()

    def note_unused(
        self, source: object, rows: list[Row], used: Collection[str | None], by: str = "the model", advice: str = ""
    ) -> list[str]:
        """Warn of the columns that hold something, and are neither shown nor among `used`.

        Returns those that may give the answer away, which the warning does not offer to show.
        """
        filled = dict.fromkeys(column for row in rows for column, cell in row.cells.items() if not is_empty(cell))
        objects = {column.rpartition(".")[0] for column in filled}  # Their parts are named instead.
        taken = tuple(f"{column}." for column in (self.problem, *self.context, *self.choices, *used) if column)
        unused = [column for column in filled if column not in objects and not f"{column}.".startswith(taken)]
        revealing = [column for column in unused if _LIKELY_ANSWER.search(column) or _LIKELY_WORKING.search(column)]
        if harmless := [column for column in unused if column not in revealing]:
            advice = advice or "To show it a column, add --context-column NAME."
            logger.warning("%s: %s does not see %s. %s", source, by, listing(harmless), advice)
        if revealing:
            logger.warning("%s: %s does not see %s, which may give the answer away.", source, by, listing(revealing))
        return revealing


def from_rows(source: str, rows: list[Row], named: Columns, semicolons: bool = False) -> list[dspy.Example]:
    """Every row as an example, or an `InputError` for the first one that cannot be used."""
    question = Question.find(source, rows, named)
    answer_column = _answer_column(source, rows, question, named.answer)
    solved = [_answer_and_working(row, question, answer_column) for row in rows]
    golds = [gold for gold, _ in solved]
    question = question.with_choices(rows, golds)
    revealing = question.note_unused(source, rows, (answer_column, "solution", "tolerance", *LABEL_NAMES))
    if named.answer is None:
        _offer_answer_column(source, answer_column, revealing)

    tasks = [question.task(row) for row in rows]
    places = [row.where for row in rows]
    golds = with_decimal_points(gold_labels(places, tasks, golds, named.answer_kind), places, semicolons)
    # As context, a tolerance is part of the problem, like that of a resistor.
    has_tolerance = "tolerance" not in (question.problem, *question.context, answer_column)
    has_solution = "solution" not in (question.problem, answer_column)

    examples = []
    for id, row, task, gold, (_, working) in zip(row_ids(rows), rows, tasks, golds, solved, strict=True):
        if not (problem := question.text(row)):
            raise InputError(f"{row.where} has no {question.problem!r}. Fill it in or remove the row.")
        tolerance = _tolerance(row, semicolons) if gold and has_tolerance else None
        item = example(
            id,
            problem,
            gold or None,
            task or MathTask(tolerance=tolerance),
            solution=(has_solution and _label(row, "solution")) or working,
            **row_labels(row),
        )
        examples.append(item)
    _warn_of_doubts(rows, examples, answer_column)
    return examples


def row_ids(rows: list[Row]) -> list[str]:
    """The rows' own ids if each has a different one, or else their numbers."""
    ids = [_label(row, *ID_NAMES) for row in rows]
    is_usable = all(ids) and len(set(ids)) == len(ids)
    return ids if is_usable else [str(number) for number in range(1, len(rows) + 1)]


def row_labels(row: Row, without: Collection[str] = ()) -> dict[str, str]:
    """The subject and level by which reports group a row. The columns `without` mean something else."""
    subject = _label(row, *(name for name in _SUBJECT_NAMES if name not in without))
    level = _label(row, *(name for name in _LEVEL_NAMES if name not in without))
    return {"subject": subject, "level": level.removeprefix("Level ")}


def usual_answer_column(rows: list[Row], taken: Collection[str], context: Collection[str] = ()) -> str | None:
    """The key of the column of answers. One such as `final_answer` goes before solutions that mark no answer."""
    columns = [column for column in columns_of(rows) if column not in taken]
    sure = [column for column in columns if _SURE_ANSWER.fullmatch(column) and column not in context]
    usual = [*ANSWER_NAMES, *sure]
    if sure and not all(split_answer(_label(row, "solution"))[1] for row in rows):
        usual.remove("solution")
    return next((name for name in usual if name in columns), None)


def _answer_column(source: str, rows: list[Row], question: Question, named: str | None) -> str | None:
    if named is None:
        answer = usual_answer_column(rows, [question.problem], question.context)
    else:
        answer = find_column(source, columns_of(rows), named)
    if answer in (question.problem, *question.context):
        part = "problem" if answer == question.problem else "context"
        raise InputError(f"{source}: the column {answer!r} cannot be both the {part} and the answer.")
    return answer


def _offer_answer_column(source: str, taken: str | None, revealing: list[str]) -> None:
    """Tell a user who named no column of answers which one was taken, and which other may be meant."""
    others = [column for column in revealing if _LIKELY_ANSWER.search(column)]
    if taken is None:
        offered = shlex.quote([*others, *revealing, "NAME"][0])
        advice = f"If a column holds the answers, name it, as in --answer-column {offered}"
        logger.warning("%s has no column named answer or solution, so it will not be scored. %s", source, advice)
    elif taken not in ANSWER_NAMES:
        logger.warning("%s: the answers are read as with --answer-column %s", source, shlex.quote(taken))
    elif others:
        advice = f"If they are in {others[0]!r}, add --answer-column {shlex.quote(others[0])}"
        logger.warning("%s: the answers are read from %r. %s", source, taken, advice)


def _answer_and_working(row: Row, question: Question, column: str | None) -> tuple[str, str]:
    text = ", ".join(filter(None, cell_items(row, column))) if column else ""
    answer, working = split_answer(text, problem=str(row.cells.get(question.problem)))
    if text and not answer:
        raise InputError(f"{row.where}: {column!r} has #### or \\boxed, but no complete answer there.")
    return answer, working


def _warn_of_doubts(rows: list[Row], examples: list[dspy.Example], answer_column: str | None) -> None:
    """Name the first row of each kind that can be used, but is probably not what its author meant."""
    scored = any(item.answer for item in examples)
    places = defaultdict(list)
    for row, item in zip(rows, examples, strict=True):
        answer = item.answer or ""
        texts = [cell for cell in (*row.cells.values(), answer) if isinstance(cell, str)]
        doubts = {
            "there is no answer, so the problem will not be scored": scored and not answer,
            "the answer looks like a whole solution. Mark the result with #### or \\boxed{}": len(answer)
            > _LONG_ANSWER,
            "the answer is a list, so a reply is right only if it gives every item": (
                answer_column and len(cell_items(row, answer_column)) > 1
            ),
            "the answer looks like a placeholder. Empty the cell, and the problem will not be scored": (
                _PLACEHOLDER.fullmatch(answer)
            ),
            "if the answer is a negative number, write it as -7, and not as (7) or 7-": (
                _LEDGER_NEGATIVE.fullmatch(answer)
            ),
            "the answer is the sum of those above it. If this is a row of totals, remove it": (
                row is rows[-1] and _ends_in_a_sum(examples)
            ),
            "a LaTeX command has lost its backslash. In JSON, write \\\\frac for \\frac": (
                any(map(_ESCAPED_LATEX.search, texts))
            ),
        }
        for doubt in filter(doubts.get, doubts):
            places[doubt].append(row.where)
    for doubt, found in places.items():
        logger.warning("%s: %s (%d of %d rows).", found[0], doubt, len(found), len(rows))


def _ends_in_a_sum(examples: list[dspy.Example]) -> bool:
    """Whether the last row looks like totals under a label that we do not know: a few words, and the answers' sum."""
    *above, last = (item.answer if _NUMBER.fullmatch(item.answer or "") else None for item in examples)
    numbers = [float(answer) for answer in above if answer]
    is_label = len(examples[-1].problem.split()) <= 3
    return bool(is_label and last and len(numbers) > 1 and math.isclose(sum(numbers), float(last)))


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
    """The first of some optional columns that has usable text. A cell that cannot be read is passed over."""
    for column in columns:
        try:
            if text := "\n".join(cell_items(row, column)):
                return text
        except InputError as error:
            logger.debug("Left out: %s", error)
    return ""
