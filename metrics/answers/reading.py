"""Reading a short answer as one of the forms."""

import re
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from string import ascii_letters

from metareason.metrics.answers import words as answer_words
from metareason.metrics.answers.forms import Choice, Form, Named, Ordered, Quantity, Relation, Unordered, Words
from metareason.metrics.answers.notation import GREEK, closing, latex, outside_brackets, split
from metareason.metrics.answers.regions import ABOVE, BELOW, REALS, interval, overlap, union, without
from metareason.metrics.answers.singles import compound, single

_SUBSCRIPT = r"(?:_(?:\{[^{}=]+\}|\\?\w+))"
_VARIABLE = rf"(?:[a-zA-Z]|\\(?!pi)(?:{GREEK})){_SUBSCRIPT}?"
_NAME = (
    rf"{_VARIABLE}|[fghpqrA-Z](?:\^\{{-1\}})?\([\w ,]+\)|(?:m? ?\\angle ?)?[A-Z]{{1,4}}|[A-Za-z ]{{4,}}|max|min|sum"
    r"|\\(?:vec|hat|bar|widehat|overline|overrightarrow)\{\w+\}"
    r"|\\frac\{d[a-zA-Z]\}\{d[a-z]\}|d[a-zA-Z]/d[a-z]|[a-z]'{1,3}(?:\([a-z]\))?"
)
_SEPARATOR = r"[,;] ?(?:and |or )?| and | or "
_THOUSANDS = r"(?<![\d.])(?<!\d,)(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?!,?\d)"  # Or 1,50,000.
_MATRIX = re.compile(
    r"(-?(?:[\d./]|\\frac|\\sqrt|[{}* ])*)[(\[]? ?\\begin\{(?:[pb]?matrix|array\}\{\w+)\}"
    r"((?:(?!\\begin).)*)\\end\{\w+\} ?[)\]]?"
)


def _inequality(text: str, signs: str) -> Form:
    sides = split("[<>≤≥≠]", text)
    if set(signs) <= set(">≥"):
        sides, signs = sides[::-1], signs[::-1].replace(">", "<").replace("≥", "≤")
    variables = [i for i, side in enumerate(sides) if re.fullmatch(_VARIABLE, side)]
    others = re.sub(r"\\[a-zA-Z]+|sqrt|pi", "", " ".join(s for i, s in enumerate(sides) if i not in variables))
    if len(sides) == 3 and 1 in variables and set(signs) <= set("<≤"):
        brackets = "(["[signs[0] == "≤"] + ")]"[signs[1] == "≤"]
        return Named(sides[1], interval(_form(sides[0]), _form(sides[2]), brackets))
    if len(sides) != 2:  # An ordering, such as a < b < c < d.
        return Ordered(tuple(Quantity(latex(side)) for side in sides), signs)
    if len(variables) != 1 or re.search("[a-df-zA-Z]", others):
        return Relation(latex(sides[0]), latex(sides[1]), signs)
    name, bound = sides[variables[0]], _form(sides[1 - variables[0]])
    if signs == "≠":
        return Named(name, without(REALS, [bound]) or bound)
    low, high = (bound, ABOVE) if variables[0] else (BELOW, bound)
    return Named(name, interval(low, high, "[]" if signs == "≤" else "()"))


def _named(name: str, value: Form) -> Named:
    name = re.sub(r"_\{? ?\\?(?:min|max) ?\}?$", "", name)
    return Named(re.sub(r"^the| ", "", name.lower()) if answer_words.has_words(name) else latex(name), value)


def _point(named: list[Named]) -> Ordered:
    return Ordered(tuple(item.value for item in named), names=tuple(item.name for item in named))


def _solution(named: list[Named]) -> Ordered:
    """Unknowns such as x, y and z go in that order, however they were written."""
    by_name = sorted(named, key=lambda item: item.name)
    initials = "".join(dict.fromkeys(item.name[0] for item in by_name))
    return _point(by_name if initials in ascii_letters and "w" not in initials else named)


def _equation(sides: list[str]) -> Form:
    value = _form(sides[-1])
    if len(sides) > 2 and all(re.fullmatch(_VARIABLE, side) for side in sides[:-1]):
        return _solution([_named(side, value) for side in sides[:-1]])
    if re.fullmatch(_NAME, sides[0]) or re.fullmatch(rf"{_VARIABLE}\([a-z]\)", sides[0]):
        return _named(sides[0], value)
    if isinstance(value, Ordered | Unordered) and (sides[0][0] in "(⦃" or "±" not in sides[-1]):
        names = split(",|⏎", re.sub(r"^\(|\)$|\\(?:begin|end)\{\w+\}", "", sides[0]))
        if isinstance(value, Ordered) and len(value.items) == len(names):  # (x, y) = (1, 2)
            return _point([_named(name, item) for name, item in zip(names, value.items, strict=True)])
        return value
    left, right = latex(sides[0]), latex(sides[-1])
    if not re.search("[a-zA-Z]", re.sub(r"\\[a-zA-Z]+", "", left)):  # A calculation, or "5 = x".
        return Named(right, _form(sides[0])) if re.fullmatch(_VARIABLE, right) else value
    if len(sides) > 2:  # Working that ends in a value, or else a line such as x/2 = y/3 = z.
        constant = not re.search("[a-zA-Z]", re.sub(r"\\(?:begin|end)\{\w+\}|\\[a-zA-Z]+", "", right))
        return value if constant else Ordered(tuple(Quantity(latex(side)) for side in sides), "==")
    return Relation(left, right, "=")


def _listed(parts: list[str], conjunction: bool = False) -> Form:
    items = [_form(part) for part in parts]
    named = [item for item in items if isinstance(item, Named)]
    names = list(dict.fromkeys(item.name for item in named))
    if len(names) > 1:  # Solutions of a system: each gives every unknown once.
        points = [named[i : i + len(names)] for i in range(0, len(named), len(names))]
        if len(named) == len(items) and all({item.name for item in point} == set(names) for point in points):
            return union([_solution(point) for point in points])
        return Unordered(tuple(items))
    values = [item.value if isinstance(item, Named) else item for item in items]
    if all(re.search("[<>≤≥≠]", part) for part in parts) and len(named) == len(items):
        if not conjunction and not any("≠" in part for part in parts):
            return Named(names[0], union(values))
        bounds = overlap([value for part, value in zip(parts, values, strict=True) if "≠" not in part])
        region = bounds and without(bounds, [_form(part.partition("≠")[2]) for part in parts if "≠" in part])
        return Named(names[0], region) if region else Words(",".join(sorted(map(latex, parts))), prose=True)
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
        return interval(items[0], items[1], brackets)
    return Ordered(tuple(items))


def _matrix(body: str, factor: str = "") -> Form:
    scaled = "{}" if not factor else "-({})" if factor == "-" else "({1})*({0})"
    rows = [[_form(scaled.format(cell, factor)) for cell in split("&", row)] for row in split("⏎", body) if row]
    if len(rows) == 1 or all(len(row) == 1 for row in rows):
        return Ordered(tuple(cell for row in rows for cell in row))
    return Ordered(tuple(Ordered(tuple(row)) for row in rows))


def _approximated(exact: str, approximate: str) -> Form:
    """The value of "exact ≈ approximate", or of "x ≈ approximate"."""
    if not exact or re.fullmatch(_NAME, exact):
        return _form(approximate)
    form, rounded = _form(exact), _form(approximate)
    value = form.value if isinstance(form, Named) else form
    if isinstance(value, Quantity) and isinstance(rounded, Quantity):
        value = replace(value, approximately=rounded.latex)
    return Named(form.name, value) if isinstance(form, Named) else value


def _region(text: str) -> Form | None:
    """The real numbers, or an interval less some points."""
    if re.fullmatch(r"(?i)\\mathbb ?\{?R\}?|all real(?:s| numbers)(?: [a-z])?", text):
        return REALS
    if re.fullmatch(r"(?i)\\mathbb ?\{?R\}?(?:[\^_]\{?\+\}?|_\{> ?0\})|all positive real(?:s| numbers)", text):
        return interval(Quantity("0"), ABOVE, "()")
    if len(parts := split(r"∖|-(?= ?⦃)| except ", text)) == 2 and all(parts):
        points = _form(parts[1])
        return without(_form(parts[0]), list(points.items) if isinstance(points, Unordered) else [points])
    return None


@lru_cache(maxsize=4096)  # A list in brackets is read twice, and brackets nest.
def _form(text: str) -> Form:
    text = text.strip()
    if re.fullmatch(_THOUSANDS, text):
        listed = None if ",0" in text else _listed(text.split(","))
        return Quantity(text.replace(",", ""), otherwise=listed)
    for match in reversed(list(outside_brackets(_THOUSANDS, text))):
        text = text[: match.start()] + match[0].replace(",", "") + text[match.end() :]
    text = re.sub(rf"(?:(?<=frac)|(?<=sqrt)|(?<=\}}))\{{{_THOUSANDS}\}}", lambda m: m[0].replace(",", ""), text)
    text = re.sub(r"^(-?\d+) and (?=\d+/\d+$)", r"\1 ", text)
    if measure := compound(text):
        return measure
    if len(parts := split(_SEPARATOR, text)) > 1 and all(parts):
        return _listed(parts, conjunction=" or " not in text and " and " in text)
    if labelled := answer_words.labelled(text):
        return _named(labelled[0], _form(labelled[1]))
    if len(parts := split("≈", re.sub(r"\(≈([^()]+)\)$", r"≈\1", text))) > 1:
        return _approximated(parts[0], parts[-1])
    if signs := "".join(match[0] for match in outside_brackets("[<>≤≥≠]", text)):
        return _form(f"⟨{text[1:-1]}⟩") if text[0] + text[-1] == "<>" else _inequality(text, signs)
    if len(parts := split("=|∈", text)) > 1 and all(parts):
        return _equation(parts)
    if "±" in text or "∓" in text:
        if text[0] in "⦃{" and closing(text, 0) == len(text) - 1:
            return _form(text[1:-1])
        return _signed(text)
    if len(parts := split("∪", text)) > 1:
        return union([_form(part) for part in parts])
    if region := _region(text):
        return region
    if matrix := _MATRIX.fullmatch(text):
        return _matrix(matrix[2], matrix[1].strip(" *"))
    text = re.sub(r"^([(\[][^()\[\]]+[)\]])\^\{?(?:T|\\top)\}?$", r"\1", text)  # A row and a column are one vector.
    if text[:1] in "([{⦃⟨" and closing(text, 0) == len(text) - 1 and (form := _bracketed(text)):
        return form
    return single(text)


def _signed(text: str) -> Form:
    """Both values of `±`. Several signs are independent unless `∓` ties them."""
    if text.count("±") + text.count("∓") > 4:
        return Words(latex(text), prose=True)
    count = -1 if "∓" in text else 1
    return _listed([text.replace("±", a, count).replace("∓", b) for a, b in ("+-", "-+")])


def _answer(text: str) -> Form:
    if choice := answer_words.choice(text):
        letter, value = choice
        return Choice(letter, _form(value)) if value else Quantity(letter)
    return _form(text)


@lru_cache(maxsize=4096)
def read(text: str, gold: bool = False) -> tuple[Form, ...]:
    """A tidy answer's form, followed by those of any alternatives that it offers."""
    return tuple(map(_answer, answer_words.accepted(text) if gold else answer_words.alternatives(text)))
