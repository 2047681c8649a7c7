"""A conversation as a problem, and what counts as its answer."""

import re
from collections.abc import Sequence

from metareason.metrics import MathTask
from metareason.metrics.answers.boxes import boxes
from metareason.metrics.answers.extract import last_line, statements
from metareason.metrics.answers.refusals import is_refusal
from metareason.metrics.answers.sentences import short_answer

PROSE = "(prose)"
"""What a reply with no short answer votes for. Such replies agree with each other, so a program stops early."""

_NOW = "The problem to solve now:\n"
_DSPY_ASKS = "Output format (replace placeholders):"
_CODE = re.compile(r"(?s)```.*?(?:```|\Z)|`[^`\n]*`")
# An operation on two numbers, and its result. A setting such as "retries = 3" has no operation.
_CALCULATION = re.compile(
    r"\d[^\d=\n]{0,20}?(?:[-−+*/×÷·^]|\bx\b|\\(?:times|cdot|div)|\}\{)[\s$€£({\\]{0,9}\d[^=\n]{0,60}="
    r"(?=[\s$€£*\\]{0,9}?(-?\d+(?:[,./]\d+)*|-?\\d?frac\{\d+\}\{\d+\}))"
)
_TEXT = re.compile(r"\\(?:text\w*|mbox)\{([^{}]*)\}")
_LAYOUT = re.compile(r"\\begin\{array\}\{\w+\}|\\(?:begin|end)\{\w+\*?\}|(?<!\\)&")
_MOST_WORDS = 4  # Replies never agree on more than a name, so a vote on a sentence would use every attempt.
_OPENING, _CLOSING = re.compile(r"(?:\$\$?|\\[(\[])\s{0,9}\Z"), re.compile(r"\s{0,9}(?:\$\$?|\\[)\]])")
_EMPTY_BOX = re.compile(r"(?m)^[$\\(\[ ]{0,9}\\boxed\{ ?\}[$\\)\] ]{0,9}\s*\Z")


def dspy_fields(problem: str) -> list[str]:
    """The output fields that a `dspy.Predict` or `dspy.ChainOfThought` asks for, if a result can fill them."""
    _, asks, request = problem.rpartition(_DSPY_ASKS)
    fields = re.findall(r"(?m)^<(\w+)>$", request) if asks else []
    return fields if fields[:-1] in ([], ["reasoning"], ["plan"]) else []


def with_transcript(earlier: Sequence[str], problem: str) -> str:
    """The problem, after whatever was said before it."""
    return "\n\n".join(["Earlier in this conversation:", *earlier, _NOW + problem]) if earlier else problem


class OpenTask(MathTask):
    """Any question. Its answer is a value or a name that the reply states, or that it calculates and ends on."""

    def extract(self, text: str) -> str | None:
        if not last_line(text or ""):
            return None
        said = _CODE.sub("", text)
        results = _CALCULATION.findall(said)[-20:]
        if stated := next(statements(text), None):
            words = _in_words(stated.text)
            if words and not results and (is_refusal(words) or len(re.findall(r"[^\W\d]{2,}", words)) > _MOST_WORDS):
                return PROSE  # Every prompt asks for a box, so a model boxes a poem or a summary too.
            if stated.boxed:
                return words if _TEXT.fullmatch(stated.text) and words else stated.text
            return (results and super().extract(text)) or short_answer(stated.text, words=False) or stated.text
        last = last_line(said) or ""
        if value := short_answer(last, words=False):
            return value
        value = super().extract(last) if results else None
        return value if value and any(self.same(value, result) for result in results) else PROSE

    def doubt(self, problem: str, working: str, answer: str) -> str | None:
        return super().doubt(problem.rpartition(_NOW)[2], working, answer)  # Earlier messages asked other things.


def unboxed(prose: str) -> str:
    """Prose without the box that only our prompt asked for. Its words stay."""
    box = next(reversed(boxes(prose)), None)
    if not box or not (words := _in_words(box.text)):
        return _EMPTY_BOX.sub("", prose)
    before, after = prose[: box.start], prose[box.end :]
    if (opening := _OPENING.search(before)) and (closing := _CLOSING.match(after)):
        before, after = before[: opening.start()], after[closing.end() :]
    return before + words + after


def _in_words(latex: str) -> str | None:
    """The text that LaTeX sets, line by line, or None if it holds a formula."""
    lines = re.split(r"\\\\|\n", _TEXT.sub(r"\1", _LAYOUT.sub("", latex)))
    words = "\n".join(filter(None, map(str.strip, lines)))
    return None if re.search(r"\\[a-zA-Z]|[=^]", words) else re.sub(r"\\([ &%$#_])", r"\1", words)
