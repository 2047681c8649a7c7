"""What an example holds, and how a set of them is identified."""

import hashlib
import json
import re
from collections.abc import Iterable
from typing import Any

import dspy

from metareason.metrics import MathTask, Task
from metareason.metrics.answers.boxes import boxed_answers, boxes
from metareason.metrics.answers.equality import equivalent

_CALCULATOR_NOTE = re.compile(r"<<[^<>\n=]*=[^<>\n]*>>")


def example(
    id: str,
    problem: str,
    answer: str | None,
    task: Task | None = None,
    *,
    solution: str | None = None,
    subject: str | None = None,
    level: str | None = None,
) -> dspy.Example:
    """A problem as an example. The optional fields are left out where they are empty."""
    optional = {
        "solution": _CALCULATOR_NOTE.sub("", solution or "").strip(),
        "subject": subject,
        "level": level,
    }
    return dspy.Example(
        id=id,
        problem=problem.strip(),
        task=task or MathTask(),
        answer=answer,
        **{name: value for name, value in optional.items() if value},
    ).with_inputs("problem", "task")


def split_answer(text: str, problem: str = "") -> tuple[str, str]:
    """The answer in `text` and the working that leads to it. A bare answer has no working.

    The answer is empty where a marker (`####` or `\\boxed`) is there but holds nothing usable.
    """
    working, marker, after = text.rpartition("####")
    after = after.strip()
    # With more lines after it and a box, the marker is a Markdown heading.
    if marker and not ("\n" in after and "\\boxed" in text):
        line = after.partition("\n")[0]
        return (boxed_gold(line) or line).strip(), working.strip()
    if "\\boxed" in text or "\\fbox" in text:
        return boxed_gold(text, problem), text
    return text, ""


def boxed_gold(solution: str, problem: str = "") -> str:
    """The answer that a reference solution ends on, in one box or in several that belong together, or else "".

    Boxes that restate one value count once. Different values are all required, even with "or" between them: a model
    that writes so is hedging, but an author is listing roots. If the `problem` asks for a list and the last box holds
    none, the solution has boxed each item where it found it.
    """
    if not (answers := boxed_answers(solution)):
        return ""
    found = boxes(solution)
    last = found[-1].text
    if "separated by commas" in problem and "," not in last:
        others = dict.fromkeys(box.text for box in found if not equivalent(last, box.text))
        return ", ".join([*others, last])
    if all(equivalent(last, box.text) for box in found[:-1] if box.start >= answers[-1].start):
        return last
    return answers[-1].text.replace(" or ", ", ")


def fingerprint(examples: Iterable[dspy.Example]) -> str:
    """A hash of the problems, tasks and answers, in order. Ids, solutions, subjects and levels do not count."""
    digest = hashlib.sha256()
    for item in examples:
        answer = item.get("answer")
        entry = [item["problem"], _describe(item.get("task") or MathTask()), None if answer is None else str(answer)]
        digest.update(json.dumps(entry, sort_keys=True).encode() + b"\n")
    return digest.hexdigest()


def _describe(task: Task) -> list[Any]:
    # Run folders store the hash. Leaving defaults out keeps it the same when a later release adds a field to a task.
    return [task.kind, task.model_dump(mode="json", exclude_defaults=True)]
