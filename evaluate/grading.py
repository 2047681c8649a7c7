"""Scoring one answer: by its task, or by a user's metric."""

import functools
import hashlib
import inspect
import math
from collections.abc import Callable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import dspy

from metareason.evaluate.records import METRIC, Outcome
from metareason.evaluate.source import sources_of
from metareason.metrics import Task
from metareason.metrics.scoring import grade_answer, graded_part
from metareason.runtime.errors import InputError, MetricError, RunStopped

Metric = Callable[..., Any]

BUILT_IN = "built-in"
# The files of `metrics` that decide whether an answer is right.
_GRADER_FILES = (
    "answers/*.py",
    "symbolic/*.py",
    "steps/game24.py",
    "scoring.py",
    "tasks.py",
    "game24_task.py",
    "typed.py",
    "units.py",
)


def grade_by_task(task: Task, problem: str, gold: str | None, answer: str | None) -> dict[str, Any]:
    """A record's `outcome` and `scores`."""
    if gold is None:
        return {"outcome": Outcome.UNSCORED, "scores": {}}
    grade = grade_answer(task, problem, gold, answer)
    return {"outcome": Outcome(grade.value), "scores": task.scores(gold, graded_part(answer, task))}


def grade_by_metric(metric: Metric, example: dspy.Example, prediction: Any) -> dict[str, Any]:
    """A record's `outcome`, `scores` and `feedback` from a DSPy metric, which is not asked about a missing prediction.

    The score is any finite number, and higher is better. From 1 upwards the outcome is right.

    Raises:
        MetricError: The metric raised an error.
        InputError: It returned something that is no score.
    """
    if prediction is None:
        return {"outcome": Outcome.NO_ANSWER, "scores": {METRIC: 0.0}, "feedback": ""}
    further = [None] * _further_arguments(metric)
    try:
        given = metric(example, prediction, *further)
    except (InputError, RunStopped):
        raise
    except Exception as error:  # A user's metric may raise anything.
        raise MetricError(f"The metric raised {type(error).__name__}: {error}") from error
    if given is None:
        return {"outcome": Outcome.UNSCORED, "scores": {}, "feedback": ""}
    said = given if isinstance(given, dspy.Example | Mapping) else {"score": given}
    try:
        score = float(said.get("score"))  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        score = math.nan
    if not math.isfinite(score):
        raise InputError(
            "A metric must return True, False, a finite number, or one of these as the `score` of a dspy.Prediction "
            f"or a dict. This one gave {given!r:.80}."
        )
    outcome = Outcome.RIGHT if score >= 1 else Outcome.WRONG
    return {"outcome": outcome, "scores": {METRIC: score}, "feedback": str(said.get("feedback") or "")}


def check_metric(metric: Metric) -> Metric:
    """The metric. Raises `InputError` if it cannot be called as DSPy calls one."""
    _further_arguments(metric)
    return metric


def takes_arguments(metric: Metric, count: int) -> bool:
    """Whether a metric can be called with so many. Of a DSPy module, such as `SemanticF1`, its `forward` decides."""
    function = functools.partial(type(metric).forward, metric) if isinstance(metric, dspy.Module) else metric
    try:
        inspect.signature(function).bind(*range(count))
    except (TypeError, ValueError):
        return False
    return True


def _further_arguments(metric: Metric) -> int:
    """How many arguments it needs after the first two: DSPy's optimizers pass `trace`, and GEPA two more."""
    for count in range(4):
        if takes_arguments(metric, 2 + count):
            return count
    raise InputError(f"A metric must be a function of (gold, pred, trace=None), and {metric!r:.80} is not that.")


def grader_name(metric: Metric | None) -> str:
    """A name and a hash of the code, so that two versions of one grader differ."""
    if metric is None:
        return f"{BUILT_IN} {_built_in_hash()}"
    function = metric.func if isinstance(metric, functools.partial) else metric
    named = function if hasattr(function, "__name__") else type(function)
    try:
        own = inspect.getsource(named)
    except (OSError, TypeError):  # It was typed at a prompt, or is not written in Python.
        return named.__name__
    helpers = [source for source in sources_of(function) if source not in own]
    return f"{named.__name__} {_hash(own + ''.join(helpers))}"


@functools.cache
def _built_in_hash() -> str:
    folder = Path(str(files("metareason.metrics")))
    return _hash("".join(file.read_text("utf-8") for each in _GRADER_FILES for file in sorted(folder.glob(each))))


def _hash(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:8]
