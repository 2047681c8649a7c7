"""Reading the units and nouns that follow a value."""

import re
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

from metareason.metrics.answers.notation import MATH_WORDS
from metareason.metrics.answers.words import SHORT_WORDS
from metareason.metrics.units import SCALES, UNITS, Unit, exact_dimension

_SIGNS = {"in": "inch", "$": "dollar", "¢": "cent", "€": "euro", "£": "gbp", "¥": "yen", "₹": "rupee"}
_PREFIXES = {"micro": Fraction(1, 10**6), "milli": Fraction(1, 1000)}
_KNOWN = {
    **{name: unit for name, unit in UNITS.items() if unit.dimension != "count"},
    **{sign: UNITS[name] for sign, name in _SIGNS.items()},
    **{
        prefix + name: Unit(unit.dimension, unit.size * size)
        for name, unit in UNITS.items()
        for prefix, size in _PREFIXES.items()
    },
    **dict.fromkeys(("%", "percent", "pct"), Unit("percent", Fraction(1, 100))),
    "‰": Unit("percent", Fraction(1, 1000)),
    **dict.fromkeys(("°", "deg", "degree", "degrees"), Unit("degree", Fraction(1))),
}
_LONGEST_UNIT = 100
_SPELLED_OUT = [
    (r"\bmph\b", "mile per hour"),
    (r"\bkph\b", "km per hour"),
    (r"\bper cent\b", "percent"),
    (r"(?:°|degrees?) ?c(?:elsius)?\b", "celsius"),
    (r"(?:°|degrees?) ?f(?:ahrenheit)?\b", "fahrenheit"),
    (r"\bin (?=[a-z])(?!per\b)", ""),
    (r"/|\b(?:an?|each|every)\b", " per "),
]
# A word in another language, but not a Greek letter, nor the Chinese for a power of ten, "above" or "below".
_FOREIGN_NOUN = re.compile(r"(.*[\d}]) ?((?:(?![α-ωΑ-Ω百千万亿億以])[^\W\d_]|[\u0900-\u097f]){1,20})")
# After a value these words change it, or take it back, so they are no unit.
_NOT_UNITS = re.compile(
    rf"(?i)\b(?:or|and|not|no|never|but|than|least|most|plus|minus|over|root|power|divided|mod|modulo|negative|below"
    rf"|half|halves|(?:third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|hundredth|thousandth)s?|is|are|if|wrong"
    rf"|for (?:odd|even)|abc|abcd|xyz|twice|times (?=\w\b)|(?:{'|'.join(SCALES)})s?|(?!min\b|sec\b)(?:{MATH_WORDS}))\b"
)


def is_unit(word: str) -> bool:
    return word in _KNOWN or word in ("mph", "kph", "sq")


@dataclass(frozen=True)
class Measure:
    """A unit of measure (dimensions with their powers, and a size), or else the nouns that were counted."""

    dimensions: frozenset[tuple[str, int]] = frozenset()
    size: Fraction = Fraction(1)
    nouns: frozenset[str] = frozenset()

    def measures(self, dimension: str) -> bool:
        return self.dimensions == {(dimension, 1)}

    def clashes(self, other: "Measure") -> bool:
        """Whether the two cannot describe one quantity. "Units" and "square units" fit anything."""
        if self.dimensions and other.dimensions:
            return self.dimensions != other.dimensions
        named = (self.dimensions or self.nouns) and (other.dimensions or other.nouns)
        return bool(named) and not self.nouns & other.nouns


def _unit(text: str) -> Measure | None:
    text = text.lower()
    for pattern, replacement in _SPELLED_OUT:
        text = re.sub(pattern, replacement, text)
    powers: Counter[str] = Counter()
    nouns: set[str] = set()
    size, sign = Fraction(1), 1
    words = r"(?:(square|sq|cubic|cu)\b\.? ?)?([a-z][a-z'-]*|[$€£¥₹¢%‰°])(?: ?\^ ?\{?(-?\d)\}?| (squared|cubed))?"
    for before, word, exponent, after in re.findall(words, text):
        power = sign * int(exponent or {"s": 2, "c": 3, "": 1}[(before or after)[:1]])
        if word == "per":
            sign = -1
        elif word in _KNOWN:
            powers[exact_dimension(_KNOWN[word])] += power
            size *= _KNOWN[word].size ** power
        elif word in ("squared", "cubed") or (exponent and not word.startswith("unit")):
            return None
        elif not (powers or nouns) and not ((len(word) > 2 and re.search("[aeiouy]", word)) or word in ("of", "to")):
            return None  # Variables, as in "2 xy".
        else:
            nouns.add(re.sub(r"(?:ie|e)?s$|[ey]$", "", word))
    return Measure(frozenset(powers.items()), size, frozenset(nouns - {"unit", "of", "th", "total"}))


def split_unit(text: str) -> tuple[str, int, Measure | None]:
    """A tidy quantity as its value, the factor that words such as "million" add, and its unit."""
    money = re.fullmatch(r"(-?) ?([$€£¥₹]) ?(.+)", text)
    text = money[1] + money[3] if money else text
    text = " ".join(re.sub(r"(?<=\d)(?:\^\{? ?)?(?:st|nd|rd|th)\b(?: ?\})?", " ", text).split())
    value, factor, unit = text, 1, None
    if (foreign := _FOREIGN_NOUN.fullmatch(text)) and not foreign[2].isascii():
        return foreign[1], 1, Measure()  # It fits any unit, as we cannot tell which it is.
    for start in re.finditer(r"(?<=\S) (?=[a-zA-Z])|(?<=[\d}])(?=[a-zA-Z]{2})|(?<=\S) ?(?=[$€£¥₹¢%‰°])", text):
        head, tail, scale = text[: start.start()], text[start.end() :], 1
        if len(tail) > _LONGEST_UNIT:
            continue
        if (
            not re.fullmatch(r"(?:[a-zA-Z$€£¥₹¢%‰°/ .'-]|(?<=[a-z]{3}) ?\*(?= ?[a-z])|\^ ?\{?-?\d\}?)+", tail)
            or head[-1] in "+-*/^_("
        ):
            continue
        bare = re.sub(rf"\\[a-zA-Z]+|{MATH_WORDS}", "", head)
        if re.search(rf"(?i)[a-z]{{3}}|^(?:a|{SHORT_WORDS})$", bare):
            break
        if re.search(r"\\(?!pi$)[a-z]+$|\\?(?:sin|cos|tan|cot|sec|csc)(?!ond)", head):
            break
        while (word := tail.partition(" ")[0].lower()) in SCALES:
            tail, scale = tail.partition(" ")[2], scale * SCALES[word]
        found = None if _NOT_UNITS.search(tail) or re.search(r" -|- |\b\w-\w\b", tail) else _unit(tail)
        # Letters touching a number, and a lone letter after a formula, are more likely variables.
        touching = not start[0] and tail[:1].isalpha() and not (found and found.dimensions)
        if found and not touching and not (re.match(r"[a-zA-Z]\b", tail) and re.search(r"[a-zA-Z]|.[-+]", bare)):
            value, factor, unit = head, scale, found if tail else None
            break
    return value, factor, _unit(money[2]) if money else unit
