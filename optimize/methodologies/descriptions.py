"""The words of a learned entry. The model writes them, and code leaves out those that it can tell are wrong."""

import ast
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from metareason.metrics.units import measures
from metareason.programs.methodologies import Methodology
from metareason.programs.methodologies.arguments import copied_units, percentage_forms
from metareason.programs.methodologies.functions import parse
from metareason.programs.methodologies.quantities import (
    UNIT,
    USUAL_CONSTANTS,
    Quantity,
    leading_unit,
    numbers_in,
    quantities_in,
)
from metareason.programs.methodologies.retrieval import words_of

_LONGEST_NAME = 80
_LONGEST_FORMULA = 200
_NEARLY_ALL = 0.75
_CAPITALIZED = re.compile(r"\b[A-Z][A-Za-z]{2,}")
_EMPTY_WORDS = re.compile(r"(?i)^(?:calculate|calculating|calculation of) | (?:calculation|calculator|formula)$")
_AS_A_FRACTION = r"\b(?:[Dd]ecimal|[Ff]raction)s?\b(?! place)"


def description(said: Mapping[str, str], entry: Methodology, problems: Sequence[str]) -> dict[str, str]:
    """The parts of the entry to replace. The writer was shown the first of the problems that it held on."""
    name = re.sub(r"[_\s]+", " ", _one_line(said.get("name"))).strip("#:. ")[:_LONGEST_NAME].strip("#:. ")
    name = _EMPTY_WORDS.sub("", name)
    when = re.sub(r"(?i)^(?:used? (?:it |this )?)?when ", "", _one_line(said.get("when")))
    what, units = (_one_line(" ".join((said.get(part) or "").split())) for part in ("what", "units"))
    parts = {
        "name": "" if _names_one_case(name, problems) and " " in entry.name else name,
        "when": "" if _names_one_case(when, problems) else when,
        "what": what if what and _fits(what, entry) else _formula(entry),
        "units": _with_percentages(_with_copied_units(units, entry), entry),
    }
    return {part: text for part, text in parts.items() if re.search(r"\w", text)}


def telling_word(problems: Sequence[str], others: Sequence[str]) -> str:
    """A word that nearly all of the problems have and the others lack, if there is one."""
    foreign = {word.casefold() for problem in others for word in words_of(problem).split()}
    counts = Counter(word for problem in problems for word in dict.fromkeys(words_of(problem).split()))
    common = [word for word, count in counts.most_common() if count > max(_NEARLY_ALL * len(problems), 1)]
    return next((word for word in common if len(word) > 1 and word.casefold() not in foreign), "")


def _one_line(text: str | None) -> str:
    """The first line of what the model wrote, without markup that would break the file."""
    return " ".join((text or "").strip().partition("\n")[0].replace("`", "").split()).strip("*")


def _names_one_case(words: str, problems: Sequence[str]) -> bool:
    """Whether it has a name from the problem that was shown, such as a person's, which most others lack."""
    shown, *others = problems
    names = set(_CAPITALIZED.findall(words)) & set(_CAPITALIZED.findall(shown))
    return any(2 * sum(name.lower() in other.lower() for other in others) < len(others) for name in names)


def _fits(what: str, entry: Methodology) -> bool:
    """Whether the words state no number that the function lacks, and leave out none that a short formula has."""
    constants, stated = set(numbers_in(parse(entry.function))), quantities_in(what)
    for quantity in stated:
        if quantity.value not in USUAL_CONSTANTS and not any(_stands_for(quantity, each) for each in constants):
            return False
    needed = constants - USUAL_CONSTANTS if _formula(entry) else set()
    for constant in needed:
        if not any(_stands_for(each, constant) for each in stated):
            return False
    takes_per_cent = any(form.is_written for form in percentage_forms(entry).values())
    return not (takes_per_cent and re.search(_AS_A_FRACTION, what))


def _stands_for(quantity: Quantity, constant: float) -> bool:
    """Code may have 8% as 8, 0.08, 1.08 or 0.92."""
    forms = (quantity.written, quantity.value, 1 + quantity.value, 1 - quantity.value)
    return any(math.isclose(constant, abs(each)) for each in forms[: 4 if quantity.is_percentage else 2])


def _formula(entry: Methodology) -> str:
    """The rule in the function's own terms, if that is one short expression."""
    match entry.definition.body:
        case [ast.Return(ast.expr() as value)] if len(ast.unparse(value)) <= _LONGEST_FORMULA:
            return f"Calculate {ast.unparse(value)}."
    return ""


def _with_copied_units(units: str, entry: Methodology) -> str:
    """The units, with those that the verified calls pass. A model may give the one that the function converts to."""
    for name, unit in copied_units(entry).items():
        names = (name, name.rpartition("_")[0] or name)  # The model may call `height_cm` the height.
        claim = re.search(rf"(?i)\b(?:{_any_of(names)})(?: is)?(?: in|:) {UNIT}", units)
        if claim and _are_rivals(unit, claim["unit"]):
            units = units[: claim.start("unit")] + unit + units[claim.end("unit") :]
    return units


def _are_rivals(one: str, other: str) -> bool:
    """Whether they are different units of one measure, as cm and inches are."""
    first, second = leading_unit(one), leading_unit(other)
    return first is not None and second is not None and first != second and measures(first) == measures(second)


def _any_of(parameters: Iterable[str]) -> str:
    """A pattern for these names, in code or in prose."""
    return "|".join(re.escape(name).replace("_", "[_ ]") for name in parameters)


def _with_percentages(units: str, entry: Methodology) -> str:
    """The units, with code's word in place of the model's on how a percentage is given."""
    forms = percentage_forms(entry)
    if not forms:
        return units
    about_them = re.compile(rf"(?i)\b(?:{_any_of(forms)})\b|{_AS_A_FRACTION}")
    others = [
        each for each in re.split(r"[,;] +(?![^(]*\))", units.rstrip(".")) if each and not about_them.search(each)
    ]
    own = [f"{name} is {5 if form.is_written else 0.05} for 5%" for name, form in forms.items()]
    return f"{'; '.join([*own, *others])}."
