"""The units and nouns that follow a value."""

import re
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from metareason.metrics.answers.notation import MATH_WORDS
from metareason.metrics.answers.words import SHORT_WORDS

# For each dimension, the size of a unit and its names. A final "s" is implied.
_TABLE = {
    "length": "1 m meter metre; 0.01 cm centimeter centimetre; 0.001 mm millimeter millimetre; "
    "1000 km kilometer kilometre; 0.0254 in inch inches; 0.3048 ft foot feet; 0.9144 yd yard; 1609.344 mi mile",
    "mass": "1 g gram; 1000 kg kilogram; 0.001 mg milligram; 453.59237 lb pound; 28.349523125 oz ounce",
    "time": "1 s sec second; 60 min minute; 3600 h hr hour; 86400 day; 604800 week",
    "calendar": "1 month; 12 yr year",
    "volume": "1 l liter litre; 0.001 ml milliliter millilitre",
    "liquid": "1 cup; 2 pint; 4 qt quart; 16 gal gallon",
    "dollar": "1 $ dollar usd; 0.01 ¢ cent",
    "euro": "1 € euro",
    "sterling": "1 £",
    "yen": "1 ¥ yen",
    "rupee": "1 ₹ rupee",
    "force": "1 newton; 1000 kn",
    "energy": "1 joule; 1000 kj kilojoule; 3600000 kwh",
    "power": "1 watt; 1000 kw kilowatt",
    "voltage": "1 volt; 1000 kv",
    "frequency": "1 hz hertz; 1000 khz",
    "kelvin": "1 kelvin",
    "percent": "1 % percent",
    "degree": "1 ° deg degree",
    "radian": "1 rad radian",
    "celsius": "1 celsius",
    "fahrenheit": "1 fahrenheit",
}
SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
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
# After a value these words change it, or take it back, so they are no unit.
_NOT_UNITS = re.compile(
    rf"(?i)\b(?:or|and|not|no|never|but|than|least|most|plus|minus|over|root|power|divided|mod|modulo|negative|below"
    rf"|half|halves|(?:third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|hundredth|thousandth)s?|is|are|if|wrong"
    rf"|abc|abcd|xyz|twice|times (?=\w\b)|(?:{'|'.join(SCALES)})s?|(?!min\b|sec\b)(?:{MATH_WORDS}))\b"
)


@cache
def _known() -> dict[str, tuple[str, Fraction]]:
    units = [(dimension, unit.split()) for dimension, row in _TABLE.items() for unit in row.split(";")]
    known = {name: (dimension, Fraction(size)) for dimension, (size, *names) in units for name in names}
    return known | {f"{name}s": unit for name, unit in known.items() if len(name) > 1}


def is_unit(word: str) -> bool:
    return word in _known() or word in ("mph", "kph", "sq")


@dataclass(frozen=True)
class Unit:
    """A unit of measure (dimensions with their powers, and a size), or else the nouns that were counted."""

    dimensions: frozenset[tuple[str, int]] = frozenset()
    size: Fraction = Fraction(1)
    nouns: frozenset[str] = frozenset()

    def measures(self, dimension: str) -> bool:
        return self.dimensions == {(dimension, 1)}

    def clashes(self, other: "Unit") -> bool:
        """Whether the two cannot describe one quantity. "Units" and "square units" fit anything."""
        if self.dimensions and other.dimensions:
            return self.dimensions != other.dimensions
        named = (self.dimensions or self.nouns) and (other.dimensions or other.nouns)
        return bool(named) and not self.nouns & other.nouns


def _unit(text: str) -> Unit | None:
    text = text.lower()
    for pattern, replacement in _SPELLED_OUT:
        text = re.sub(pattern, replacement, text)
    powers: Counter[str] = Counter()
    nouns: set[str] = set()
    size, sign = Fraction(1), 1
    words = r"(?:(square|sq|cubic|cu)\b\.? ?)?([a-z][a-z'-]*|[$€£¥₹¢%°])(?: ?\^ ?\{?(-?\d)\}?| (squared|cubed))?"
    for before, word, exponent, after in re.findall(words, text):
        power = sign * int(exponent or {"s": 2, "c": 3, "": 1}[(before or after)[:1]])
        if word == "per":
            sign = -1
        elif word in _known():
            powers[_known()[word][0]] += power
            size *= _known()[word][1] ** power
        elif word in ("squared", "cubed") or (exponent and not word.startswith("unit")):
            return None
        elif not (powers or nouns) and not ((len(word) > 2 and re.search("[aeiouy]", word)) or word in ("of", "to")):
            return None  # Variables, as in "2 xy".
        else:
            nouns.add(re.sub(r"(?:ie|e)?s$|[ey]$", "", word))
    return Unit(frozenset(powers.items()), size, frozenset(nouns - {"unit", "of", "th", "total"}))


def split_unit(text: str) -> tuple[str, int, Unit | None]:
    """A tidy quantity as its value, the factor that words such as "million" add, and its unit."""
    money = re.fullmatch(r"(-?) ?([$€£¥₹]) ?(.+)", text)
    text = money[1] + money[3] if money else text
    text = " ".join(re.sub(r"(?<=\d)(?:\^\{? ?)?(?:st|nd|rd|th)\b(?: ?\})?", " ", text).split())
    value, factor, unit = text, 1, None
    for start in re.finditer(r"(?<=\S) (?=[a-zA-Z])|(?<=[\d}])(?=[a-zA-Z]{2})|(?<=\S) ?(?=[$€£¥₹¢%°])", text):
        head, tail, scale = text[: start.start()], text[start.end() :], 1
        if len(tail) > _LONGEST_UNIT:
            continue
        if not re.fullmatch(r"(?:[a-zA-Z$€£¥₹¢%°/ .'-]|\^ ?\{?-?\d\}?)+", tail) or head[-1] in "+-*/^_(":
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
