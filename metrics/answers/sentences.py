"""Picking the value that a sentence gives as its answer."""

import re
from enum import IntEnum

from metareason.metrics.answers.measures import split_unit
from metareason.metrics.answers.notation import split, tidy
from metareason.metrics.answers.refusals import is_denied
from metareason.metrics.answers.spans import DIGITS, GROUP, Span, spans
from metareason.metrics.answers.words import (
    NOTHING,
    SHORT_WORDS,
    SPELLED,
    alternatives,
    choice,
    has_words,
    phrase,
    with_digits,
)
from metareason.metrics.units import UNITS

_SO = r"(?:(?:Therefore|Thus|So|Hence),? )"
_BEFORE_SCENE = re.compile(
    r"(?i)\b(?:for|in|after|over|during|within|per|on|(?<!left )(?<!up )with|from|among|between|across|each|every|all"
    r"|the|those|these|his|her|their|its|an?|first|last|next|nearest|rounded to|out of|than|at|mod(?:ulo)?"
    r"|(?:age|cost|price|weight|value|end|sum|product|average|mean) of|step|day|week|month|year|grade)\s+$"
)
_AFTER_SCENE = re.compile(r"-[a-z]|(?:st|nd|rd|th)\b| (?:decimal place|significant|d\.p)")
_SUBORDINATE = re.compile(
    r"(?i)\b(?:if|when|because|since|after|before|given(?! by)|assuming|while|which|where|who|that(?! is)|considering"
    r"|including|as there|in order to)\b|\d(?: \w+){0,4} to(?= [a-z])"
)
_ROUGHLY = r"(?:approximately |about |exactly |only |just |equal to |a total of )*"
_MAIN_VERB = re.compile(
    rf"(?i)(?:\b(?:is|are|was|were|be|equals|given by(?: the \w+)?|factor(?:s|ed) as)|:)\s*{_ROUGHLY}$"
)
_RESULT = re.compile(
    rf"(?i)(?:[=≈]|\b(?:giv(?:es?|ing)(?: us)?|(?:we|to) (?:get|obtain)|(?:simplifies|reduces|comes) to"
    rf"|yields|which equals|(?:for|making|giving) a total of|round(?:s|ed)? (?:up|down) to))\s*{_ROUGHLY}$"
)
_DENIAL = re.compile(
    rf"(?i){_SO}?(?:(it is (?:not |im)possible(?! to (?:determine|tell|say|solve|answer|know|calculate|find)))"
    r"|there (?:(?:is|are|exists?) no(?! (?:need|more|other|further|errors?|mistakes?)\b)|do(?:es)? not exist)\b"
    r"|the [^,]+ (?:has no (?:\w+ ){0,2}(?:solution|root)s?|does not exist)\.?$)"
)
_WORD_ANSWER = re.compile(
    rf"{_SO}the (?!answer|solution|result|calculation)[^,]+ (?:is|are) (?:an? |facing |on )?"
    r"(?!(?:in)?correct|right|wrong|(?:in)?valid|true|consistent|complete|done|\w+ed\b)([A-Za-z]{3,})\.?"
)


class _Rank(IntEnum):
    """How likely a value is to be what its sentence is about."""

    OPERAND = 0
    SCENE = 1  # "for 3 days", "all 5 boxes"
    ASIDE = 2  # "if she buys 2"
    PLAIN = 3
    RESULT = 4  # "the total is 5", "= 5", "which gives 5"
    BOLD = 5


def _plain(value: str) -> str:
    """A number without a currency sign, thousands separators and ".00". Anything else is left as it is spelled."""
    if not (number := re.fullmatch(rf"([-−]?)(\\?[$€£] ?)?(-?(?:{DIGITS}))( \w+)?", value)):
        return value
    digits = re.sub(r"[,{}\\! ]", "", number[3])
    return number[1].replace("−", "-") + (digits.removesuffix(".00") if number[2] else digits) + (number[4] or "")


def _is_value(text: str) -> bool:
    """Whether this is a formula, or a number with its unit, and not a clause."""
    value, _, unit = split_unit(with_digits(text.strip()))
    counted = not unit or re.search(r"\d|\\pi", value)
    prose = has_words(value) or re.search(rf"(?<![\w\\])(?:{SHORT_WORDS})(?:[, ]+[\w$\\]|$)", value.lower())
    return bool(counted) and not prose


def short_answer(text: str, words: bool = True) -> str | None:
    """The text as an answer if it is nothing but one: a quantity, a formula, a list or, if `words`, a few words."""
    if not text or len(text) > 2000:
        return None
    tidied = tidy(text)
    if not re.search(r"[^\W_]|∅", tidied) or tidied.endswith(":"):
        return None
    if counted := re.fullmatch(rf"([-−]?(?:\\?[$€£] ?)?(?:{DIGITS}))((?: [a-zA-Z][a-zA-Z'-]*)*)", text):
        _, factor, unit = split_unit(tidied)
        money = unit and unit.measures("money") and unit.size == UNITS["dollar"].size
        if not counted[2] or (unit and factor == 1 and (money or not unit.dimensions)):
            return _plain(counted[1])
    if all(map(_is_value, split(r"[,;] ?(?:and |or )?| and | or |=|(?<=[a-z]) (?=\d+ [a-z]+$)", tidied))):
        sides = split("=", tidied)
        if len(sides) > 1 and not _has_variable(re.sub(r" x |(?<=\d)x(?=\d)", "*", sides[0])):
            return value_in(text)  # A calculation.
        if len(sides) == 1 or ", " in tidied or not has_words(re.sub(r"\\(?:text|mbox)\{[^}]*\}|and", "", text)):
            return text
    core = alternatives(tidied)[0]
    if core.lower() in ("yes", "no"):
        return core
    if chosen := choice(core):
        return core if re.search(r"\d", chosen[1]) and _is_value(chosen[1]) else chosen[0]
    few = words and re.fullmatch(r"[^\W\d]+(?:[- '][^\W\d]+){0,2}", tidied)
    remark = not words and core.startswith("There ")
    return text if few or (phrase(core) in (NOTHING, "no") and not remark) else None


def _has_variable(formula: str) -> bool:
    bare = re.sub(r"\\(?:text|mbox|begin|end)\{[^}]*\}|\\[a-zA-Z]+|sqrt|pi", "", formula)
    return bool(re.search("[a-zA-Z]", bare))


def _formula_value(formula: str) -> str:
    """The right-hand side of a calculation. An equation that relates or lists variables is kept whole."""
    sides = split(r"(?<![<>!])=|\\approx|≈", formula)
    related = len(sides) == 2 and _has_variable(sides[0]) and _has_variable(sides[1])
    curve = len(sides) == 2 and len({"x", "y", "z"} & set(re.findall(r"\\?[a-zA-Z]+", sides[0]))) > 1
    listed = len(split(r", |\\text\{ ?(?:or|and)", formula)) > 1
    return (formula if related or (curve and "," not in formula) or listed else sides[-1]).rstrip(" .,")


def _rank(sentence: str, span: Span, answered: bool) -> _Rank:
    """`answered` says that an earlier value could be the answer."""
    before, after = sentence[: span.start], sentence[span.end :][:40]
    bold, before = before.count("**") % 2, before[-300:].replace("**", "")
    if re.match(r"\s*(?:[a-z]+ )?(?:[-+*/×÷x] ?[$(\d]|=)", after) and not after.startswith("**"):
        return _Rank.OPERAND
    if is_denied(sentence, span.start, span.end):
        return _Rank.OPERAND
    if bold:
        return _Rank.BOLD
    main, result = _MAIN_VERB.search(before), _RESULT.search(before)
    if span.formula and not re.search(r"[\d!π∞]|\\pi|\\infty|[a-z].*[-+*/^].*[a-z]", span.text):
        return _Rank.OPERAND if not main else _Rank.SCENE if answered or after.strip(" .") else _Rank.RESULT
    if re.search(r"\b(?:is|was) the $", before) and re.fullmatch(r"(?:st|nd|rd|th)(?: \w+)?\.?", after):
        return _Rank.RESULT
    if _AFTER_SCENE.match(after):
        return _Rank.SCENE
    outside = re.sub(GROUP, "", before)
    if "(" in outside:
        return _Rank.ASIDE
    if result or (before.endswith("which is ") and not after.strip(" .")):
        return _Rank.RESULT
    if _BEFORE_SCENE.search(before) and not main:
        return _Rank.SCENE
    # In "the cost after tax is $5" the subordinate words are part of the subject.
    subject = main and not answered and re.match(rf"(?i)\W*{_SO}?the ", sentence)
    if _SUBORDINATE.search(re.split("[,;] ", outside)[-1]) and not subject:
        return _Rank.ASIDE
    return _Rank.RESULT if main or (span.formula and answered and "=" in span.text) else _Rank.PLAIN


def _ranks(sentence: str, found: list[Span]) -> dict[Span, _Rank]:
    ranks, answered = {}, False
    for span in found:
        ranks[span] = _rank(sentence, span, answered)
        answered = answered or ranks[span] >= (_Rank.RESULT if span.formula else _Rank.PLAIN)
    return ranks


def _listed_with(best: Span, sentence: str, found: list[Span]) -> list[Span]:
    """The values that form one answer with `best`, as in "the roots are 2, 3 and 5"."""
    runs = [[found[0]]]
    for span in found[1:]:
        if re.fullmatch(r"\**(?:,|,? and|,? or) \**", sentence[runs[-1][-1].end : span.start]):
            runs[-1].append(span)
        else:
            runs.append([span])
    run = next(run for run in runs if best in run)
    plural = re.search(r"\b(?:are|were)\W*$|^\W*$", sentence[: run[0].start])
    solutions = all(re.match(r"(?:\w|\([\w, ]+\)) ?=[^=]+$", span.text) for span in run)
    region = all(re.search("[<>≤≥≠]|^[a-z] ?=", tidy(span.text)) for span in run)
    hedge = " or " in sentence[run[0].end : run[-1].start] and not any(span.formula or "/" in span.text for span in run)
    return run if plural or solutions or region or hedge else [best]


def value_in(sentence: str, stated: bool = False) -> str | None:
    """The number or formula that the sentence is about, and not one that only sets the scene. The last, if in doubt.

    If the sentence is `stated`, that is, follows "The answer is", a value that opens it is the answer.
    """
    sentence = re.sub(r"^\W*(?:Step )?\d{1,2}[.):]\**\s(?=\W*[A-Za-z])", "", sentence[-2000:])
    head = split(r",? (?:for|where|when|if|because|since|as|which|with|in) ", sentence)[0]
    if stated and (answer := short_answer(head, words=False)):
        return answer
    cause = re.match(r".*(?:[,;]| and) (?:so|therefore|thus|hence|which means|meaning),? (?:that )?", sentence)
    if cause and not stated and (answer := value_in(sentence[cause.end() :])):
        return answer
    if not (found := spans(sentence)):
        return None
    ranks = _ranks(sentence, found)
    best = max(reversed(found), key=ranks.__getitem__)
    if stated and ranks[found[0]] and re.fullmatch(rf"(?i)\W*{_ROUGHLY}\W*", sentence[: found[0].start]):
        best = found[0]
    if not ranks[best] and not re.search(r"\d", best.text):
        return None
    if len(run := _listed_with(best, sentence, found)) > 1:
        bounds = re.search("[<>≤≥≠]", tidy(best.text)) and " and " in sentence[run[0].end : run[-1].start]
        return (" and " if bounds else ", ").join(_plain(span.text) for span in run)
    return _plain(_formula_value(best.text) if best.formula else best.text) or None


def conclusion_in(sentence: str, alone: bool) -> str | None:
    """The answer that a closing sentence gives in words: "So she has five cats", "There are no solutions".

    Unless it stands `alone`, a sentence must be worded as a conclusion, or it may be only a remark.
    """
    if not (alone or re.match(_SO, sentence) or re.search(r"\bno (?:such|(?:\w+ ){0,2}solutions?)\b", sentence)):
        return None
    if (denial := _DENIAL.match(sentence)) and not re.search(r", (?:so|but|leaving)\b|;", sentence):
        return "No" if denial[1] else "0" if re.search(r"\bno \w+ (?:left|remaining)", sentence) else NOTHING
    if re.search(r"\d", sentence):
        return None
    for number in SPELLED.finditer(sentence):
        scene = _BEFORE_SCENE.search(sentence[: number.start()]) or sentence.startswith(" of ", number.end())
        if number[0] != "one" and not scene:
            return with_digits(number[0])
    word = _WORD_ANSWER.fullmatch(sentence)
    return word[1] if word else None
