"""Reading an answer as a structure: a quantity, list, tuple, region, equation, time or phrase."""

import re
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import chain, pairwise
from typing import Literal

from metareason.metrics.answers import words as answer_words
from metareason.metrics.answers.measures import Measure, split_unit
from metareason.metrics.answers.notation import GREEK, closing, latex, outside_brackets, split, tidy


@dataclass(frozen=True)
class Quantity:
    """One expression. `otherwise` is the list that "100,200", or the length that "5m", may also be."""

    latex: str
    factor: int = 1
    unit: Measure | None = None
    otherwise: "Form | None" = None


@dataclass(frozen=True)
class Words:
    text: str


@dataclass(frozen=True)
class Numeral:
    digits: str
    base: int


@dataclass(frozen=True)
class Clock:
    """Minutes after midnight. A bare "4:30" may also be in the afternoon, or be the `ratio`."""

    minutes: int
    style: Literal["am/pm", "24-hour", "bare"]
    ratio: Quantity | None = None


@dataclass(frozen=True)
class Ordered:
    """A tuple, interval or matrix. `brackets` is empty for vectors and rows, which may be written in any."""

    items: tuple["Form", ...]
    brackets: str = ""
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Unordered:
    """A list, a set, or a union of intervals."""

    items: tuple["Form", ...]


@dataclass(frozen=True)
class Named:
    name: str
    value: "Form"


@dataclass(frozen=True)
class Relation:
    """An equation or inequality. `sign` is one of `=`, `≠`, `<` and `≤`."""

    left: str
    right: str
    sign: str

    @property
    def difference(self) -> str:
        return f"({self.left})-({self.right})"


Form = Quantity | Words | Numeral | Clock | Ordered | Unordered | Named | Relation

_VARIABLE = rf"(?:[a-zA-Z]|\\(?!pi)(?:{GREEK}))(?:_\{{?\w+\}}?)?"
_NAME = (
    rf"{_VARIABLE}|[fghpqrA-Z](?:\^\{{-1\}})?\([\w ,]+\)|(?:m? ?\\angle ?)?[A-Z]{{1,4}}|\\\w+\{{\w+\}}|[A-Za-z ]{{4,}}"
)
_SEPARATOR = r"[,;] ?(?:and |or )?| and | or "
_THOUSANDS = r"(?<![\d.])(?<!\d,)[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)"
_MATRIX = re.compile(
    r"(-?(?:[\d./]|\\frac|\\sqrt|[{}* ])*)[(\[]? ?\\begin\{(?:[pb]?matrix|array\}\{\w+)\}"
    r"((?:(?!\\begin).)*)\\end\{\w+\} ?[)\]]?"
)
_BELOW, _ABOVE = Quantity(r"-\infty"), Quantity(r"\infty")


def _interval(low: Form, high: Form, brackets: str) -> Ordered:
    return Ordered((low, high), ("(" if low == _BELOW else brackets[0]) + (")" if high == _ABOVE else brackets[1]))


def _is_interval(form: Form) -> bool:
    return isinstance(form, Ordered) and len(form.items) == 2 and bool(form.brackets)


def _union(parts: list[Form]) -> Form:
    """Join the intervals that touch."""
    parts = [item for part in parts for item in (part.items if isinstance(part, Unordered) else [part])]
    spans = [part for part in parts if isinstance(part, Ordered) and _is_interval(part)]
    for a, b in ((a, b) for a in spans for b in spans if a is not b):
        if a.items[1] == b.items[0] and a.brackets[1] + b.brackets[0] != ")(":
            joined = _interval(a.items[0], b.items[1], a.brackets[0] + b.brackets[1])
            return _union([joined, *(part for part in parts if part is not a and part is not b)])
    return parts[0] if len(parts) == 1 else Unordered(tuple(parts))


def _all_but(point: Form) -> Form:
    return Unordered((_interval(_BELOW, point, "()"), _interval(point, _ABOVE, "()")))


def _inequality(text: str, signs: str) -> Form:
    sides = split("[<>≤≥≠]", text)
    if set(signs) <= set(">≥"):
        sides, signs = sides[::-1], signs[::-1].replace(">", "<").replace("≥", "≤")
    variables = [i for i, side in enumerate(sides) if re.fullmatch(_VARIABLE, side)]
    others = re.sub(r"\\[a-zA-Z]+|sqrt|pi", "", " ".join(s for i, s in enumerate(sides) if i not in variables))
    if len(sides) == 3 and 1 in variables and set(signs) <= set("<≤"):
        brackets = "(["[signs[0] == "≤"] + ")]"[signs[1] == "≤"]
        return Named(sides[1], _interval(_form(sides[0]), _form(sides[2]), brackets))
    if len(sides) != 2:
        return Quantity(latex(text))
    if len(variables) != 1 or re.search("[a-df-zA-Z]", others):
        return Relation(latex(sides[0]), latex(sides[1]), signs)
    name, bound = sides[variables[0]], _form(sides[1 - variables[0]])
    if signs == "≠":
        return Named(name, _all_but(bound))
    low, high = (bound, _ABOVE) if variables[0] else (_BELOW, bound)
    return Named(name, _interval(low, high, "[]" if signs == "≤" else "()"))


def _point(named: list[Named]) -> Form:
    if len(named) == 1:
        return named[0]
    named = sorted(named, key=lambda item: item.name)
    return Ordered(tuple(item.value for item in named), names=tuple(item.name for item in named))


def _equation(sides: list[str]) -> Form:
    if len(sides) > 2 and all(re.fullmatch(_VARIABLE, side) for side in sides[:-1]):
        return _point([Named(latex(side), _form(sides[-1])) for side in sides[:-1]])
    if re.fullmatch(_NAME, sides[0]) or re.fullmatch(rf"{_VARIABLE}\([a-z]\)", sides[0]):
        return Named(latex(sides[0]), _form(sides[-1]))
    if re.fullmatch(rf"\({_VARIABLE}(?:, ?{_VARIABLE})+\)", sides[0]):
        names, value = split(",", sides[0][1:-1]), _form(sides[-1])
        if isinstance(value, Ordered) and len(value.items) == len(names):
            return _point([Named(latex(name), item) for name, item in zip(names, value.items, strict=True)])
        return value
    left, right = latex(sides[0]), latex(sides[-1])
    if not re.search("[a-zA-Z]", re.sub(r"\\[a-zA-Z]+", "", left)):  # A calculation, or "5 = x".
        return Named(right, _form(sides[0])) if re.fullmatch(_VARIABLE, right) else _form(sides[-1])
    if len(sides) > 2:  # Working that ends in a value, or else a line such as x/2 = y/3 = z.
        constant = not re.search("[a-zA-Z]", re.sub(r"\\(?:begin|end)\{\w+\}|\\[a-zA-Z]+", "", right))
        return _form(sides[-1]) if constant else Ordered(tuple(Quantity(latex(side)) for side in sides), "==")
    return Relation(left, right, "=")


def _listed(parts: list[str], conjunction: bool = False) -> Form:
    items = [_form(part) for part in parts]
    named = [item for item in items if isinstance(item, Named)]
    names = list(dict.fromkeys(item.name for item in named))
    if len(names) > 1:  # Solutions of a system: each gives every unknown once.
        points = [named[i : i + len(names)] for i in range(0, len(named), len(names))]
        if len(named) == len(items) and all({item.name for item in point} == set(names) for point in points):
            return _union([_point(point) for point in points])
        return Unordered(tuple(items))
    values = [item.value if isinstance(item, Named) else item for item in items]
    if all(re.search("[<>≤≥≠]", part) for part in parts) and len(named) == len(items):
        rays = sorted((v for v in values if isinstance(v, Ordered)), key=lambda ray: ray.items[0] == _BELOW)
        if conjunction and len(rays) == len(values) == 2 and (rays[0].items[1], rays[1].items[0]) == (_ABOVE, _BELOW):
            ends = rays[0].brackets[0] + rays[1].brackets[1]
            return Named(names[0], _interval(rays[0].items[0], rays[1].items[1], ends))
        if conjunction or any("≠" in part for part in parts):
            return Unordered(tuple(map(Words, sorted(map(latex, parts)))))
        return Named(names[0], _union(values))
    spread = [  # "±1" adds two items to a list, but a set within a set stays one.
        value.items if isinstance(value, Unordered) and part[0] not in "⦃{" else (value,)
        for part, value in zip(parts, values, strict=True)
    ]
    flat = Unordered(tuple(chain(*spread)))
    return Named(names[0], flat) if names else flat


def _bracketed(text: str) -> Form | None:
    inner, brackets = text[1:-1].strip(), text[0] + text[-1]
    if brackets in ("⦃⦄", "{}"):
        if builder := re.fullmatch(rf"{_VARIABLE}(?: ?∈ ?\\mathbb\{{R\}})? ?[|:](.+)", inner):
            return _form(builder[1])
        return _form(", ".join(dict.fromkeys(split(",", inner)))) if inner else Words(answer_words.NOTHING)
    if "&" in inner and r"\begin" not in inner:
        return _matrix("⏎".join(split("[,;]", inner)))
    parts = split(r"[,;]", inner)
    if len(parts) == 1:
        return _form(inner) if brackets in ("()", "[]") else None
    items = [_form(part) for part in parts]
    if all(isinstance(item, Named) for item in items):
        return _listed(parts)
    if len(items) == 2 and brackets != "⟨⟩" and not isinstance(items[0], Ordered):
        return _interval(items[0], items[1], brackets)
    return Ordered(tuple(items))


def _matrix(body: str, factor: str = "") -> Form:
    scaled = "{}" if not factor else "-({})" if factor == "-" else "({1})*({0})"
    rows = [[_form(scaled.format(cell, factor)) for cell in split("&", row)] for row in split("⏎", body) if row]
    if len(rows) == 1 or all(len(row) == 1 for row in rows):
        return Ordered(tuple(cell for row in rows for cell in row))
    return Ordered(tuple(Ordered(tuple(row)) for row in rows))


def _clock(text: str) -> Clock | None:
    text = {"noon": "12 pm", "midnight": "12 am"}.get(text.lower(), text)
    match = re.fullmatch(r"(?i)([01]?\d|2[0-3])(?: ?: ?([0-5]\d))? ?(?:([ap])\.? ?m\.?|(o'clock))?", text)
    if not match or not any(match.groups()[1:]):
        return None
    hour, minute = int(match[1]), int(match[2] or 0)
    if match[3]:
        return Clock((hour % 12 + 12 * (match[3] in "pP")) * 60 + minute, "am/pm")
    ratio = Quantity(f"{hour}/{minute}") if minute > 9 else None
    return Clock(hour * 60 + minute, "24-hour" if hour > 12 or match[1][0] == "0" else "bare", ratio)


def _numeral(text: str) -> Form | None:
    if prefixed := re.fullmatch(r"0([box])([\da-fA-F]+)", text):
        return Numeral(prefixed[2].upper(), {"b": 2, "o": 8, "x": 16}[prefixed[1]])
    digits = r"\(? ?(-?\d[\dA-F.]*|[A-F][\dA-F]+) ?\)? ?"
    based = re.fullmatch(rf"{digits}(?:_ ?\{{? ?|\(?(?:in )?base[ -])(\d\d?|[a-z]+) ?[}})]?", text)
    if not based or not (base := answer_words.with_digits(based[2])).isdecimal():
        return None
    return Quantity(based[1]) if base == "10" else Numeral(based[1], int(base))


def _compound(text: str) -> Quantity | None:
    """A measure such as "5 feet 6 inches", in its smallest unit."""
    if not re.fullmatch(r"\d+ ?[a-z]+(?:,? (?:and )?\d+ ?[a-z]+){1,3}", text):
        return None
    parts = [(int(count), split_unit(f"1 {name}")[2]) for count, name in re.findall(r"(\d+) ?([a-z]+)", text)]
    units = [unit for _, unit in parts if unit and unit.dimensions]
    if len(units) < len(parts) or any(a.clashes(b) or a.size <= b.size for a, b in pairwise(units)):
        return None
    total = sum(count * unit.size for (count, _), unit in zip(parts, units, strict=True))
    return Quantity(str(total / units[-1].size), unit=units[-1])


def _single(text: str) -> Form:
    if clock := _clock(text):
        return clock
    if numeral := _numeral(text):
        return numeral
    if re.fullmatch(r"[\d.]+[mgshL]", text):
        return Quantity(text, otherwise=_single(f"{text[:-1]} {text[-1]}"))
    if len(terms := split(":", text)) == 2 and not answer_words.has_words(text):
        return Quantity(rf"\frac{{{latex(terms[0])}}}{{{latex(terms[1])}}}")
    if re.fullmatch(r"[1-9]\d*(?: ?: ?[1-9]\d*)+", text) and not re.fullmatch(r"\d\d?:[0-5]\d:[0-5]\d", text):
        return Words(":".join(str(Fraction(int(term), int(terms[0]))) for term in terms))
    value, factor, unit = split_unit(answer_words.with_digits(text))
    if words := answer_words.phrase(value):
        return Words(words)
    if re.fullmatch(r"-?[1-9]\d{0,2}(?: \d{3})+(?:\.\d+)?", value):
        value = value.replace(" ", "")
    return Quantity(latex(value).removeprefix("+"), factor, unit)


def _form(text: str) -> Form:
    text = text.strip()
    if re.fullmatch(_THOUSANDS, text):
        listed = None if ",0" in text else _listed(text.split(","))
        return Quantity(text.replace(",", ""), otherwise=listed)
    for match in reversed(list(outside_brackets(_THOUSANDS, text))):
        text = text[: match.start()] + match[0].replace(",", "") + text[match.end() :]
    text = re.sub(rf"(?:(?<=frac)|(?<=sqrt)|(?<=\}}))\{{{_THOUSANDS}\}}", lambda m: m[0].replace(",", ""), text)
    text = re.sub(r"^(-?\d+) and (?=\d+/\d+$)", r"\1 ", text)
    if compound := _compound(text):
        return compound
    if len(parts := split(_SEPARATOR, text)) > 1 and all(parts):
        return _listed(parts, conjunction=" or " not in text and " and " in text)
    if len(parts := split("≈", text)) > 1:
        return _form(parts[0] if parts[0] and not re.fullmatch(_NAME, parts[0]) else parts[-1])
    if signs := "".join(match[0] for match in outside_brackets("[<>≤≥≠]", text)):
        return _form(f"⟨{text[1:-1]}⟩") if text[0] + text[-1] == "<>" else _inequality(text, signs)
    if len(parts := split("=|∈", text)) > 1 and all(parts):
        return _equation(parts)
    if "±" in text or "∓" in text:
        if text[0] in "⦃{" and closing(text, 0) == len(text) - 1:
            return _form(text[1:-1])
        return _signed(text)
    if len(parts := split("∪", text)) > 1:
        return _union([_form(part) for part in parts])
    if reals := re.fullmatch(
        r"(?i)(?:\\mathbb ?\{?R\}?|all real(?:s| numbers))(?: ?(?:[∖-] ?⦃|except )([^,⦄]+)⦄?)?", text
    ):
        return _all_but(_form(reals[1])) if reals[1] else _interval(_BELOW, _ABOVE, "()")
    if matrix := _MATRIX.fullmatch(text):
        return _matrix(matrix[2], matrix[1].strip(" *"))
    text = re.sub(r"^([(\[][^()\[\]]+[)\]])\^\{?(?:T|\\top)\}?$", r"\1", text)  # A row and a column are one vector.
    if text[:1] in "([{⦃⟨" and closing(text, 0) == len(text) - 1 and (form := _bracketed(text)):
        return form
    return _single(text)


def _signed(text: str) -> Form:
    """Both values of `±`. Several signs are independent unless `∓` ties them."""
    if text.count("±") + text.count("∓") > 4:
        return Words(latex(text))
    count = -1 if "∓" in text else 1
    return _listed([text.replace("±", a, count).replace("∓", b) for a, b in ("+-", "-+")])


@lru_cache(maxsize=4096)
def read(answer: str, gold: bool = False) -> tuple[Form, ...]:
    """The answer's form, followed by those of any alternatives that it offers."""
    text = tidy(answer)
    offered = answer_words.accepted(text) if gold else answer_words.alternatives(text)
    return tuple(map(_form, offered))
