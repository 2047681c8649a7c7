"""A conversation as a problem, and what counts as its answer."""

import re
from collections.abc import Sequence

from metareason.metrics import MathTask
from metareason.metrics.answers.extract import last_line, statements
from metareason.metrics.answers.notation import unwrap
from metareason.metrics.answers.sentences import short_answer

PROSE = "(prose)"
"""What a reply with no short answer votes for. Such replies agree with each other, so a program stops early."""

_NOW = "The problem to solve now:\n"
_DSPY_ASKS = "Output format (replace placeholders):"
_PROGRAM = re.compile(r"(?s)```.*?(?:```|\Z)")
_RESULT = re.compile(r"=[\s$€£*(-]{0,9}(?:\d|\\[a-z])")


def dspy_fields(problem: str) -> list[str]:
    """The output fields that a `dspy.Predict` or `dspy.ChainOfThought` asks for, if a result can fill them."""
    _, asks, request = problem.rpartition(_DSPY_ASKS)
    fields = re.findall(r"(?m)^<(\w+)>$", request) if asks else []
    return fields if fields[:-1] in ([], ["reasoning"], ["plan"]) else []


def with_transcript(earlier: Sequence[str], problem: str) -> str:
    """The problem, after whatever was said before it."""
    return "\n\n".join(["Earlier in this conversation:", *earlier, _NOW + problem]) if earlier else problem


class OpenTask(MathTask):
    """Any question. A reply that calculates is read as mathematics, and no number is picked out of any other."""

    def extract(self, text: str) -> str | None:
        stated = next(statements(text or ""), None)
        if stated and stated.boxed:
            return unwrap(stated.text).strip() if re.fullmatch(r"\\text\w*\{[^{}]*\}", stated.text) else stated.text
        if _calculates(text or "") and (value := super().extract(text)):
            return value
        if stated:
            return short_answer(stated.text, words=False) or stated.text
        last = last_line(text or "")
        return last and (short_answer(last, words=False) or PROSE)

    def doubt(self, problem: str, working: str, answer: str) -> str | None:
        return super().doubt(problem.rpartition(_NOW)[2], working, answer)  # Earlier messages asked other things.


def _calculates(text: str) -> bool:
    return bool(_RESULT.search(_PROGRAM.sub("", text)))
