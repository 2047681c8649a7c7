"""Grading a program's answer, and the metric for DSPy's evaluator and optimizers."""

from typing import Any

from metareason.metrics.answers.copies import is_copied
from metareason.metrics.answers.equality import Grade, as_text
from metareason.metrics.answers.extract import stated_answer
from metareason.metrics.answers.replies import strip_thinking
from metareason.metrics.stored_tasks import task_from_dict
from metareason.metrics.tasks import MathTask, Task
from metareason.metrics.typed import TypedTask


def accuracy(gold: Any, pred: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None) -> float:
    """1.0 when `pred.answer` is right for `gold.answer` under `gold.task` (maths if there is none), else 0.0.

    `pred.answer` is a short answer, or a solution that states one, as a plain DSPy program may give. The last three
    arguments are those that DSPy's optimizers pass, and are not used. A prediction that is missing or has no answer
    scores 0.0, as does an answer that could not be graded: `grade_answer` tells these apart.
    """
    task = getattr(gold, "task", None) or MathTask()
    if isinstance(task, dict):  # A saved program holds its demonstrations as plain JSON.
        task = task_from_dict(task)
    grade = grade_answer(task, getattr(gold, "problem", None), gold.answer, getattr(pred, "answer", None))
    return float(grade is Grade.RIGHT)


def grade_answer(task: Task, problem: str | None, gold: str, answer: object) -> Grade:
    """The task's verdict on a program's answer, which is a short answer or a solution that states one.

    The problem's own expression or list, given back, is wrong even though it has the value of the gold answer.
    """
    said = graded_part(answer, task)
    grade = task.grade(gold, said)
    if grade is Grade.RIGHT and isinstance(task, MathTask) and is_copied(*map(as_text, (problem, gold, said))):
        return Grade.WRONG
    return grade


def graded_part(answer: object, task: Task) -> str | None:
    """What is graded of a program's answer: all that it says, unless it is a solution that states one."""
    text = as_text(answer)
    if isinstance(task, TypedTask) and not task.violation(text):  # Its text may hold the words "the answer is".
        return text or None
    return task.extract(text) if stated_answer(text) else strip_thinking(text) or None
