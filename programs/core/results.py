"""A program's result in a notebook, and as JSON values."""

from html import escape
from typing import Any

import dspy

from metareason.programs.core.steps import Step
from metareason.runtime.usage import Usage


class Result(dspy.Prediction):
    """A prediction that a notebook shows with its tree."""

    def _repr_html_(self) -> str:
        rows = {name: self.get(name) for name in ("answer", "confidence", "votes", "stopped") if name in self}
        head = "".join(f"<b>{name}:</b> {escape(str(value))}<br>" for name, value in rows.items())
        return f"<div>{head}{''.join(map(_tree, self.get('steps') or ()))}</div>"


def _tree(step: object) -> str:
    if not isinstance(step, Step):  # A user's signature may have an output of the same name.
        return ""
    rejected = [f"Rejected: {tried.text} ({tried.reason})" for tried in step.rejected]
    text = "\n".join(filter(None, [*rejected, step.reason, step.text, step.output, step.error]))
    title = ": ".join(filter(None, [step.name or step.kind, step.answer or step.verdict]))
    body = f'<pre style="white-space:pre-wrap">{escape(text)}</pre>{"".join(map(_tree, step.children))}'
    return f'<details open style="margin-left:1em"><summary>{escape(title)}</summary>{body}</details>'


def result_to_json(result: dspy.Prediction) -> dict[str, Any]:
    """The fields of a result. Those that a user's own module leaves out are empty."""
    answer = result.get("answer")
    return {
        "answer": None if answer is None else str(answer),
        "solution": str(result.get("solution") or ""),
        "votes": dict(result.get("votes") or {}),
        "confidence": result.get("confidence"),
        "calibrated": bool(result.get("calibrated")),
        "best_guess": result.get("best_guess"),
        "stopped": str(result.get("stopped") or ""),
        "usage": result.get("usage", Usage()).model_dump(),
        "paid": result.get("paid", Usage()).model_dump(),
        "steps": [step.model_dump(exclude_defaults=True) for step in result.get("steps") or ()],
    }
