"""One problem, from the program's call to its record."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError, LMError

from metareason.evaluate.judge import judge_answer
from metareason.evaluate.metering import every_call_metered
from metareason.evaluate.problems import Caller
from metareason.evaluate.records import Outcome, Record
from metareason.metrics.scoring import graded_part
from metareason.programs.core.steps import Step
from metareason.runtime.branches import one_problem
from metareason.runtime.budget import Meter
from metareason.runtime.calls import meaning, without_keys
from metareason.runtime.errors import BranchError, InputError, MetareasonError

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

    def __call__(self, index: int, example: dspy.Example) -> Record:
        fields: dict[str, Any] = {}
        program, judge, started = Meter(), Meter(), time.monotonic()
        # DSPy would keep every call in its history and trace, and memory would grow with the run.
        quiet = dspy.context(disable_history=True, trace=[])
        with quiet, every_call_metered() as models, one_problem():
            try:
                with program.running():
                    fields |= self._answer(example)
                fields["seconds"] = round(time.monotonic() - started, 3)
                with judge.running():
                    fields |= self._grade(example, fields.get("answer"))
            except InputError:
                raise
            except Exception as error:  # noqa: BLE001  A user's module may raise anything.
                fields.setdefault("seconds", round(time.monotonic() - started, 3))
                fields |= {"outcome": Outcome.ERROR, "error": _describe(error, models)}
        usage = {"usage": program.usage, "judge_usage": judge.usage, "paid": program.paid + judge.paid}
        return new_record(index, example, **fields, **usage)

    def _answer(self, example: dspy.Example) -> dict[str, Any]:
        try:
            return _fields_of(self.call(example))
        except BranchError as error:  # Our programs survive these, and a plain module is scored as they would be.
            return {"stopped": str(error)}
        except AdapterParseError:
            return {"stopped": "the reply could not be parsed"}
        except LMError as error:  # From a call that went past the adapter.
            if dspy.settings.lm is None:
                raise
            raise meaning(error, dspy.settings.lm, "other") from None

    def _grade(self, example: dspy.Example, answer: str | None) -> dict[str, Any]:
        gold, task = _text(example.get("answer")), example["task"]
        if gold is None:
            return {"outcome": Outcome.UNSCORED}
        answer = graded_part(answer, task)
        outcome, judged = Outcome(task.grade(gold, answer).value), False
        if outcome is Outcome.UNGRADABLE and self.judge and answer:
            outcome = judge_answer(self.judge, example["problem"], gold, answer)
            judged = outcome is not Outcome.UNGRADABLE
        return {"outcome": outcome, "judged": judged, "scores": task.scores(gold, answer)}


def _describe(error: Exception, models: list[dspy.BaseLM]) -> str:
    """An error's text, without keys and addresses."""
    text = str(error) if isinstance(error, MetareasonError) else f"{type(error).__name__}: {error}"
    for lm in filter(None, [dspy.settings.lm, *models]):
        text = without_keys(text, lm)
    return _ADDRESS.sub("[address]", text[:_LONGEST_ERROR])


@contextmanager
def replies_on_disk_only() -> Iterator[None]:
    """A run asks nothing twice, so replies that DSPy kept in memory as well as on disk would only make it grow."""
    cache, in_memory = dspy.cache, dspy.cache.enable_memory_cache
    cache.enable_memory_cache = in_memory and not cache.enable_disk_cache
    try:
        yield
    finally:
        cache.enable_memory_cache = in_memory


def new_record(index: int, example: dspy.Example, **fields: Any) -> Record:
    """A record of this problem."""
    task = example["task"]
    return Record(
        index=index,
        id=_text(example.get("id")) or str(index + 1),
        problem=example["problem"],
        task={"kind": task.kind, **task.model_dump(mode="json", exclude_defaults=True, exclude={"passages"})},
        gold=_text(example.get("answer")),
        subject=_text(example.get("subject")),
        level=_text(example.get("level")),
        **fields,
    )


def _fields_of(result: Any) -> dict[str, Any]:
    """What a record keeps of a result. A user's module may use our fields' names for other things."""
    if not isinstance(result, dspy.Example | dict):
        return {"answer": _text(result)}
    if "answer" not in result:
        raise MetareasonError(f"The program's result has no field named answer. It has {list(result.keys())}.")
    votes, steps, confidence = result.get("votes"), result.get("steps"), result.get("confidence")
    tally = isinstance(votes, dict) and all(isinstance(count, int) for count in votes.values())
    return {
        "answer": _text(result["answer"]),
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
