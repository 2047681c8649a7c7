"""Carrying a corrected value through the rest of the working, in code, so that no model need write it again."""

import re
from decimal import Decimal

from metareason.metrics.answers.extract import extract_answer
from metareason.metrics.checks.arithmetic import check_arithmetic

_NUMBER = re.compile(r"(?<![\w.])(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?(?!\d)")
_MOST_CORRECTIONS = 12


def carry_corrections(working: str, problem: str) -> str | None:
    """The working with each false equation put right and its value replaced wherever it is used later.

    None if that would be a guess: when a wrong value also stands for something else, or when the answer does not
    come out of the corrected equations.
    """
    carried: set[Decimal] = set()
    for _ in range(_MOST_CORRECTIONS):
        wrong = next((claim for claim in check_arithmetic(working) if not claim.holds), None)
        if wrong is None:
            answer = _only_number(extract_answer(working) or "")
            return working if answer and _value(answer) in carried else None
        before, after = working[: wrong.result_start], working[wrong.end :]
        old, new = _only_number(working[wrong.result_start : wrong.end]), _only_number(wrong.correction or "")
        if not (old and new) or _value(old) in numbers_in(f"{problem}\n{before}"):
            return None
        working = f"{before}{wrong.correction}{_replace(after, old, new)}"
        carried.add(_value(new))
    return None


def numbers_in(text: str) -> set[Decimal]:
    """The values of the numbers that are written in digits, without their signs."""
    return set(map(_value, _NUMBER.findall(text)))


def _replace(text: str, old: str, new: str) -> str:
    return _NUMBER.sub(lambda number: new if _value(number[0]) == _value(old) else number[0], text)


def _only_number(text: str) -> str | None:
    numbers = _NUMBER.findall(text)
    return numbers[0] if len(numbers) == 1 and not re.search("[-−–]", text) else None


def _value(number: str) -> Decimal:
    return Decimal(number.replace(",", ""))
