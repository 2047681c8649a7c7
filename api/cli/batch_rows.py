"""What `batch` asks for each row of a table."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import dspy

from metareason.data.cells import cell_text, columns_of
from metareason.data.chats import problem_text
from metareason.data.own import ID_NAMES, PROBLEM_NAMES, Columns, Question
from metareason.data.rows import Row, Table, key
from metareason.data.tables import PROMPT_NAMES, read_table
from metareason.evaluate.problems import prepare_one
from metareason.programs.core.program import Program, check_problem
from metareason.runtime.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Problem:
    """The example that a run is given, and the text that its record will have. A user's signature changes that."""

    example: dspy.Example
    text: str


def read_problems(source: Path, named: Columns, program: dspy.Module) -> tuple[Table, list[Problem | InputError]]:
    """The table, and each row's problem or why it cannot be asked. One bad row does not hold up the others."""
    interface = program.interface if isinstance(program, Program) else None
    fields = interface.signature.input_fields if interface else {}
    required = {name: field.is_required() for name, field in fields.items()}
    table = read_table(source, [named.problem] if named.problem else [*PROBLEM_NAMES, *required])
    inputs_of = _row_reader(table, named, required)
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


def _row_reader(table: Table, named: Columns, required: dict[str, bool]) -> Callable[[Row], dict[str, Any]]:
    """The function that gives the program's inputs for a row.

    If there are columns named like all that a signature requires, they are its inputs, unless the user names others.
    """
    columns = columns_of(table.rows)
    found = [name for name in required if key(name) in columns]
    if named != Columns() or not found or any(required[name] and name not in found for name in required):
        question = Question.find(table.path, table.rows, named).with_choices(table.rows)
        question.note_unused(table.path, table.rows, used=ID_NAMES)
        return partial(_question_inputs, question)
    first, *others = map(key, found)
    Question(first, tuple(others)).note_unused(table.path, table.rows, used=ID_NAMES)
    return partial(_signature_inputs, {name: required[name] for name in found})


def _question_inputs(question: Question, row: Row) -> dict[str, Any]:
    problem = check_problem(question.text(row))
    task = question.task(row)
    return {"problem": problem, "task": task} if task else {"problem": problem}


def _signature_inputs(required: dict[str, bool], row: Row) -> dict[str, str]:
    cells = {}
    for name in required:
        read = problem_text if key(name) in (*PROBLEM_NAMES, *PROMPT_NAMES) else cell_text
        cells[name] = read(row, key(name), any_type=True)
    check_problem("".join(cells.values()))
    return {name: text for name, text in cells.items() if text or required[name]}
