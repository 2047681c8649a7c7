"""Scoring a run's stored answers again, without calling a model."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dspy

from metareason.evaluate.folder import Folder, locked, replacing, write_header
from metareason.evaluate.grading import Metric, check_metric, grade_by_metric, grade_by_task, grader_name
from metareason.evaluate.reading import read_header
from metareason.evaluate.records import FORMAT, RECORDS_FILE, Grading, Outcome, Record
from metareason.evaluate.totals import Summary, Totals
from metareason.metrics import task_from_dict
from metareason.runtime.errors import InputError, MetricError
from metareason.runtime.usage import Usage


@dataclass(frozen=True)
class Change:
    """A problem whose outcome is now another."""

    id: str
    epoch: int
    gold: str | None
    answer: str | None
    before: Outcome
    after: Outcome


@dataclass(frozen=True)
class Regraded:
    """The run's totals as they now stand, what had scored it and how, and the outcomes that changed."""

    result: Summary
    grader_before: str
    accuracy_before: float | None
    changes: list[Change]


def regrade(folder: str | os.PathLike[str], metric: Metric | None = None) -> Regraded:
    """Score a run's answers with today's grader, or with a metric. Each record keeps its `earlier` grades.

    The metric sees what records hold, all as text: `gold` has `problem`, `answer`, `id`, `subject` and `level`, beside
    its `task`. `pred` has `answer` and `solution`, beside `votes`, `confidence` and `steps`. Both also have the
    program's own output fields, as JSON values.

    Raises:
        InputError: The folder is no run or is in use, a task's class is not defined, or the metric fails. Nothing is
            changed then.
    """
    path, grader = Path(folder).expanduser(), grader_name(metric and check_metric(metric))
    read_header(path)  # Before the lock, which would leave a file in any folder.
    with locked(path):
        header, changes = read_header(path), []
        with Folder.opened(path, header) as old, replacing(path / RECORDS_FILE, "ascii") as file:
            before = Totals.of(old.records()).accuracy
            for record in old.records():
                new = record if record.outcome is Outcome.ERROR else _regraded(record, metric, header.grader, grader)
                print(json.dumps(new.model_dump(exclude_defaults=True)), file=file)
                if new.outcome is not record.outcome:
                    changes.append(Change(new.id, new.epoch, new.gold, new.answer, record.outcome, new.outcome))
        now = header.model_copy(update={"format": FORMAT, "grader": grader})
        write_header(path, now)
        with Folder.opened(path, now) as regraded:
            return Regraded(regraded.finish(Usage(), None), header.grader, before, changes)


def _regraded(record: Record, metric: Metric | None, old_grader: str, grader: str) -> Record:
    old = Grading(grader=old_grader, outcome=record.outcome, judged=record.judged, scores=record.scores)
    fields = {"judged": False, "feedback": "", **_grade(record, record.answer, metric)}
    verdict = next((each for each in [*record.earlier, old] if each.judged), None)
    if verdict and fields["outcome"] is Outcome.UNGRADABLE:  # Code still cannot tell, so the judge's word stands.
        fields |= {"outcome": verdict.outcome, "judged": True}
    if Grading(grader=grader, **fields) == old and fields["feedback"] == record.feedback:
        return record
    if record.abstained:
        guess = record.model_copy(update={"outputs": {}})
        with suppress(InputError):  # The guess is no part of the score, and its fields were not kept.
            fields["best_guess_right"] = _grade(guess, record.best_guess, metric)["outcome"] is Outcome.RIGHT
    return record.model_copy(update={**fields, "earlier": [*record.earlier, old]})


def _grade(record: Record, answer: str | None, metric: Metric | None) -> dict[str, Any]:
    task = task_from_dict(record.task)
    if metric is None:
        return grade_by_task(task, record.problem, record.gold, answer)
    gold = dspy.Example(record.model_dump(include={"problem", "id", "subject", "level"}), answer=record.gold, task=task)
    said = {name: getattr(record, name) for name in ("solution", "votes", "confidence", "steps")}
    prediction = None if answer is None else dspy.Prediction({"answer": answer, **said, **record.outputs})
    try:
        return grade_by_metric(metric, gold.copy(**record.labels), prediction)
    except MetricError as error:
        raise InputError(f"Nothing was changed, because problem {record.id} could not be scored. {error}") from None
