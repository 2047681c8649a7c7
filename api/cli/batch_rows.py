"""What `batch` asks for each row of a table."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import dspy

from metareason.data.fields import Fields, InputColumns, is_question_table
from metareason.data.own import ID_NAMES, PROBLEM_NAMES, Columns, Question
from metareason.data.rows import Row, Table
from metareason.data.tables import read_table
from metareason.evaluate.problems import prepare_one
from metareason.program_fields import fields_of
from metareason.programs.core.program import check_problem
from metareason.runtime.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Problem:
    """The example that a run is given, and the text that its record will have. A user's signature changes that."""

    example: dspy.Example
    text: str


def read_problems(source: Path, named: Columns, program: dspy.Module) -> tuple[Table, list[Problem | InputError]]:
    """The table, and each row's problem or why it cannot be asked. One bad row does not hold up the others."""
    fields = fields_of(program)
    table = read_table(
        source, [named.problem] if named.problem else [*(fields.inputs if fields else ()), *PROBLEM_NAMES]
    )
    inputs_of = _row_reader(table, named, fields)
    rows: list[Problem | InputError] = []
    for row in table.rows:
        try:
            inputs = inputs_of(row)
            example = dspy.Example(inputs).with_inputs(*inputs)
            rows.append(Problem(example, prepare_one(example, program)["problem"]))
        except InputError as error:
            rows.append(InputError(str(error).removeprefix(f"{row.where}: ")))
    if bad := [f"{row.where}: {why}" for row, why in zip(table.rows, rows, strict=True) if isinstance(why, InputError)]:
        if len(bad) == len(rows):
            raise InputError(f"No row has a problem that can be asked. {bad[0]}")
        logger.warning("%d of %d rows will be skipped. The first is %s", len(bad), len(rows), bad[0])
    return table, rows


def _row_reader(table: Table, named: Columns, fields: Fields | None) -> Callable[[Row], dict[str, Any]]:
    """The function that gives the program's inputs for a row."""
    if fields and (fields.takes_one_text or not is_question_table(table.rows, named, fields)):
        inputs = InputColumns(table.path, table.rows, named, fields, semicolons=table.delimiter == ";")
        inputs.note_unused(table.path, table.rows, used=ID_NAMES, outputs=fields.outputs)
        return inputs.read
    question = Question.find(table.path, table.rows, named).with_choices(table.rows)
    question.note_unused(table.path, table.rows, used=ID_NAMES)
    return partial(_question_inputs, question)


def _question_inputs(question: Question, row: Row) -> dict[str, Any]:
    problem = check_problem(question.text(row))
    task = question.task(row)
    return {"problem": problem, "task": task} if task else {"problem": problem}
