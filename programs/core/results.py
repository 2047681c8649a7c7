"""A program's result as JSON values."""

from typing import Any

import dspy

from metareason.runtime.usage import Usage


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
