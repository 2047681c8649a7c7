"""Whether two answers have the same value."""

import math
import re
from collections.abc import Sequence
from enum import StrEnum
from fractions import Fraction
from functools import lru_cache

from metareason.metrics import symbolic
from metareason.metrics.answers.forms import Clock, Form, Named, Numeral, Ordered, Quantity, Relation, Unordered, read
from metareason.metrics.answers.notation import tidy
from metareason.metrics.answers.units import Unit

MAX_CHARACTERS = 2000
_FLOAT_ERROR = 1e-13
_DECIMAL = r"(?:\d+\.?\d*|\.\d+)"


class Grade(StrEnum):
    """The verdict on an answer. `UNGRADABLE` means that there is no gold answer, or that a limit was reached."""

    RIGHT = "right"
    WRONG = "wrong"
    NO_ANSWER = "no_answer"
    UNGRADABLE = "ungradable"


def _exact(latex: str) -> Fraction | None:
    """The value of a plain number. Most answers are one, and need no SymPy."""
    sign, text = (-1, latex[1:]) if latex.startswith("-") else (1, latex)
    if match := re.fullmatch(rf"({_DECIMAL})(?:\*10\^\{{([-+]?\d{{1,3}})\}})?", text):
        return sign * Fraction(match[1]) * Fraction(10) ** int(match[2] or 0)
    if match := re.fullmatch(r"(\d*)\.(\d*)\\(?:overline|bar)\{?(\d+)\}?", text):
        repeating = Fraction(int(match[3]), 10 ** len(match[3]) - 1)
        return sign * (int(match[1] + match[2] or 0) + repeating) / 10 ** len(match[2])
    match = re.fullmatch(rf"(\d*)\\frac\{{({_DECIMAL})\}}\{{({_DECIMAL})\}}", text)
    if (match := match or re.fullmatch(rf"()({_DECIMAL})/({_DECIMAL})", text)) and Fraction(match[3]):
        return sign * (int(match[1] or 0) + Fraction(match[2]) / Fraction(match[3]))
    return None


def _is_float(latex: str) -> bool:
    """Whether a program printed this, as in 0.30000000000000004. Any shorter decimal is taken to be exact."""
    match = re.fullmatch(r"-?(\d+\.\d{8,17})(?:\*10\^\{.*\})?|-?(0\.0+\d{14,17})", latex)
    return match is not None and len((match[1] or match[2]).replace(".", "").lstrip("0")) >= 15


def _same_value(a: str, b: str, ratio: Fraction) -> bool:
    """Whether a = ratio * b."""
    if a == b and ratio == 1:
        return True
    tolerance = _FLOAT_ERROR if _is_float(a) or _is_float(b) else 0
    x, y = _exact(a), _exact(b)
    if x is not None and y is not None:
        return abs(x - ratio * y) <= Fraction(tolerance) * abs(x)
    scaled = b if ratio == 1 else rf"\frac{{{ratio.numerator}}}{{{ratio.denominator}}}*({b})"
    return bool(a and b) and symbolic.holds("equal", a, scaled, tolerance)


def _measures(unit: Unit | None, dimension: str) -> bool:
    return unit is not None and unit.measures(dimension)


def _same_quantity(a: Quantity, b: Quantity) -> bool:
    if a.unit or b.unit:
        a, b = (x.otherwise if isinstance(x.otherwise, Quantity) else x for x in (a, b))
    if _measures(b.unit, "percent") or _measures(b.unit, "degree"):
        a, b = b, a
    ratio = Fraction(b.factor, a.factor)
    if _measures(a.unit, "percent") and not b.unit and _same_value(a.latex, b.latex, 100 * ratio):
        return True
    if _measures(a.unit, "degree") and r"\pi" in b.latex and (not b.unit or _measures(b.unit, "radian")):
        return _same_value(rf"({a.latex})*\pi", b.latex, 180 * ratio) or (not b.unit and a.latex == b.latex)
    if a.unit and b.unit:
        if a.unit.clashes(b.unit):
            return False
        ratio *= b.unit.size / a.unit.size if a.unit.dimensions == b.unit.dimensions else 1
    return _same_value(a.latex, b.latex, ratio)


def _in_order(a: Sequence[Form], b: Sequence[Form]) -> bool:
    return len(a) == len(b) and all(map(_same, a, b))


def _in_any_order(a: Sequence[Form], b: Sequence[Form]) -> bool:
    if len(a) != len(b):
        return False
    unmatched = list(b)
    for item in sorted(a, key=lambda item: item not in b):
        partner = item if item in unmatched else next((other for other in unmatched if _same(item, other)), None)
        if partner is None:
            return False
        unmatched.remove(partner)
    return True


def _relation(form: Form) -> Relation | None:
    if isinstance(form, Named) and isinstance(form.value, Quantity):
        return Relation(form.name, form.value.latex, "=")
    return form if isinstance(form, Relation) else None


def _same_relation(a: Form, b: Form) -> bool:
    x, y = _relation(a), _relation(b)
    if x is None or y is None or x.sign != y.sign:
        return False
    return symbolic.holds("proportional", x.difference, y.difference, x.sign in "<≤")


def _same_kind(a: Form, b: Form) -> bool:
    match a, b:
        case Quantity(), Quantity():
            return _same_quantity(a, b)
        case Ordered(), Ordered():
            brackets = {a.brackets, b.brackets}
            alike = len(brackets) == 1 or brackets in ({"", "()"}, {"", "[]"})
            return alike and (a.names == b.names or not (a.names and b.names)) and _in_order(a.items, b.items)
        case Unordered(), Unordered():
            return _in_any_order(a.items, b.items)
        case Named(), Named():
            # Two unknowns, or two functions, are different things. "y", "f(x)" and "area" may name the same one.
            if a.name == b.name or (
                len(a.name) != len(b.name) and max(len(a.name), len(b.name)) > 3 and "_" not in a.name + b.name
            ):
                return _same(a.value, b.value)
            return _same_relation(a, b)
        case Relation(), Relation():
            return _same_relation(a, b)
        case Clock(), Clock():
            return (a.minutes - b.minutes) % (720 if "bare" in (a.style, b.style) else 1440) == 0
    return False


def _stands_for(a: Form, b: Form) -> bool:
    """Whether `a` says what `b`, of another kind, says."""
    match a, b:
        case Named(), Relation():
            return _same_relation(a, b)
        case Named(), _:
            return _same(a.value, b)
        case Quantity(otherwise=Unordered() as listed), Unordered():
            return _same(listed, b)
        case Ordered(), Unordered():  # "a=3, b=7" and "3, 7"
            return bool(a.names) and _in_order(a.items, b.items)
        case Numeral(), Quantity():  # Like a unit, a base may be left out.
            return a.digits == b.latex
        case Clock(), Quantity():
            hour, minute = divmod(a.minutes, 60)
            return _same(a.ratio, b) if a.ratio else not minute and b == Quantity(str(hour % 12 or 12))
    return False


def _same(a: Form, b: Form) -> bool:
    if a == b:
        return True
    return _same_kind(a, b) if type(a) is type(b) else _stands_for(a, b) or _stands_for(b, a)


def _works_out(gold: Form, given: Form) -> bool:
    """Whether the answer is an equation that only names the gold expression, or restates it in another form."""
    if not (isinstance(gold, Quantity) and isinstance(given, Relation) and given.sign == "="):
        return False
    left, right = ({*re.findall(r"\\[a-zA-Z]+|([a-zA-Z])", side)} - {""} for side in (given.left, given.right))
    names = bool(right) and not left & right
    return _same(gold, Quantity(given.right)) and (names or _same(gold, Quantity(given.left)))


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
def _grade(gold: str, answer: str) -> Grade:
    if is_blank(answer):
        return Grade.NO_ANSWER
    if is_blank(gold):
        return Grade.UNGRADABLE
    if gold == answer:
        return Grade.RIGHT
    verdict = Grade.WRONG
    try:
        # Only the gold may offer alternatives: an answer is held to its first.
        accepted, given = read(gold, gold=True), read(answer)[0]
    except RecursionError:
        return Grade.UNGRADABLE
    for form in accepted:
        try:
            if _same(form, given) or _works_out(form, given):
                return Grade.RIGHT
        except (symbolic.TooHardError, RecursionError):
            verdict = Grade.UNGRADABLE
    return verdict


def grade(gold: object, answer: object) -> Grade:
    """Compare a short answer with the gold one, and tell a wrong answer from one that could not be graded."""
    expected, given = as_text(gold), as_text(answer)
    if max(len(expected), len(given)) <= MAX_CHARACTERS:
        return _grade(expected, given)
    return Grade.NO_ANSWER if is_blank(given) else Grade.RIGHT if expected == given else Grade.UNGRADABLE


def equivalent(gold: object, answer: object) -> bool:
    """Whether the short answer `answer` has the value of `gold`. False, too, if that could not be decided.

    Example:
        >>> equivalent("$70,000", "70000"), equivalent("5 m", "5 cm")
        (True, False)
    """
    return grade(gold, answer) is Grade.RIGHT
