"""The one way from a problem to its record."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError, LMError

from metareason.evaluate.fields import as_json, spell
from metareason.evaluate.grading import Metric, grade_by_metric, grade_by_task
from metareason.evaluate.judge import judge_answer
from metareason.evaluate.problems import Caller, as_given, problem_budget
from metareason.evaluate.records import Outcome, Place, Record
from metareason.metrics import MathTask, TextTask
from metareason.metrics.scoring import graded_part
from metareason.metrics.stored_tasks import task_to_dict
from metareason.programs.core.result import Result, text_or_none
from metareason.runtime.branches import one_problem
from metareason.runtime.budget import Meter
from metareason.runtime.errors import BranchError, InputError, MetareasonError, MetricError, RunStopped, StopReason
from metareason.runtime.failures import meaning, without_keys
from metareason.runtime.metering import every_call_metered, in_epoch
from metareason.runtime.scope import scope, within
from metareason.runtime.stopping import stops_at_once

# A URL, a number such as 10.0.0.1, or a host with a port.
_ADDRESS = re.compile(r"\b\w+://\S+|\b\d{1,3}(\.\d{1,3}){3}(:\d+)?\b|\b(localhost|[\w-]+(\.[a-z][\w-]*)+):\d{2,5}\b")
_LONGEST_ERROR = 1000


@dataclass(frozen=True)
class Solver:
    """Solves and grades problems, on any thread or machine.

    Only `RunStopped` and `InputError`, which would meet every problem alike, are raised. Any other failure is recorded.

    Attributes:
        judge: A model for the answers that code cannot grade.
        metric: A DSPy metric to grade with, in place of the task.
        seed: Each seed has samples of its own.
    """

    call: Caller
    judge: dspy.BaseLM | None = None
    metric: Metric | None = None
    seed: int | None = None

    def __call__(self, example: dspy.Example, place: Place = (0, 0)) -> Record:
        epoch, _ = place
        budget = problem_budget(self.call.program)
        program, judge, started = Meter(budget), Meter(), time.monotonic()
        trace: list[Any] = []
        fields: dict[str, Any] = {}
        # DSPy would keep every call in its own history and trace, and memory would grow with the run.
        quiet = dspy.context(disable_history=True)
        # Branches that raced for the last of a budget would make the result depend on timing.
        in_order = bool(scope().in_order or budget.calls or budget.tokens or budget.dollars)
        seeded = within(seed=scope().seed if self.seed is None else self.seed, in_order=in_order)
        with quiet, seeded, in_epoch(epoch), one_problem(), every_call_metered() as models:
            try:
                with program.running(), dspy.context(trace=trace):
                    returned = self._solve(example)
                example, result, outputs = self._read(example, returned)
                if program.stopped and not isinstance(returned, Result):
                    result.stop_reason, result.stopped = StopReason.BUDGET, program.stopped
                fields = {**result, "prediction": returned, "seconds": _seconds_since(started)}
                fields["outputs"] = _beyond_answer(outputs)
                with judge.running(), dspy.context(trace=None):
                    fields |= self._grade(example, result, returned, outputs)
            except (InputError, RunStopped):
                raise
            except Exception as error:  # noqa: BLE001  A user's module may raise anything.
                fields.setdefault("seconds", _seconds_since(started))
                fields |= self._grade_answer(example, None, None)  # It scores 0 on every further score.
                fields |= {"outcome": Outcome.ERROR, "error": _describe(error, models), "exception": error}
                fields["metric_failed"] = isinstance(error, MetricError)
        fields |= {"usage": program.usage, "judge_usage": judge.usage, "paid": program.paid + judge.paid}
        fields["labels"] = _beyond_answer(self.call.labels(example, fields.get("outputs", ())))
        return new_record(place, example, **fields, trace=trace)

    def score(self, example: dspy.Example, returned: Any) -> float:
        """The score of something that the program returned for this problem elsewhere."""
        example, result, outputs = self._read(example, returned)
        return new_record((0, 0), example, **self._grade(example, result, returned, outputs)).score

    def _solve(self, example: dspy.Example) -> Any:
        try:
            with stops_at_once():
                return self.call(example)
        except BranchError as error:  # Our programs survive these, and a plain module is scored as they would be.
            return Result(stop_reason=error.stop_reason, stopped=str(error))
        except AdapterParseError:
            return Result(stop_reason=StopReason.NO_ANSWER, stopped="the reply could not be parsed")
        except LMError as error:  # From a call that went past the adapter.
            if dspy.settings.lm is None:
                raise
            raise meaning(error, dspy.settings.lm, "other") from None

    def _read(self, example: dspy.Example, returned: Any) -> tuple[dspy.Example, Result, dict[str, Any]]:
        """The example with the labels that the outputs are compared with, the result with its answer, and them."""
        result, outputs = Result.of(returned), self.call.outputs(returned)
        if isinstance(returned, Result) and self.call.interface:  # Its best guess spells all its outputs.
            result.answer = None if result.stop_reason is StopReason.ABSTAINED else result.best_guess
            return example, result, outputs
        if not isinstance(returned, Result):  # `dspy.ReAct` adds fields of its own after its outputs.
            result.answer = Result.of(outputs).answer
        gold = self.call.labels(example, outputs)
        if gold and gold.keys() <= outputs.keys() and example is not as_given(example):
            example = self.call.with_gold(example, gold)
            said = {name: outputs[name] for name in gold}
            is_missing = all(value is None and not self.call.may_be_none(name) for name, value in said.items())
            result.answer = None if is_missing else spell(example["task"], said)
        return example, result, outputs

    def _grade(self, example: dspy.Example, result: Result, returned: Any, outputs: dict[str, Any]) -> dict[str, Any]:
        """The record's grade and, if the program abstained, whether its best guess was right."""
        gave_nothing = result.answer is None and all(value is None for value in outputs.values())
        gold = self.call.labels(example, outputs)
        is_read = gave_nothing or isinstance(returned, Result) or gold.keys() <= outputs.keys()
        if self.metric is None and not is_read:
            wanted = " or ".join(name for name in gold if name not in outputs)
            raise MetareasonError(f"The program's result has no field named {wanted}. It has {list(outputs)}.")
        grade = self._grade_answer(example, result.answer, None if gave_nothing else returned)
        if result.answer is None and result.best_guess:
            guess = self.call.interface.outputs(result.best_guess) if self.call.interface else {}
            prediction = dspy.Prediction({**returned, "answer": returned["best_guess"], **guess})
            with suppress(MetricError):  # The guess is no part of the score.
                guessed = self._grade_answer(example, result.best_guess, prediction)
                if guessed["outcome"] is not Outcome.UNSCORED:
                    grade["best_guess_right"] = guessed["outcome"] is Outcome.RIGHT
        return grade

    def _grade_answer(self, example: dspy.Example, answer: str | None, prediction: Any) -> dict[str, Any]:
        if self.metric:
            return grade_by_metric(self.metric, as_given(example), prediction)
        gold, task = text_or_none(example.get("answer")), example.get("task") or MathTask()
        grade = grade_by_task(task, example["problem"], gold, answer)
        if grade["outcome"] is Outcome.UNGRADABLE and self.judge and gold and (said := graded_part(answer, task)):
            outcome = judge_answer(self.judge, example["problem"], gold, said)
            return grade | {"outcome": outcome, "judged": outcome is not Outcome.UNGRADABLE}
        return grade


def new_record(place: Place, example: dspy.Example, **fields: Any) -> Record:
    """A record of this problem."""
    epoch, index = place
    task = example.get("task") or MathTask()
    if isinstance(task, TextTask):  # Grading does not need its passages.
        task = task.model_copy(update={"passages": ()})
    return Record(
        index=index,
        epoch=epoch,
        id=text_or_none(example.get("id")) or str(index + 1),
        problem=example["problem"],
        task=task_to_dict(task),
        gold=text_or_none(example.get("answer")),
        subject=text_or_none(example.get("subject")),
        level=text_or_none(example.get("level")),
        **fields,
    )


def _beyond_answer(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields as JSON values, unless they are only an `answer` that the record keeps as text."""
    is_text = fields.keys() == {"answer"} and isinstance(fields["answer"], str | None)
    return {} if is_text else as_json(fields)


def _seconds_since(started: float) -> float:
    return round(time.monotonic() - started, 3)


def _describe(error: Exception, models: list[dspy.BaseLM]) -> str:
    """An error's text, without keys and addresses."""
    text = str(error) if isinstance(error, MetareasonError) else f"{type(error).__name__}: {error}"
    for lm in filter(None, [dspy.settings.lm, *models]):
        text = without_keys(text, lm)
    return _ADDRESS.sub("[address]", text[:_LONGEST_ERROR])
