"""Telling an answer from the question's own expression or list, given back. The two can have the same value."""

import re

from metareason.metrics.answers.notation import latex, split, tidy
from metareason.metrics.answers.spans import spans


def _terms(text: str) -> list[str]:
    return re.findall(r"\d+(?:\.\d+)?|\\(?!frac)[a-zA-Z]+|[a-zA-Z]|[-+^!|,]", latex(tidy(text)))


def is_copied(problem: str, gold: str, answer: str) -> bool:
    """Whether the answer is written as an expression of the problem is, and the gold answer is written otherwise."""
    given = _terms(answer)
    if len(given) < 2 or given == _terms(gold):
        return False
    return any(_terms(side) == given for span in spans(problem) for side in split("=", span.text))
