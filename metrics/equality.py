"""Whether two answers have the same value."""

import re
from enum import StrEnum
from fractions import Fraction


class Grade(StrEnum):
    """The verdict on an answer. `UNGRADABLE` means that the comparison ran out of time or memory."""

    RIGHT = "right"
    WRONG = "wrong"
    NO_ANSWER = "no_answer"
    UNGRADABLE = "ungradable"


def _value(text: object) -> object:
    text = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", str(text))
    text = re.sub(r"\\?\$|\s|(?<=\d),(?=\d{3}\b)", "", text).rstrip(".")
    return Fraction(text) if re.fullmatch(r"-?\d{1,99}(\.\d{1,99}|/[1-9]\d{0,99})?", text) else text.casefold()


def is_blank(answer: object) -> bool:
    return answer is None or not any(c.isalnum() for c in str(answer))


def grade(gold: object, answer: object) -> Grade:
    if is_blank(answer):
        return Grade.NO_ANSWER
    return Grade.RIGHT if _value(gold) == _value(answer) else Grade.WRONG


def equivalent(gold: object, answer: object) -> bool:
    """Whether `answer` has the value of `gold`."""
    return grade(gold, answer) is Grade.RIGHT
