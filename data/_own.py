"""A user's own rows, from a file or the hub, as examples."""

import datetime
import logging
import re
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import dspy

from metareason.data._examples import example, split_answer
from metareason.data._tables import Row, Unusable, is_empty, key, read_rows
from metareason.runtime.errors import InputError

logger = logging.getLogger(__name__)

PROBLEM_NAMES = ("problem", "question")
ANSWER_NAMES = ("answer", "solution")
_LONG_ANSWER = 200
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_LATEX = re.compile("\\x08[a-z]|\\frac|\\times|\\text{|\\theta|\\right")  # As JSON reads \b, \f, \t and \r.
_NO_BREAK_SPACE = re.compile("[\\u00a0\\u202f]")


def from_file(path: Path, problem_column: str | None, answer_column: str | None) -> list[dspy.Example]:
    named = [key(name) for name in (problem_column, answer_column) if name]
    rows = read_rows(path, dict.fromkeys([*named, *PROBLEM_NAMES, *ANSWER_NAMES]))
    return from_rows(str(path), rows, problem_column, answer_column)


def from_rows(
    source: str, rows: list[Row], problem_column: str | None, answer_column: str | None
) -> list[dspy.Example]:
    """Every row as an example, or an `InputError` for the first one that cannot be used."""
    if not rows:
        raise InputError(f"{source} has no problems.")
    columns = list(dict.fromkeys(name for row in rows for name in row.cells))
    problem = _column(source, columns, problem_column, PROBLEM_NAMES)
    answer = _column(source, columns, answer_column, tuple(name for name in ANSWER_NAMES if name != problem))
    if problem is None:
        raise InputError(
            f"{source} has no column named problem or question, only {_listing(columns)}. "
            "Name the column with --problem-column."
        )
    if problem == answer:
        raise InputError(f"{source}: the column {problem!r} cannot be both the problem and the answer.")
    if answer is None:
        logger.warning(
            "%s has no column named answer or solution, only %s, so it will not be scored. "
            "If one of these holds the answers, name it with --answer-column.",
            source,
            _listing(columns),
        )
    ids = [_label(row, "id", "unique_id") for row in rows]
    if not all(ids) or len(set(ids)) < len(ids):
        ids = [str(number) for number in range(1, len(rows) + 1)]
    examples = [_example(id, row, problem, answer) for id, row in zip(ids, rows, strict=True)]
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
        "a LaTeX command has lost its backslash. In JSON, write \\\\frac for \\frac": (
            lambda row, answer: any(
                isinstance(cell, str) and _ESCAPED_LATEX.search(cell) for cell in row.cells.values()
            )
        ),
    }
    for doubt, applies in doubts.items():
        if found := [row for row, item in zip(rows, examples, strict=True) if applies(row, item.answer)]:
            logger.warning("%s: %s (%d of %d rows).", found[0].where, doubt, len(found), len(rows))


def _column(source: str, columns: list[str], named: str | None, usual: tuple[str, ...]) -> str | None:
    if named is None:
        return next((name for name in usual if name in columns), None)
    if key(named) not in columns:
        raise InputError(f"{source} has no column named {named!r}, only {_listing(columns)}.")
    return key(named)


def _listing(columns: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in columns[:20]) + (" and more" if len(columns) > 20 else "")


def _example(id: str, row: Row, problem_column: str, answer_column: str | None) -> dspy.Example:
    problem = _text(row, problem_column)
    if not problem:
        raise InputError(f"{row.where} has no {problem_column!r}. Fill it in or remove the row.")
    cell = _text(row, answer_column) if answer_column else ""
    answer, working = split_answer(cell)
    if cell and not answer:
        raise InputError(f"{row.where}: {answer_column!r} has #### or \\boxed, but no complete answer there.")
    if "solution" not in (problem_column, answer_column):
        working = _label(row, "solution") or working
    return example(
        id,
        problem,
        answer or None,
        solution=working,
        subject=_label(row, "subject", "category", "topic", "type"),
        level=_label(row, "level", "difficulty").removeprefix("Level "),
    )


def _text(row: Row, column: str) -> str:
    value = row.cells.get(column)
    if is_empty(value):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return str(value)
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, str) and not _SURROGATE.search(value):
        return _NO_BREAK_SPACE.sub(" ", value).replace("\r\n", "\n").strip()
    if isinstance(value, str):
        reason = "holds half of a Unicode character"
    elif isinstance(value, Unusable):
        reason = value.reason
    elif isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        reason = (
            f"is stored as a date or time ({value}), as spreadsheets do with 1/2 or 3:4. "
            "Format the column as text and type the value again"
        )
    else:
        reason = f"must be text or a number, not a {type(value).__name__}"
    raise InputError(f"{row.where}: {column!r} {reason}.")


def _label(row: Row, *columns: str) -> str:
    """The first of some optional columns that has usable text. These never make a row bad."""
    for column in columns:
        try:
            if text := _text(row, column):
                return text
        except InputError as error:
            logger.debug("Left out: %s", error)
    return ""
