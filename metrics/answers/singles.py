"""Reading one value: a time, a numeral in some base, a ratio, a phrase or a quantity."""

import re
from fractions import Fraction
from itertools import pairwise

from metareason.metrics.answers import words as answer_words
from metareason.metrics.answers.forms import Clock, Form, Numeral, Quantity, Words
from metareason.metrics.answers.measures import split_unit
from metareason.metrics.answers.notation import latex, split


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


def compound(text: str) -> Form | None:
    """A measure such as "5 feet 6 inches", in its smallest unit, or an angle such as 22° 30', in degrees."""
    if angle := re.fullmatch(r"(\d+) ?° ?(\d\d?) ?'(?: ?(\d\d?) ?(?:''|\"))?", text):
        return single(f"{int(angle[1]) + Fraction(int(angle[2]), 60) + Fraction(int(angle[3] or 0), 3600)}°")
    if not re.fullmatch(r"\d+ ?[a-z]+(?:,? (?:and )?\d+ ?[a-z]+){1,3}", text):
        return None
    parts = [(int(count), split_unit(f"1 {name}")[2]) for count, name in re.findall(r"(\d+) ?([a-z]+)", text)]
    units = [unit for _, unit in parts if unit and unit.dimensions]
    if len(units) < len(parts) or any(a.clashes(b) or a.size <= b.size for a, b in pairwise(units)):
        return None
    total = sum(count * unit.size for (count, _), unit in zip(parts, units, strict=True))
    return Quantity(str(total / units[-1].size), unit=units[-1])


def single(text: str) -> Form:
    if clock := _clock(text):
        return clock
    if numeral := _numeral(text):
        return numeral
    if re.fullmatch(r"[\d.]+[mgshL]", text):
        return Quantity(text, otherwise=single(f"{text[:-1]} {text[-1]}"))
    if len(terms := split(":", text)) == 2 and not answer_words.has_words(text):
        return Quantity(rf"\frac{{{latex(terms[0])}}}{{{latex(terms[1])}}}")
    if re.fullmatch(r"[1-9]\d*(?: ?: ?[1-9]\d*)+", text) and not re.fullmatch(r"\d\d?:[0-5]\d:[0-5]\d", text):
        return Words(":".join(str(Fraction(int(term), int(terms[0]))) for term in terms))
    value, factor, unit = split_unit(answer_words.with_digits(text))
    if words := answer_words.phrase(value):
        return Words(words, prose=answer_words.is_prose(value))
    if re.fullmatch(r"-?[1-9]\d{0,2}(?: \d{3})+(?:\.\d+)?", value):
        value = value.replace(" ", "")
    return Quantity(latex(value).removeprefix("+"), factor, unit)
