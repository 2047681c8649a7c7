"""Whether two answers have the same value."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from metareason.metrics import symbolic
from metareason.metrics.answers.forms import Clock, Form, Named, Numeral, Ordered, Quantity, Relation, Unordered, read
from metareason.metrics.answers.notation import tidy
from metareason.metrics.answers.quantities import same_quantity
from metareason.metrics.answers.tolerance import Tolerance

MAX_CHARACTERS = 2000


class Grade(StrEnum):
    """The verdict on an answer. `UNGRADABLE` means that there is no gold answer, or that a limit was reached."""

    RIGHT = "right"
    WRONG = "wrong"
    NO_ANSWER = "no_answer"
    UNGRADABLE = "ungradable"


def _relation(form: Form) -> Relation | None:
    if isinstance(form, Named) and isinstance(form.value, Quantity):
        return Relation(form.name, form.value.latex, "=")
    return form if isinstance(form, Relation) else None


def _same_relation(a: Form, b: Form) -> bool:
    x, y = _relation(a), _relation(b)
    if x is None or y is None or x.sign != y.sign:
        return False
    return symbolic.holds("proportional", x.difference, y.difference, x.sign in "<≤")


@dataclass(frozen=True)
class _Comparison:
    """Compares two forms, part by part. The gold one always comes first."""

    tolerance: Tolerance | None

    def same(self, gold: Form, given: Form) -> bool:
        if gold == given:
            return True
        if type(gold) is type(given):
            return self._same_kind(gold, given)
        return any(self.same(form, given) for form in _recast(gold, given)) or any(
            self.same(gold, form) for form in _recast(given, gold)
        )

    def _same_kind(self, a: Form, b: Form) -> bool:
        match a, b:
            case Quantity(), Quantity():
                return same_quantity(a, b, self.tolerance)
            case Ordered(), Ordered():
                brackets = {a.brackets, b.brackets}
                alike = len(brackets) == 1 or brackets in ({"", "()"}, {"", "[]"})
                return alike and (a.names == b.names or not (a.names and b.names)) and self._in_order(a.items, b.items)
            case Unordered(), Unordered():
                return self._in_any_order(a.items, b.items)
            case Named(), Named():
                # Two unknowns, or two functions, are different things. "y", "f(x)" and "area" may name the same one.
                if a.name == b.name or (
                    len(a.name) != len(b.name) and max(len(a.name), len(b.name)) > 3 and "_" not in a.name + b.name
                ):
                    return self.same(a.value, b.value)
                return _same_relation(a, b)
            case Relation(), Relation():
                return _same_relation(a, b)
            case Clock(), Clock():
                return (a.minutes - b.minutes) % (720 if "bare" in (a.style, b.style) else 1440) == 0
        return False

    def _in_order(self, gold: Sequence[Form], given: Sequence[Form]) -> bool:
        return len(gold) == len(given) and all(map(self.same, gold, given))

    def _in_any_order(self, gold: Sequence[Form], given: Sequence[Form]) -> bool:
        if len(gold) != len(given):
            return False
        left = list(given)
        for item in sorted(gold, key=lambda item: item not in given):
            partner = item if item in left else next((other for other in left if self.same(item, other)), None)
            if partner is None:
                return False
            left.remove(partner)
        return True

    def works_out(self, gold: Form, given: Form) -> bool:
        """Whether the answer is an equation that only names the gold expression, or restates it in another form."""
        if not (isinstance(gold, Quantity) and isinstance(given, Relation) and given.sign == "="):
            return False
        left, right = ({*re.findall(r"\\[a-zA-Z]+|([a-zA-Z])", side)} - {""} for side in (given.left, given.right))
        names = bool(right) and not left & right
        return self.same(gold, Quantity(given.right)) and (names or self.same(gold, Quantity(given.left)))


def _recast(form: Form, like: Form) -> list[Form]:
    """What `form` may also be taken for, when it meets a form of another kind."""
    match form, like:
        case Named(), Relation():
            return [relation] if (relation := _relation(form)) else []
        case Named(), _:
            return [form.value]
        case Quantity(otherwise=Unordered() as listed), Unordered():
            return [listed]
        case Ordered(), Unordered() if form.names:  # "a=3, b=7" and "3, 7"
            return [Unordered(form.items)]
        case Numeral(), Quantity():  # Like a unit, a base may be left out.
            return [Quantity(form.digits)] if form.digits == like.latex else []
        case Clock(ratio=Quantity() as ratio), Quantity():
            return [ratio]
        case Clock(), Quantity() if form.minutes % 60 == 0 and not like.unit:
            return [Quantity(str(form.minutes // 60 % 12 or 12))]
    return []


def as_text(answer: object) -> str:
    """An answer as text. Data files and programs also give numbers, and None for nothing."""
    return "" if answer is None or (isinstance(answer, float) and math.isnan(answer)) else str(answer).strip()


def is_blank(answer: object) -> bool:
    """Whether this is no answer at all: None, or only space, punctuation and empty markup."""
    text = as_text(answer)
    if "\\" in text and len(text) <= MAX_CHARACTERS:
        text = tidy(text)
    return not re.search(r"[^\W_]|[∅∞⦃]", text)


@lru_cache(maxsize=16384)
def _grade(gold: str, answer: str, tolerance: Tolerance | None) -> Grade:
    if is_blank(answer):
        return Grade.NO_ANSWER
    if is_blank(gold):
        return Grade.UNGRADABLE
    if gold == answer:
        return Grade.RIGHT
    verdict, comparison = Grade.WRONG, _Comparison(tolerance)
    try:
        # Only the gold may offer alternatives: an answer is held to its first.
        accepted, given = read(gold, gold=True), read(answer)[0]
    except RecursionError:
        return Grade.UNGRADABLE
    for form in accepted:
        try:
            if comparison.same(form, given) or comparison.works_out(form, given):
                return Grade.RIGHT
        except (symbolic.TooHardError, RecursionError):
            verdict = Grade.UNGRADABLE
    return verdict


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
