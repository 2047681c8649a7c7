"""The verdict on a short answer."""

import math
import re
from enum import StrEnum
from functools import lru_cache

from metareason.metrics import symbolic
from metareason.metrics.answers.comparing import Comparison, is_readable
from metareason.metrics.answers.notation import tidy
from metareason.metrics.answers.reading import read
from metareason.metrics.answers.refusals import is_refusal
from metareason.metrics.answers.tolerance import Tolerance
from metareason.metrics.answers.variables import split_conditions, with_letters_of

MAX_CHARACTERS = 2000


class Grade(StrEnum):
    """The verdict on an answer. Only `RIGHT` is true.

    It is `UNGRADABLE` if there is no gold answer, or code cannot read one of the two.
    """

    RIGHT = "right"
    WRONG = "wrong"
    NO_ANSWER = "no_answer"
    UNGRADABLE = "ungradable"

    def __bool__(self) -> bool:
        return self is Grade.RIGHT


def as_text(answer: object) -> str:
    """An answer as text. Data files and programs also give numbers, and None for nothing."""
    return "" if answer is None or (isinstance(answer, float) and math.isnan(answer)) else str(answer).strip()


def _is_empty(text: str) -> bool:
    if "\\" in text and len(text) <= MAX_CHARACTERS:
        text = tidy(text)
    return not re.search(r"[^\W_]|[∅∞⦃]", text)


def is_blank(answer: object) -> bool:
    """Whether this is no answer at all: None, a refusal, or only space, punctuation and empty markup."""
    text = as_text(answer)
    return _is_empty(text) or (len(text) <= MAX_CHARACTERS and is_refusal(tidy(text)))


def _compare(gold: str, answer: str, tolerance: Tolerance | None) -> Grade:
    """The verdict on two tidy answers."""
    gold, demanded = split_conditions(gold)
    answer, assumed = split_conditions(answer)
    # Only the gold may offer alternatives: an answer is held to its first.
    accepted, given = read(gold, gold=True), read(with_letters_of(gold, answer))[0]
    verdict = Grade.WRONG
    for form in accepted:
        try:
            if Comparison(tolerance).accepts(form, given):
                # Like a unit, a condition on one side only is ignored.
                return Grade.UNGRADABLE if demanded and assumed and demanded != assumed else Grade.RIGHT
        except symbolic.TooHardError:
            verdict = Grade.UNGRADABLE
    return verdict if is_readable(given) and any(map(is_readable, accepted)) else Grade.UNGRADABLE


@lru_cache(maxsize=16384)
def _grade(gold: str, answer: str, tolerance: Tolerance | None) -> Grade:
    if _is_empty(answer) or (is_blank(answer) and not is_refusal(tidy(gold))):  # A gold answer may be "unknown".
        return Grade.NO_ANSWER
    if _is_empty(gold):
        return Grade.UNGRADABLE
    if gold == answer:
        return Grade.RIGHT
    try:
        return _compare(tidy(gold), tidy(answer), tolerance)
    except (symbolic.TooHardError, RecursionError):
        return Grade.UNGRADABLE


def grade(gold: object, answer: object, tolerance: Tolerance | None = None) -> Grade:
    """Compare a short answer with the gold one, and tell a wrong answer from one that could not be graded."""
    expected, given = as_text(gold), as_text(answer)
    if max(len(expected), len(given)) <= MAX_CHARACTERS:
        return _grade(expected, given, tolerance)
    return Grade.NO_ANSWER if is_blank(given) else Grade.RIGHT if expected == given else Grade.UNGRADABLE


def equivalent(gold: object, answer: object) -> bool:
    """Whether the short answer `answer` has the value of `gold`. False, too, if that could not be decided.

    Example:
        >>> equivalent("$70,000", "70000"), equivalent("5 m", "5 cm")
        (True, False)
    """
    return grade(gold, answer) is Grade.RIGHT
