"""A table whose columns are named like a program's own inputs and outputs."""

import json
import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import dspy
from pydantic.fields import FieldInfo

from metareason.data.cells import as_json, cell_text, columns_of, find_column, listing
from metareason.data.chats import problem_text
from metareason.data.examples import split_answer
from metareason.data.numbers import decimal_mark
from metareason.data.own import (
    ANSWER_NAMES,
    LABEL_NAMES,
    PROBLEM_NAMES,
    Columns,
    Question,
    from_rows,
    row_ids,
    row_labels,
    usual_answer_column,
)
from metareason.data.rows import Number, Row, check_length, is_empty, is_named, key, loose_key
from metareason.data.tables import PROMPT_NAMES
from metareason.data.values import FieldType
from metareason.runtime.errors import InputError

logger = logging.getLogger(__name__)

_USUAL_PROBLEMS = (*PROBLEM_NAMES, *PROMPT_NAMES)


@dataclass(frozen=True)
class Fields:
    """What a program takes and gives.

    Attributes:
        declared: Whether a signature states the outputs. If not, they are those that the module's predictors have,
            and it may return others.
        takes_one_text: Whether it also accepts a `problem` in place of all its inputs, as our programs do.
    """

    inputs: Mapping[str, FieldInfo]
    outputs: Mapping[str, FieldInfo]
    declared: bool = True
    takes_one_text: bool = False

    @property
    def required(self) -> list[str]:
        """The inputs that have no default."""
        return [name for name, field in self.inputs.items() if field.is_required()]

    @property
    def only_input(self) -> str | None:
        """The input that is enough for a call, if there is one."""
        names = self.required or list(self.inputs)
        return names[0] if len(names) == 1 else None


class InputColumns:
    """Reads a program's inputs from the rows of one table.

    An input comes from the column of its name. A program's only input may also come from the column of problems,
    under one of the usual names or the one that the user gave.

    Attributes:
        columns: The key of each input's column.
        question: What builds the text of the only input, with its context and options, if it is such a text.
    """

    def __init__(self, source: object, rows: list[Row], named: Columns, fields: Fields, semicolons: bool) -> None:
        if not rows:
            raise InputError(f"{source} has no problems.")
        self._fields = dict(fields.inputs)
        present = columns_of(rows)
        self.columns = _matching(source, present, fields.inputs)
        problem = find_column(source, present, named.problem, _USUAL_PROBLEMS)
        missing = [name for name in fields.required if name not in self.columns]
        main = fields.only_input
        if main and problem and (named.problem or main not in self.columns):
            self.columns = {name: column for name, column in self.columns.items() if column != problem}
            self.columns[main] = problem
        elif named.problem and problem and len(missing) == 1 and problem not in self.columns.values():
            self.columns[missing[0]] = problem
        elif problem and fields.takes_one_text and (named.problem or not self.columns):
            if unseen := [column for column in self.columns.values() if column != problem and not named.context]:
                logger.warning("%s: %r takes the place of all inputs, also of %s.", source, problem, listing(unseen))
            main, self.columns = "problem", {"problem": problem}
            self._fields = {"problem": FieldInfo(annotation=str)}
        elif missing or not self.columns:
            raise InputError(
                f"{source} has no column for the input {' or '.join(missing or fields.inputs)}. "
                f"It has {listing(present)}. Name a column like each input."
            )
        elif named.problem and problem not in self.columns.values():
            raise InputError("The program has several inputs, each with its column. Leave out --problem-column.")
        self._types = {name: FieldType(name, self._fields[name]) for name in self.columns}
        self._mark = _decimal_mark(rows, semicolons)
        self._main, self.question = main, None
        if main in self.columns and self._types[main].is_text:
            self.question = Question.with_context(source, present, self.columns[main], named.context)
            if len(self.columns) == 1:
                self.question = self.question.with_choices(rows)
        elif named.context:
            raise InputError(
                f"--context-column adds to a program's one text, and this one takes {', '.join(fields.inputs)}. "
                "Add the column to its inputs."
            )

    def note_unused(self, source: object, rows: list[Row], used: Iterable[str], outputs: Iterable[str]) -> None:
        """Warn of the columns that are neither inputs, nor named like `outputs`, nor among `used`."""
        columns = list(self.columns.values())
        used = [*used, *(column for column in columns_of(rows) if is_named(column, outputs))]
        advice = "" if self.question else "To show it a column, add an input of that name."
        (self.question or Question(columns[0], ())).note_unused(source, rows, [*columns, *used], advice=advice)

    def read(self, row: Row) -> dict[str, Any]:
        """The inputs in a row, or an `InputError` that names the cell. An empty cell leaves an input its default."""
        texts = {name: self._text(row, name) for name in self.columns}
        if not any(texts.values()):
            raise InputError(f"{row.where}: The problem is empty.")
        check_length(row, sum(map(len, texts.values())))
        inputs = {}
        for name, text in texts.items():
            field, kind, place = self._fields[name], self._types[name], f"{row.where}: {self.columns[name]!r}"
            if field.annotation is Any and (text or field.is_required()):
                inputs[name] = _as_in_file(row.cells.get(self.columns[name]), kind.read(text, place))
            elif text:
                inputs[name] = kind.read(text, place, self._mark)
            elif not field.is_required():
                continue
            elif kind.may_be_none:
                inputs[name] = None
            elif kind.is_text and self.columns[name] in row.cells:
                inputs[name] = kind.read("", place)
            else:
                raise InputError(f"{place} is empty or missing, and the input {name} has no default.")
        return inputs

    def _text(self, row: Row, name: str) -> str:
        column, question = self.columns[name], self.question
        if question and name == self._main and (question.context or question.choices):
            return question.text(row)
        read = problem_text if self._types[name].is_text and column in _USUAL_PROBLEMS else cell_text
        return read(row, column, any_type=True)


def _as_in_file(cell: Any, text: str) -> Any:
    """An input of no declared type keeps the type that its file gives it."""
    is_typed = isinstance(cell, Number | int | list | dict) and text == as_json(cell)
    return json.loads(text) if is_typed else text


def is_question_table(rows: list[Row], named: Columns, fields: Fields) -> bool:
    """Whether the program only answers a question, and the table asks it in the usual columns.

    Such a table is read as for a program with no fields of its own, with its tasks, solutions and tolerances.
    """
    present = columns_of(rows)
    problem = key(named.problem) if named.problem else next((name for name in _USUAL_PROBLEMS if name in present), None)
    if problem is None or fields.only_input is None or fields.inputs[fields.only_input].annotation not in (str, Any):
        return False
    if set(_matching("The table", present, fields.inputs).values()) - {problem}:
        return False
    if fields.declared:
        return {name: field.annotation for name, field in fields.outputs.items()} == {"answer": str}
    has_own_gold = _matching("The table", present, fields.outputs) and "answer" not in present
    return bool(named.answer) or not has_own_gold


def examples_for(
    source: str, rows: list[Row], named: Columns, fields: Fields | None, semicolons: bool = False
) -> list[dspy.Example]:
    """Every row as an example for a program with these fields, or an `InputError` for the first that is unusable."""
    if fields is None or is_question_table(rows, named, fields):
        return from_rows(source, rows, named, semicolons)
    inputs = InputColumns(source, rows, named, fields, semicolons)
    columns = _gold_columns(source, rows, named, fields, inputs)
    inputs.note_unused(source, rows, [*columns.values(), *LABEL_NAMES], fields.outputs)
    types = {name: FieldType(name, fields.outputs.get(name) or FieldInfo(annotation=str)) for name in columns}
    mark, own = _decimal_mark(rows, semicolons), {*fields.inputs, *fields.outputs}
    used = {*inputs.columns.values(), *columns.values()}
    examples, unscored = [], []
    for id, row in zip(row_ids(rows), rows, strict=True):
        given, gold = inputs.read(row), _gold(row, columns, types, mark)
        labels = {"id": id, **row_labels(row, without=used)}
        labels = {name: text for name, text in labels.items() if text and name not in own}
        examples.append(dspy.Example({**labels, **given, **gold}).with_inputs(*given))
        if columns and not gold:
            unscored.append(row.where)
    if unscored:
        doubt = "there is no answer, so the problem will not be scored"
        logger.warning("%s: %s (%d of %d rows).", unscored[0], doubt, len(unscored), len(rows))
    return examples


def _gold_columns(source: str, rows: list[Row], named: Columns, fields: Fields, inputs: InputColumns) -> dict[str, str]:
    """The key of the column that holds each output's right values. Outputs with no column are not scored."""
    shown = (*inputs.columns.values(), *(inputs.question.context if inputs.question else ()))
    columns = _matching(source, columns_of(rows), fields.outputs)
    names = list(fields.outputs)
    if named.answer:
        column = find_column(source, columns_of(rows), named.answer) or ""
        own = [name for name in names if columns.get(name) == column]
        if fields.declared and len(names) > 1 and not own:
            raise InputError(
                f"--answer-column is for a program with one output, and this one has {', '.join(names)}. "
                "Name a column like each output."
            )
        columns = {(own or names)[0] if own or len(names) == 1 else "answer": column}
    elif not columns and (len(names) == 1 or not fields.declared) and (usual := usual_answer_column(rows, shown)):
        columns = {names[0] if fields.declared else "answer": usual}
        if usual not in ANSWER_NAMES:
            logger.warning("%s: the answers are read from %r.", source, usual)
    for name, column in columns.items():
        if column in shown:
            raise InputError(f"{source}: the column {column!r} cannot be both an input and the output {name}.")
    absent = [name for name in names if name not in columns]
    if not columns:
        logger.warning("%s has no column named %s, so it will not be scored.", source, " or ".join(names or ["answer"]))
    elif absent and fields.declared:
        logger.warning(
            "%s has no column named %s, so only %s is scored.", source, " or ".join(absent), listing([*columns])
        )
    return columns


def _gold(row: Row, columns: Mapping[str, str], types: Mapping[str, FieldType], mark: str | None) -> dict[str, Any]:
    """The right outputs in a row. An empty cell is None where its type allows that, and otherwise is not scored."""
    gold = {}
    for name, column in columns.items():
        kind = types[name]
        text = cell_text(row, column, any_type=not kind.is_text)
        if column in ANSWER_NAMES and (kind.is_number or loose_key(name) != column):
            text = split_answer(text)[0] or text
        if text:
            gold[name] = kind.read(text, f"{row.where}: {column!r}", mark)
    nullable = [name for name in columns if types[name].may_be_none]
    return dict.fromkeys(nullable) | gold if gold or len(nullable) == len(columns) else {}


def _matching(source: object, columns: list[str], names: Iterable[str]) -> dict[str, str]:
    """The key of the column that is named like each field, for the fields that have one."""
    names = list(names)
    matched = {}
    for name in names:
        alike = [column for column in columns if loose_key(column) == loose_key(name)]
        if sum(loose_key(other) == loose_key(name) for other in names) > 1:
            alike = [column for column in alike if column == key(name)]
        if len(alike) > 1:
            raise InputError(f"{source}: the columns {listing(alike)} are all named like {name}. Rename all but one.")
        if alike:
            matched[name] = alike[0]
    return matched


def _decimal_mark(rows: list[Row], semicolons: bool) -> str | None:
    """Spreadsheets separate cells with semicolons where the comma marks decimals, so only such a file may have one."""
    cells = (str(cell).strip() for row in rows for cell in row.cells.values() if not is_empty(cell))
    return decimal_mark(cells) if semicolons else "."
