"""Picking the value that a sentence gives as its answer."""

import re

from metareason.metrics.answer_notation import split, tidy
from metareason.metrics.answer_units import SCALES, split_unit
from metareason.metrics.answer_words import NOTHING, alternatives, has_words, phrase, with_digits

_DIGITS = r"(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"
_FORMULA = r"\$\$(?P<a>.+?)\$\$|\\\[(?P<b>.+?)\\\]|\\\((?P<c>.+?)\\\)|(?<!\\)\$(?P<d>(?=\S)(?:\\.|[^$\\])+)(?<=\S)\$(?!\d)"
_PLAIN = (
    rf"(?<![\w.^])(?:(?<![)\d] )[-−](?=\S))?(?:\\?[$€£])?-?(?:\d\d?:\d\d(?: ?[aApP]\.?[mM]\b)?|\d+ \d+/\d+|\\[dt]?frac\{{\d+\}}\{{\d+\}}"
    rf"|(?:{_DIGITS})(?:e-?\d+|/\d+|\^\d+| ?π|\*?(?:pi\b|√\d+|sqrt\(\d+\)))*)(?:\\?%| (?:{'|'.join(SCALES)})\b)?"
)
_CANDIDATE = re.compile(f"{_FORMULA}|{_PLAIN}")
# A number after one of these sets the scene: "for 3 days", "all 5 boxes", "if she buys 2".
_SCENE = re.compile(
    r"(?i)\b(?:for|in|after|over|during|within|per|on|with|from|among|between|across|each|every|all|the|those|these|his"
    r"|her|their|its|an?|first|last|next|to the nearest|rounded to|out of|step|than|at)\s+(?:\*\*)?$"
)
_CLAUSE = re.compile(r"(?i)\b(?:if|when|because|since|after|given|assuming|while|which|where|considering|as there)\b|\(")
_MAIN_VERB = re.compile(r"(?i)(?:\b(?:is|are|was|were|be|equals)|[=:≈])\s*(?:approximately |about |exactly )?(?:\*\*)?$")


def _plain(value: str) -> str:
    """A sum of money as a bare number. Anything else is left as it is spelled."""
    money = re.fullmatch(rf"([-−]?)\\?[$€£] ?(-?(?:{_DIGITS}))( \w+)?", value)
    return money[1] + re.sub(r"\.00$", "", money[2]) + (money[3] or "") if money else value


def short_answer(text: str, words: bool = True) -> str | None:
    """The text as an answer if it is nothing but one: a quantity, a formula, a list or, if `words`, a few words."""
    if not text or len(text) > 2000:
        return None
    tidied = tidy(text)
    if not re.search(r"[^\W_]|∅", tidied) or tidied.endswith(":"):
        return None
    if counted := re.fullmatch(rf"([-−]?(?:\\?[$€£] ?)?(?:{_DIGITS}))((?: [a-zA-Z][a-zA-Z'-]*)*)", text):
        _, factor, unit = split_unit(tidied)
        if not counted[2] or unit and factor == 1 and (not unit.dimensions or unit.measures("dollar") and unit.size == 1):
            return _plain(counted[1])
    parts = [side for part in split(r"[,;] ?(?:and |or )?| and | or ", tidied) for side in part.split("=")[-1:]]
    if not any(has_words(split_unit(with_digits(part.strip()))[0]) for part in parts) and not has_words(
        tidied.rpartition("=")[0]
    ):
        calculation = re.fullmatch(rf"[-+*/x×÷()\d.,$ ]+\d[) ]*= ?(\$?-?(?:{_DIGITS}))", text)
        return _plain(calculation[1] if calculation else text)
    core = alternatives(tidied)[0]
    if core.lower() in ("yes", "no") or re.fullmatch("[A-J]", core):
        return core
    few = words and re.fullmatch(r"[^\W\d]+(?:[- '][^\W\d]+){0,2}", tidied)
    return text if few or phrase(core) in (NOTHING, "no") else None


def _formula_value(formula: str) -> str:
    """The right-hand side of a calculation. An equation that names or relates variables is kept whole."""
    sides = split(r"=|\\approx", formula)
    named = len(sides) == 2 and re.search("[a-zA-Z]", re.sub(r"\\text\{[^}]*\}|\\[a-zA-Z]+", "", sides[0]))
    keep = named and (re.search("[a-zA-Z]", re.sub(r"\\text\{[^}]*\}|\\[a-zA-Z]+", "", sides[1])) or ", " in formula)
    return (formula if keep else sides[-1]).strip(" .,")


def _rank(sentence: str, match: re.Match[str]) -> int:
    before, after = sentence[max(0, match.start() - 200) : match.start()], sentence[match.end() :][:40]
    formula = next(filter(None, match.groups()), "")
    if re.match(r"\s*(?:[a-z]+ )?(?:[-+*/×÷x] |=)", after) and not after.startswith("**"):
        return 0  # An operand.
    if formula and not re.search(r"\d|\\pi|\\infty", formula):
        return 1 if _MAIN_VERB.search(before) else 0
    if before.count("**") % 2:
        return 5
    clause = before.rpartition(",")[2].rpartition(")")[2]
    if before.rstrip().endswith("=") and clause.count("(") == 0:
        return 4
    if _SCENE.search(before) or re.match(r"-[a-z]|(?:st|nd|rd|th)\b", after):
        return 1
    if aside := _CLAUSE.search(clause):
        # An aside at the end leaves the answer before it. In "the cost after tax is $5" it is part of the subject.
        return 3 if _MAIN_VERB.search(before) and aside[0] != "(" and not re.search(r"\d", before[: -len(clause)] + clause[: aside.start()]) else 2
    return 3


def value_in(sentence: str, stated: bool = False) -> str | None:
    """The number or formula that answers: the last one, unless it only sets the scene for an earlier one.

    If the sentence is `stated`, that is, follows "The answer is", a value that opens it is the answer.
    """
    sentence = re.sub(r"^\W*(?:Step )?\d{1,2}[.):]\**\s(?=\W*[A-Za-z])", "", sentence[-2000:])
    matches = []
    for match in _CANDIDATE.finditer(sentence):
        if match["d"] and has_words(re.sub(r"\\(?:text|mbox)\{[^}]*\}", "", match["d"])):  # Two dollar signs.
            matches += re.compile(_PLAIN).finditer(sentence, match.start(), match.end())
        else:
            matches.append(match)
    if not matches:
        return None
    best = max(reversed(matches), key=lambda match: _rank(sentence, match))
    opening = re.fullmatch(r"(?i)\W*(?:approximately|about|exactly)?\W*", sentence[: matches[0].start()])
    if stated and opening and _rank(sentence, matches[0]):
        best = matches[0]
    formula = next(filter(None, best.groups()), None)
    if formula and re.fullmatch(r"\s*[a-zA-Z]\s*", formula) and not _rank(sentence, best):
        return None
    return _plain(_formula_value(formula) if formula else best[0]) or None
