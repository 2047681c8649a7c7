"""A pool of attempts: drawn once, and then enough to fit and score any policy without a model."""

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import dspy
from pydantic import TypeAdapter, ValidationError

from metareason.evaluate.failing import ErrorStreak
from metareason.evaluate.folder import replacing
from metareason.evaluate.grading import Metric
from metareason.evaluate.identity import problem_key
from metareason.evaluate.loop import in_order
from metareason.evaluate.problems import Caller, prepare
from metareason.evaluate.solving import Solver
from metareason.optimize.training import MOST_FAILURES_IN_A_ROW
from metareason.programs.auto import Auto
from metareason.programs.core.attempts import Attempt
from metareason.programs.core.policy import Policy
from metareason.programs.core.result import Result
from metareason.runtime.budget import Budget
from metareason.runtime.errors import InputError, ModelError


@dataclass(frozen=True)
class Row:
    """The attempts at one problem, with equal answers spelled alike.

    Attributes:
        id: The problem's key, which holds none of its text. Rows that share one are never split between folds.
        right: Those of the attempts' answers that are right.
    """

    id: str
    attempts: list[Attempt]
    right: list[str]


_ROW = TypeAdapter(Row)


def exhaustive(program: Auto, example: dspy.Example) -> Auto:
    """The program, made to use every attempt that it may, in its own ways and with no limit on a problem."""
    drawing = copy.copy(program)
    drawing.review, drawing.min_confidence, drawing.budget = False, None, Budget()
    drawing.attempts = min(program.attempts, program.budget.calls or program.attempts)
    drawing.policy = Policy(order=program.policy_for(example.task).order, first=drawing.attempts)
    return drawing


def draw(
    program: Auto,
    examples: Sequence[dspy.Example],
    *,
    metric: Metric | None = None,
    concurrency: int = 8,
    progress: Callable[[str], None] = lambda message: None,
) -> list[Row]:
    """Make all of a program's attempts at each problem, with DSPy's current model.

    A problem on which the model failed, or that the budget did not reach, has no row.
    """
    problems = prepare(examples, program)
    solver, finished = Solver(Caller(exhaustive(program, problems[0])), metric=metric), itertools.count(1)
    errors = ErrorStreak(min(MOST_FAILURES_IN_A_ROW, len(problems)))

    def is_right(example: dspy.Example, answer: str) -> bool:
        outputs = program.interface.outputs(answer) if program.interface else {}
        return solver.score(example, Result(**{"answer": answer, "best_guess": answer, **outputs})) >= 1

    def row_of(example: dspy.Example) -> Row | None:
        record = solver(example)
        if (done := next(finished)) % 10 == 0:
            progress(f"  {done} problems done")
        errors.add(record)
        if isinstance(record.exception, ModelError):
            return None
        if record.metric_failed:
            raise InputError(f"The metric failed. {record.error}")
        if record.exception:
            raise record.exception
        attempts = [replace(each, greedy_requests=None, solution="", steps=()) for each in record.prediction.attempts]
        answers = dict.fromkeys(each.answer for each in attempts if each.answer)
        return Row(problem_key(example), attempts, [answer for answer in answers if is_right(example, answer)])

    return [row for row in in_order(row_of, problems, concurrency) if row]


def write_pool(pool: Sequence[Row], path: str | Path) -> None:
    """Write a pool as JSON lines. It holds no problem, working or gold answer."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, "utf-8") as file:
        file.writelines(_ROW.dump_json(row, exclude_defaults=True).decode() + "\n" for row in pool)


def read_pool(path: str | Path) -> list[Row]:
    """The pool that `write_pool` wrote. Raises `InputError` if the file is not one."""
    try:
        lines = Path(path).expanduser().read_text(encoding="utf-8-sig").split("\n")
        return [_ROW.validate_json(line) for line in lines if line.strip()]
    except ValidationError as error:
        raise InputError(f"{path} is not a pool of attempts: {error.errors()[0]['msg']}.") from None
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
