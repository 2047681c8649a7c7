"""Carrying a corrected value through the rest of the working, where code can show that the answer depends on it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

from metareason.metrics.answers.extract import extract_answer
from metareason.metrics.checks.arithmetic import Claim, check_arithmetic, claims
from metareason.metrics.checks.passage import NUMBER, Passage, number_value, numbers_in, sets_own_rules
from metareason.metrics.checks.quotations import is_quoted
from metareason.metrics.checks.sides import equations
from metareason.metrics.checks.tokens import Token, tokenize
from metareason.metrics.checks.values import evaluate

# Numbers that a problem may give in words, or that everyone knows.
_COMMON = frozenset(map(Decimal, [*range(11), 12, 24, 60, 100, "0.25", "0.5"]))
_MOST_CORRECTIONS = 12
_LONGEST_SIDE = 40  # Tokens.
_SIGNS = ("+", "-", "*", "/")


class _GuessError(Exception):
    """Code cannot show what depends on what."""


def carry_corrections(working: str, problem: str) -> str | None:
    """The working with each false equation put right, and its value replaced wherever it is used later.

    None unless the answer is the result of a chain of equations that leads from a corrected value.
    """
    answer = _only_number(extract_answer(working) or "")
    if answer is None or sets_own_rules(problem):
        return None
    carrier = _Carrier(problem, number_value(answer))
    try:
        carried = "".join(carrier.rewrite(working))
    except _GuessError:
        return None
    return carried if carrier.answer in carrier.corrections else None


class _Carrier:
    """One pass over the equations of a working.

    Attributes:
        seen: Every number so far.
        derived: The problem's numbers, and what equations have made of those alone.
        corrections: What now stands for each wrong value.
    """

    def __init__(self, problem: str, answer: Decimal) -> None:
        self.answer = answer
        self.seen = numbers_in(problem)
        self.derived = self.seen | {number / 100 for number in self.seen} | _COMMON
        self.corrections: dict[Decimal, str] = {}

    def rewrite(self, working: str) -> Iterator[str]:
        done = 0
        for claim in claims(working):
            if not claim.holds and is_quoted(claim):
                continue
            if claim.start >= done:
                yield self._prose(working[done : claim.start], numbers_in(claim.text))
            yield self._replaced(working[max(done, claim.start) : claim.result_start])
            yield self._result(claim, Passage.around(working, claim.start, claim.end))
            done = claim.end
        yield self._prose(working[done:], set())

    def _replaced(self, text: str) -> str:
        self.seen |= numbers_in(text)
        return NUMBER.sub(lambda number: self.corrections.get(number_value(number[0]), number[0]), text)

    def _prose(self, text: str, restated: set[Decimal]) -> str:
        """Words may mention a wrong value. A calculation may use it only if an equation on its line restates it."""
        last_line = text.rfind("\n")
        for number in NUMBER.finditer(text):
            value = number_value(number[0])
            if (
                value in self.corrections
                and _is_operand(number)
                and (number.start() < last_line or value not in restated)
            ):
                raise _GuessError
        return self._replaced(text)

    def _result(self, claim: Claim, passage: Passage) -> str:
        """The right side of a claim, as it is once its left side has the corrected values."""
        cut = claim.result_start - claim.start
        left, right = claim.text[:cut], claim.text[cut:]
        operands, stated = numbers_in(left), _only_number(right)
        is_derived, depends = operands <= self.derived, bool(operands & self.corrections.keys())
        if is_derived:
            self.derived |= numbers_in(right)
        if claim.holds and not depends:
            if numbers_in(right) & self.corrections.keys():  # The same number, for another reason.
                raise _GuessError
            return self._replaced(right)
        if claim.holds and stated is None and numbers_in(right) & self.corrections.keys():
            return self._replaced(right)  # A link of a chain, which passes the value on.

        redone = check_arithmetic(f": {self._replaced(left)}{right}")  # A minus that opened the text would be a bullet.
        if len(redone) == 1 and redone[0].holds:
            return right
        new = _only_number(redone[0].correction or "") if len(redone) == 1 else None
        if not stated or not new or len(self.corrections) == _MOST_CORRECTIONS:
            raise _GuessError
        old = number_value(stated)
        if old in self.seen or passage.is_corrected():
            raise _GuessError
        # A writer who knows the answer may fit an equation to it, and then the slip is on the left.
        if old == self.answer and not claim.holds and (not is_derived or _may_be_miscopied(claim, old, passage)):
            raise _GuessError
        self.corrections[old] = new
        return redone[0].correction or right


def _may_be_miscopied(claim: Claim, stated: Decimal, passage: Passage) -> bool:
    """Whether the left side is a formula from memory, or would give the stated number after one small change."""
    left = next((equation.left for equation in equations(tokenize(claim.text))), [])
    if len(left) > _LONGEST_SIDE or any(token.kind in ("^", "sqrt") for token in left):
        return True
    wanted = Fraction(stated) / (100 if claim.text.endswith("%") else 1)
    return any(evaluate(side) == wanted for side in _changed(left, numbers_in(passage.before)))


def _changed(side: list[Token], numbers: set[Decimal]) -> Iterator[list[Token]]:
    """The side with another sign, without one of its terms, or with another of the numbers."""
    for at, token in enumerate(side):
        if token.kind in _SIGNS:
            yield from ([*side[:at], replace(token, kind=sign), *side[at + 1 :]] for sign in _SIGNS)
            yield side[:at] + side[at + 2 :]
        elif token.kind == "number":
            yield from ([*side[:at], replace(token, value=Fraction(other)), *side[at + 1 :]] for other in numbers)


def _is_operand(number: re.Match[str]) -> bool:
    text = number.string
    before, after = text[max(0, number.start() - 12) : number.start()], text[number.end() : number.end() + 12]
    return bool(
        re.search(r"[\d)a-z] ?(?:[-+*×/÷^]|\\times|\\cdot) ?\$?\Z", before) or re.match(r" ?[-+*×/÷^] ?[\d($]", after)
    )


def _only_number(text: str) -> str | None:
    numbers = NUMBER.findall(text)
    return numbers[0] if len(numbers) == 1 and not re.search("[-−–]", text) else None
