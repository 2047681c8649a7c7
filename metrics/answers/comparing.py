"""Whether two forms say the same."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from metareason.metrics import symbolic
from metareason.metrics.answers.forms import (
    Choice,
    Clock,
    Form,
    Named,
    Numeral,
    Ordered,
    Quantity,
    Relation,
    Unordered,
    Words,
)
from metareason.metrics.answers.notation import exact, split
from metareason.metrics.answers.quantities import same_quantity
from metareason.metrics.answers.tolerance import Tolerance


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
class Comparison:
    """Compares two forms, part by part. The gold one always comes first."""

    tolerance: Tolerance | None

    def accepts(self, gold: Form, given: Form) -> bool:
        """Whether a whole answer is right."""
        if isinstance(gold, Ordered) and gold.names and len(set(gold.items)) == 1 and isinstance(given, Quantity):
            gold = gold.items[0]  # x = y = z = 1
        pairs = [(a, b) for a in self._spellings(gold) for b in self._spellings(given)]
        return any(self.same(a, b) or self._works_out(a, b) for a, b in pairs)

    def _spellings(self, form: Form) -> Sequence[Form]:
        """The form, and its items too if they are one value written in several ways, as in "1/2 or 0.5"."""
        value = form.value if isinstance(form, Named) else form
        items = value.items if isinstance(value, Unordered) else ()
        alike = len(set(items)) == len(items) and all(self.same(item, items[0]) for item in items[1:])
        return [form, *items] if alike else [form]

    def same(self, gold: Form, given: Form) -> bool:
        if gold == given:
            return True
        if type(gold) is type(given):
            return self._same_kind(gold, given)
        for point, listed in ((gold, given), (given, gold)):
            if isinstance(point, Ordered) and point.names and isinstance(listed, Unordered):  # "a=3, b=7" and "3, 7"
                # A maximum and a minimum, or the roots x_1 and x_2, may be listed in any order.
                loose = point is given and all(len(name) > 1 for name in point.names)
                ours, theirs = (point, listed) if point is gold else (listed, point)
                return (self._in_any_order if loose else self._in_order)(ours.items, theirs.items)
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
                if a.names and b.names:
                    by_name = dict(zip(b.names, b.items, strict=True))
                    return {*a.names} == {*b.names} and self._in_order(a.items, [by_name[name] for name in a.names])
                return alike and self._in_order(a.items, b.items)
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
            case Choice(), Choice():
                return a.letter == b.letter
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

    def _works_out(self, gold: Form, given: Form) -> bool:
        """Whether the answer is an equation that only names the gold expression, or restates it in another form."""
        if not (isinstance(gold, Quantity) and isinstance(given, Relation) and given.sign == "="):
            return False
        left, right = ({*re.findall(r"\\[a-zA-Z]+|([a-zA-Z])", side)} - {""} for side in (given.left, given.right))
        names = not left & right if right else _names_a_number(given.left, left) and given.right != "0"
        return self.same(gold, Quantity(given.right)) and (names or self.same(gold, Quantity(given.left)))


def _names_a_number(side: str, variables: set[str]) -> bool:
    """Whether this is what a problem might ask for, as a+b is, and not one side of 2x = 6 or of x^2 + y^2 = 25."""
    plain = not re.search(r"\d", re.sub(r"_\{[^{}]*\}|\(\d+\)", "", side))
    return plain or (len(variables) > 1 and not variables & set("xyz"))


def _as_vector(latex: str, axes: str) -> list[Form]:
    """A sum such as i - 3j + 2k as its components."""
    terms = [re.fullmatch(rf"\+?(-?)(.*?)\*?([{axes}])", term) for term in split(r"(?<=.)(?=[-+])", latex)]
    components = {term[3]: term[1] + (term[2] or "1") for term in terms if term}
    if len(components) < max(2, len(terms)):
        return []
    return [Ordered(tuple(Quantity(components.get(axis, "0")) for axis in axes))]


def _recast(form: Form, like: Form) -> list[Form]:
    """What `form` may also be taken for, when it meets a form of another kind."""
    match form, like:
        case Named(), Relation():
            return [relation] if (relation := _relation(form)) else []
        case Named(), _:
            return [form.value]
        case Quantity(otherwise=Unordered() as listed), Unordered():
            return [listed]
        case Choice(), _:
            return [Quantity(form.letter), form.value]
        case Quantity(), Ordered() if not like.names and len(like.items) in (2, 3):
            return _as_vector(form.latex, "ijk"[: len(like.items)])
        case Numeral(), Quantity():  # Like a unit, a base may be left out.
            return [Quantity(form.digits)] if form.digits == like.latex else []
        case Clock(ratio=Quantity() as ratio), Quantity():
            return [ratio]
        case Clock(), Quantity() if form.minutes % 60 == 0 and not like.unit:
            return [Quantity(str(form.minutes // 60 % 12 or 12))]
    return []


def is_readable(form: Form) -> bool:
    """Whether code knows what the form means, and so may call it different from another."""
    match form:
        case Words():
            return not form.prose
        case Quantity():
            return exact(form.latex) is not None or bool(symbolic.ask("readable", form.latex))
        case Relation():
            return bool(symbolic.ask("readable", form.difference))
        case Named():
            return is_readable(form.value)
        case Ordered() | Unordered():
            return all(map(is_readable, form.items))
    return True
