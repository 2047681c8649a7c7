"""The metric for DSPy's evaluator and optimizers."""

from typing import Any

from metareason.metrics.equality import Grade, as_text
from metareason.metrics.extract import stated_answer
from metareason.metrics.tasks import MathTask, task_from_dict


def accuracy(gold: Any, pred: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None) -> float:
    """1.0 when `pred.answer` is right for `gold.answer` under `gold.task` (maths if there is none), else 0.0.

    `pred.answer` is a short answer, or a solution that states one, as a plain DSPy program may give. The last three
    arguments are those that DSPy's optimizers pass, and are not used. A prediction that is missing or has no answer
    scores 0.0, as does an answer that could not be graded: `Task.grade` tells these apart.
    """
    task = getattr(gold, "task", None) or MathTask()
    if isinstance(task, dict):  # A saved program holds its demonstrations as plain JSON.
        task = task_from_dict(task)
    answer = as_text(getattr(pred, "answer", None))
    return float(task.grade(gold.answer, task.extract(answer) if stated_answer(answer) else answer) is Grade.RIGHT)
