"""What an answer is: tasks, extraction, equality, voting, checks of working, and scores."""

from metareason.metrics.answers.equality import Grade, equivalent
from metareason.metrics.answers.extract import extract_answer
from metareason.metrics.checks.arithmetic import check_arithmetic
from metareason.metrics.game24_task import Game24Task
from metareason.metrics.scoring import accuracy
from metareason.metrics.solutions import check_solution
from metareason.metrics.stored_tasks import task_from_dict
from metareason.metrics.tasks import ChoiceTask, MathTask, Task, TextTask
from metareason.metrics.voting import Vote, vote

__all__ = [
    "ChoiceTask",
    "Game24Task",
    "Grade",
    "MathTask",
    "Task",
    "TextTask",
    "Vote",
    "accuracy",
    "check_arithmetic",
    "check_solution",
    "equivalent",
    "extract_answer",
    "task_from_dict",
    "vote",
]
