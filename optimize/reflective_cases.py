"""What a writer of instructions is shown: one call of a predictor, with all the feedback that there is on it."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import dspy

from metareason.evaluate.grading import Metric
from metareason.evaluate.problems import as_given
from metareason.evaluate.records import Record
from metareason.optimize.calls import JudgedCall
from metareason.runtime.dspy_compat import input_keys
from metareason.runtime.errors import InputError, RunStopped

# The parts of a case, each a text or some texts by name. GEPA lays them out under headings.
Case = dict[str, dict[str, str]]

_NO_LABELS = {"problem", "question", "task", "id", "subject", "level", "solution"}
_SHORTEST_CLIP = 40


def most_telling(calls: Sequence[JudgedCall]) -> JudgedCall:
    """The call to learn from: the first with a known fault, or else the first that lost."""
    return min(calls, key=lambda call: (not call.faults, call.led_right))


def case_of(call: JudgedCall, example: dspy.Example, record: Record, feedback: str) -> Case:
    """A call with its faults, the metric's `feedback`, the example's labels and any reference solution."""
    given = as_given(example)
    unlabelled = {*input_keys(given), *_NO_LABELS}
    labels = {name: value for name, value in given.items() if name not in unlabelled} | record.labels
    outcome = [f"The score was {record.score:g}."]
    if record.answer and record.answer not in map(str, call.outputs.values()):
        outcome.insert(0, f"The final answer was {record.answer}.")
    if record.error:
        outcome.insert(0, f"The run failed: {record.error}")
    said = {
        "On this reply": " ".join([*call.faults, *call.remarks]),
        "On the whole run": " ".join([*outcome, feedback]),
        **{f"The right {name}": value for name, value in labels.items()},
        "A reference solution": None if "solution" in {*labels, *input_keys(given)} else given.get("solution"),
    }
    return {"Inputs": _texts(call.inputs), "Generated Outputs": _texts(call.outputs), "Feedback": _texts(said)}


def feedback_on(
    name: str, predictor: dspy.Predict, call: JudgedCall, example: dspy.Example, record: Record, metric: Metric | None
) -> str:
    """What the metric says of this predictor, if it takes GEPA's five arguments. Otherwise, what it said of the run."""
    if metric is None or record.prediction is None or not call.outputs or not _takes_five_arguments(metric):
        return record.feedback
    own_trace = [(predictor, call.inputs, dspy.Prediction(**call.outputs))]
    try:
        given = metric(as_given(example), record.prediction, record.trace, name, own_trace)
    except RunStopped:  # A metric may call a model too.
        raise
    except Exception as error:  # noqa: BLE001  A user's metric may raise anything.
        raise InputError(f"The metric failed when asked about {name}: {type(error).__name__}: {error}") from None
    feedback = given.get("feedback") if isinstance(given, dspy.Example | dict) else None
    return str(feedback or record.feedback)


def clipped(case: Case, room: int) -> Case:
    """The case in about this many characters. Its longest texts lose their middles."""
    lengths = [len(text) for part in case.values() for text in part.values()]
    longest = room
    while longest > _SHORTEST_CLIP and sum(min(length, longest) for length in lengths) > room:
        longest = longest * 9 // 10
    return {title: {name: _clip(text, longest) for name, text in part.items()} for title, part in case.items()}


def _clip(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest // 2]} [...] {text[-longest // 2 :]}"


def _texts(fields: Mapping[str, Any]) -> dict[str, str]:
    """The fields that are not blank. Only the kind of an image or a file is shown, since its text is its bytes."""
    texts = {}
    for name, value in fields.items():
        text = f"[{type(value).__name__}]" if isinstance(value, dspy.Image | dspy.Audio | dspy.File) else str(value)
        if value is not None and text.strip():
            texts[name] = text
    return texts


def _takes_five_arguments(metric: Metric) -> bool:
    try:
        inspect.signature(metric).bind(*range(5))
    except (TypeError, ValueError):
        return False
    return True
