"""One problem, from the program's call to its record."""

import re
import time
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError, LMError

from metareason.evaluate.grading import Metric, grade_by_metric, grade_by_task
from metareason.evaluate.judge import judge_answer
from metareason.evaluate.problems import Caller, prepare
from metareason.evaluate.records import Outcome, Place, Record
from metareason.metrics import TextTask
from metareason.metrics.scoring import graded_part
from metareason.metrics.stored_tasks import task_to_dict
from metareason.programs.core.steps import Step
from metareason.runtime.branches import one_problem
from metareason.runtime.budget import Meter
from metareason.runtime.calls import meaning, without_keys
from metareason.runtime.errors import BranchError, InputError, MetareasonError
from metareason.runtime.metering import every_call_metered, in_epoch

# A URL, a number such as 10.0.0.1, or a host with a port.
_ADDRESS = re.compile(r"\b\w+://\S+|\b\d{1,3}(\.\d{1,3}){3}(:\d+)?\b|\b(localhost|[\w-]+(\.[a-z][\w-]*)+):\d{2,5}\b")
_LONGEST_ERROR = 1000


@dataclass(frozen=True)
class Solver:
    """Solves and grades problems, on any thread or machine.

    Only `RunStopped` and `InputError`, which would meet every problem alike, are raised. Any other failure is recorded.
    """

    call: Caller
    judge: dspy.BaseLM | None
    metric: Metric | None = None

    def __call__(self, place: Place, example: dspy.Example) -> Record:
        fields: dict[str, Any] = {}
        program, judge, started = Meter(), Meter(), time.monotonic()
        # DSPy would keep every call in its history and trace, and memory would grow with the run.
        quiet = dspy.context(disable_history=True, trace=[])
        with quiet, every_call_metered() as models, one_problem(), in_epoch(place[0]):
            try:
                with program.running():
                    result = self._solve(example)
                fields |= fields_of(result, needs_answer=self.metric is None)
                fields["seconds"] = round(time.monotonic() - started, 3)
                with judge.running():
                    fields |= self._grade(example, fields["answer"], result)
                    if fields["answer"] is None and (guess := fields.get("best_guess")):
                        guessed = self._grade(example, guess, {**result, "answer": result["best_guess"]})
                        if guessed["outcome"] is not Outcome.UNSCORED:
                            fields["best_guess_right"] = guessed["outcome"] is Outcome.RIGHT
            except InputError:
                raise
            except Exception as error:  # noqa: BLE001  A user's module may raise anything.
                fields.setdefault("seconds", round(time.monotonic() - started, 3))
                fields |= {"outcome": Outcome.ERROR, "error": _describe(error, models)}
        usage = {"usage": program.usage, "judge_usage": judge.usage, "paid": program.paid + judge.paid}
        return new_record(place, example, **fields, **usage)

    def _solve(self, example: dspy.Example) -> Any:
        try:
            return self.call(example)
        except BranchError as error:  # Our programs survive these, and a plain module is scored as they would be.
            return {"answer": None, "stopped": str(error)}
        except AdapterParseError:
            return {"answer": None, "stopped": "the reply could not be parsed"}
        except LMError as error:  # From a call that went past the adapter.
            if dspy.settings.lm is None:
                raise
            raise meaning(error, dspy.settings.lm, "other") from None

    def _grade(self, example: dspy.Example, answer: str | None, result: Any) -> dict[str, Any]:
        if self.metric:
            prediction = result if isinstance(result, dspy.Example) else _as_prediction(result)
            return grade_by_metric(self.metric, example, None if answer is None else prediction)
        gold, task = _text(example.get("answer")), example["task"]
        grade = grade_by_task(task, gold, answer)
        if grade["outcome"] is Outcome.UNGRADABLE and self.judge and gold and (said := graded_part(answer, task)):
            outcome = judge_answer(self.judge, example["problem"], gold, said)
            return grade | {"outcome": outcome, "judged": outcome is not Outcome.UNGRADABLE}
        return grade


def solve_once(program: dspy.Module, problem: str) -> dspy.Prediction:
    """Any module's result, with the fields that our programs give. Its failures are raised."""
    (example,) = prepare([{"problem": problem}])
    with every_call_metered(), one_problem(), Meter().running() as meter:
        result = Caller(program)(example)
    fields = {"solution": "", "votes": {}, "stopped": "", **fields_of(result, needs_answer=False)}
    return dspy.Prediction(**fields, usage=meter.usage, paid=meter.paid)


def _as_prediction(result: Any) -> dspy.Prediction:
    return dspy.Prediction(**result) if isinstance(result, dict) else dspy.Prediction(answer=result)


def _describe(error: Exception, models: list[dspy.BaseLM]) -> str:
    """An error's text, without keys and addresses."""
    text = str(error) if isinstance(error, MetareasonError) else f"{type(error).__name__}: {error}"
    for lm in filter(None, [dspy.settings.lm, *models]):
        text = without_keys(text, lm)
    return _ADDRESS.sub("[address]", text[:_LONGEST_ERROR])


def new_record(place: Place, example: dspy.Example, **fields: Any) -> Record:
    """A record of this problem."""
    (epoch, index), task = place, example["task"]
    if isinstance(task, TextTask):  # Grading does not need its passages.
        task = task.model_copy(update={"passages": ()})
    return Record(
        index=index,
        epoch=epoch,
        id=_text(example.get("id")) or str(index + 1),
        problem=example["problem"],
        task=task_to_dict(task),
        gold=_text(example.get("answer")),
        subject=_text(example.get("subject")),
        level=_text(example.get("level")),
        **fields,
    )


def fields_of(result: Any, needs_answer: bool) -> dict[str, Any]:
    """What a record keeps of a result. A user's module may use our fields' names for other things."""
    if not isinstance(result, dspy.Example | dict):
        return {"answer": _text(result)}
    names = list(result.keys())
    if "answer" not in names and (needs_answer or not names):
        raise MetareasonError(f"The program's result has no field named answer. It has {names}.")
    votes, steps, confidence = result.get("votes"), result.get("steps"), result.get("confidence")
    tally = isinstance(votes, dict) and all(isinstance(count, int) for count in votes.values())
    return {
        # A metric knows which fields matter. For the record, a signature's last output is its answer.
        "answer": _text(result["answer" if "answer" in names else names[-1]]),
        "confidence": confidence if isinstance(confidence, int | float) and 0 <= confidence <= 1 else None,
        "calibrated": result.get("calibrated") is True,
        "best_guess": _text(result.get("best_guess")),
        "solution": str(result.get("solution") or result.get("reasoning") or ""),
        "votes": {str(answer): count for answer, count in result["votes"].items()} if tally else {},
        "stopped": str(result.get("stopped") or ""),
        "steps": [step for step in steps if isinstance(step, Step)] if isinstance(steps, list | tuple) else [],
    }


def _text(value: Any) -> str | None:
    return None if value is None or not str(value).strip() else str(value)
