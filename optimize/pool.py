"""A pool of attempts: drawn once, and then enough to fit and score any policy without a model."""

import contextvars
import copy
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import dspy
from pydantic import TypeAdapter, ValidationError

from metareason.evaluate.folder import replacing
from metareason.evaluate.grading import Metric
from metareason.evaluate.identity import problem_key
from metareason.evaluate.problems import Caller, prepare
from metareason.metrics import accuracy
from metareason.optimize.options import is_right
from metareason.programs.auto import Auto
from metareason.programs.scaling.attempts import Attempt
from metareason.programs.scaling.policy import Policy
from metareason.runtime.budget import Budget, halt, raise_if_halted
from metareason.runtime.errors import BudgetSpent, InputError, ModelError, RunStopped

_MOST_FAILURES_IN_A_ROW = 5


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
    metric: Metric = accuracy,
    concurrency: int = 8,
    progress: Callable[[str], None] = lambda message: None,
) -> list[Row]:
    """Make all of a program's attempts at each problem, with DSPy's current model.

    A problem on which the model failed, or that the budget did not reach, has no row.
    """
    problems = prepare(examples)
    call = Caller(exhaustive(program, problems[0]))
    failures: list[ModelError] = []

    def row_of(example: dspy.Example) -> Row | None:
        try:
            attempts = call(example).attempts
        except BudgetSpent:
            return None
        except ModelError as error:
            failures.append(error)
            if len(failures) >= min(_MOST_FAILURES_IN_A_ROW, len(problems)):
                raise halt(RunStopped(f"{len(failures)} problems in a row failed. {error}")) from None
            return None
        failures.clear()
        answers = dict.fromkeys(answer for each in attempts for answer in (each.answer, each.withdrawn) if answer)
        right = [answer for answer in answers if is_right(metric, example, dspy.Prediction(answer=answer))]
        return Row(problem_key(example), attempts, right)

    rows = []
    threads = ThreadPoolExecutor(concurrency)
    try:
        futures = [threads.submit(contextvars.copy_context().run, row_of, example) for example in problems]
        for done, future in enumerate(futures, 1):
            rows.append(future.result())
            if done % 10 == 0:
                progress(f"  {done} problems done")
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    raise_if_halted()  # Being cancelled is not the same as reaching a limit.
    return [row for row in rows if row]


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
