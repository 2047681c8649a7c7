"""Picking the value that a sentence gives as its answer."""

import re
from enum import IntEnum

from metareason.metrics.answer_notation import split, tidy
from metareason.metrics.answer_units import SCALES, split_unit
from metareason.metrics.answer_words import NOTHING, SPELLED, alternatives, has_words, phrase, with_digits

_DIGITS = r"(?:\d{1,3}(?:(?:,|\{,\}|,\\!)\d{3})+(?!\d)|\d+)(?:\.\d+)?|\.\d+"
_FORMULA = r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<!\\)\$((?=\S)(?:\\.|[^$\\])+(?<=\S)| [^$]+ )\$(?!\.?\d)"
_GROUP = r"\((?:[^()]|\([^()]*\))+\)"
_BRACED = r"\{(?:[^{}]|\{[^{}]*\})+\}"
_ROOT = rf"(?:sqrt{_GROUP}|√(?:\d+|{_GROUP})|\\sqrt{_BRACED}|\\[dt]?frac{_BRACED}{_BRACED}|π|\\?pi\b)"
_END = r"[-−]?(?:\d+(?:[./]\d+)?|∞|inf(?:inity)?)"
_PLAIN = re.compile(
    rf"(?<![\w)])[(\[]{_END}(?:, {_END})+[)\]]|\{{{_END}(?:, ?{_END})+\}}"  # A point, an interval or a set.
    r"|(?<![\w.^])(?:(?<![)\d] )[-−±](?=\S))?(?:\\?[$€£])?-?"
    r"(?:\d\d?:\d\d(?: ?[aApP](?:\.[mM]\.|[mM]\b))?|\d+(?::\d+)+|\d+ \d+/\d+|\d+ ?[-+] ?\d*i\b"
    rf"|(?:{_DIGITS}|{_ROOT})(?:e-?\d+|/\d+|\^-?\d+|\^{_BRACED}|_\d+|[⁰¹²³⁴-⁹¼-¾!](?<=\d!)(?= [a-z])|[⁰¹²³⁴-⁹¼-¾]|i\b"
    rf"| ?[x×*] ?10(?=\^)|[*/ ]?{_ROOT})*)(?:\\?%| percent\b|°| (?:{'|'.join(SCALES)})\b)?"
)
_CANDIDATE = re.compile(f"{_FORMULA}|{_PLAIN.pattern}")
_BEFORE_SCENE = re.compile(
    r"(?i)\b(?:for|in|after|over|during|within|per|on|(?<!left )(?<!up )with|from|among|between|across|each|every|all"
    r"|the|those|these|his|her|their|its|an?|first|last|next|nearest|rounded to|out of|than|at|age of"
    r"|(?:cost|price|weight|value|end|sum|product|average|mean) of|step|day|week|month|year|grade)\s+$"
)
_AFTER_SCENE = re.compile(r"-[a-z]|(?:st|nd|rd|th)\b| (?:decimal place|significant|d\.p)")
_CLAUSE = re.compile(
    r"(?i)\b(?:if|when|because|since|after|before|given|assuming|while|which|where|who|that(?! is)|considering"
    r"|including|as there|in order to)\b|\(|\d(?: \w+){0,4} to(?= [a-z])"
)
_ROUGHLY = r"(?:approximately |about |exactly |only |just |equal to |a total of )*"
_MAIN_VERB = re.compile(rf"(?i)(?:\b(?:is|are|was|were|be|equals|costs?)|[=:≈])\s*{_ROUGHLY}$")
_RESULT = re.compile(
    rf"(?i)(?:[=≈]|\b(?:giv(?:es?|ing)(?: us)?|we (?:get|obtain)|to (?:get|obtain)|(?:simplifies|reduces|comes) to"
    rf"|yields|which equals|(?:for|making|giving) a total of|round(?:s|ed)? (?:up|down) to))\s*{_ROUGHLY}$"
)
_SHORT_WORD = re.compile(r"(?i)(?<![\w\\])(?:so|we|it|he|is|to|of|as|by|if|in|on|at|my)(?:[, ]+[\w$\\]|$)")
_WORD_ANSWER = re.compile(
    r"(?:Therefore|Thus|So|Hence),? the [^,]+ (?:is|are) (?:an? |facing |on )?"
    r"(?!(?:in)?correct|right|wrong|(?:in)?valid|true|consistent|complete|done|\w+ed\b)([A-Za-z]{3,})\.?"
)


class _Rank(IntEnum):
    """How likely a value is to be what its sentence is about."""

    OPERAND = 0
    SCENE = 1  # "for 3 days", "all 5 boxes"
    ASIDE = 2  # "if she buys 2"
    PLAIN = 3
    RESULT = 4  # "= 5", "which gives 5"
    BOLD = 5


def _plain(value: str) -> str:
    """A number without a currency sign, thousands separators and ".00". Anything else is left as it is spelled."""
    if not (number := re.fullmatch(rf"([-−]?)(\\?[$€£] ?)?(-?(?:{_DIGITS}))( \w+)?", value)):
        return value
    digits = re.sub(r"[,{}\\!]", "", number[3])
    return number[1].replace("−", "-") + (digits.removesuffix(".00") if number[2] else digits) + (number[4] or "")


def _is_value(text: str) -> bool:
    """Whether this is a formula, or a number with its unit, and not a clause."""
    value, _, unit = split_unit(with_digits(text.strip()))
    counted = not unit or re.search(r"\d|\\pi", value)
    return bool(counted) and not has_words(value) and not _SHORT_WORD.search(value)


def short_answer(text: str, words: bool = True) -> str | None:
    """The text as an answer if it is nothing but one: a quantity, a formula, a list or, if `words`, a few words."""
    if not text or len(text) > 2000:
        return None
    tidied = tidy(text)
    if not re.search(r"[^\W_]|∅", tidied) or tidied.endswith(":"):
        return None
    if counted := re.fullmatch(rf"([-−]?(?:\\?[$€£] ?)?(?:{_DIGITS}))((?: [a-zA-Z][a-zA-Z'-]*)*)", text):
        _, factor, unit = split_unit(tidied)
        money = unit and unit.measures("dollar") and unit.size == 1
        if not counted[2] or (unit and factor == 1 and (money or not unit.dimensions)):
            return _plain(counted[1])
    parts = split(r"[,;] ?(?:and |or )?| and | or |=", tidied)
    if all(map(_is_value, parts)):
        if re.fullmatch(r"[-+*/x×÷()\d.,$% ]+[\d%][) ]*=[^=]*\d[^=]*", tidied) and not re.search(r"\dx|^x|x [-+]", tidied):
            return value_in(text) if has_words(tidied) else _plain(split("=", text)[-1])
        if "=" not in tidied or not has_words(re.sub(r"\\(?:text|mbox)\{[^}]*\}", "", text)) or "," in tidied:
            return text
    core = alternatives(tidied)[0]
    if core.lower() in ("yes", "no") or re.fullmatch("[A-J]", core):
        return core
    few = words and re.fullmatch(r"[^\W\d]+(?:[- '][^\W\d]+){0,2}", tidied)
    return text if few or phrase(core) in (NOTHING, "no") else None


def _has_variable(formula: str) -> bool:
    return bool(re.search("[a-zA-Z]", re.sub(r"\\(?:text|mbox|begin|end)\{[^}]*\}|\\[a-zA-Z]+", "", formula)))


def _formula_value(formula: str) -> str:
    """The right-hand side of a calculation. An equation that relates or lists variables is kept whole."""
    sides = split(r"=|\\approx", formula)
    related = len(sides) == 2 and _has_variable(sides[0]) and _has_variable(sides[1])
    listed = len(split(r", |\\text\{ ?(?:or|and)", formula)) > 1
    return (formula if related or listed else sides[-1]).strip(" .,")


def _formula(match: re.Match[str]) -> str:
    return next(filter(None, match.groups()), "").strip()


def _rank(match: re.Match[str]) -> _Rank:
    before, after = match.string[: match.start()], match.string[match.end() :][:40]
    bold, before = before.count("**") % 2, before[-200:].replace("**", "")
    formula = _formula(match)
    if re.match(r"\s*(?:[a-z]+ )?(?:[-+*/×÷x] ?[$(\d]|=)", after) and not after.startswith("**"):
        return _Rank.OPERAND
    if formula and not re.search(r"\d|\\pi|\\infty", formula):
        return _Rank.SCENE if _MAIN_VERB.search(before) else _Rank.OPERAND
    if bold:
        return _Rank.BOLD
    clause = re.sub(_GROUP, "", before)
    bracketed, clause = "(" in clause, re.split(r", |; |\bso\b", clause)[-1]
    if _AFTER_SCENE.match(after):
        return _Rank.SCENE
    if bracketed:
        return _Rank.ASIDE
    if _RESULT.search(before) or (re.search(r"which is $", before) and not after.strip(" .")):
        return _Rank.RESULT
    if _BEFORE_SCENE.search(before):
        return _Rank.SCENE
    if aside := _CLAUSE.search(clause):
        # An aside at the end leaves the answer before it. In "the cost after tax is $5" it is part of the subject.
        subject = _MAIN_VERB.search(before) and not re.search(r"\d", before[: -len(clause)] + clause[: aside.end()])
        return _Rank.PLAIN if subject else _Rank.ASIDE
    return _Rank.RESULT if _MAIN_VERB.search(before) and not re.search(r"\d", before) and _ends(after) else _Rank.PLAIN


def _ends(after: str) -> bool:
    """Whether the clause ends with this value and its unit."""
    return bool(re.fullmatch(r"[a-zA-Z .*]*", after))


def _candidates(sentence: str) -> list[re.Match[str]]:
    found, at = [], 0
    while match := _CANDIDATE.search(sentence, at):
        prose = re.sub(r"\\(?:text|mbox)\w* ?\{[^}]*\}", "", match[4] or "")
        if has_words(prose):  # Two dollar signs, and no formula between them.
            match = _PLAIN.search(sentence, match.start())
            if not match:
                break
        found.append(match)
        at = match.end()
    return found


def _listed_with(best: re.Match[str], matches: list[re.Match[str]]) -> list[re.Match[str]]:
    """The values that form one answer with `best`, as in "the roots are 2, 3 and 5"."""
    runs = [[matches[0]]]
    for match in matches[1:]:
        gap = match.string[runs[-1][-1].end() : match.start()]
        if re.fullmatch(r"\**(?:,|,? and|,? or) (?:[a-z] ?= ?)?\**", gap):
            runs[-1].append(match)
        else:
            runs.append([match])
    run = next(run for run in runs if best in run)
    before = best.string[: run[0].start()].rstrip("* ")
    named = re.search(r"\b[a-z] ?=$", before) or all("=" in _formula(match) for match in run)
    return run if named or re.search(r"\b(?:are|were)\W*$|^$", before) else [best]


def value_in(sentence: str, stated: bool = False) -> str | None:
    """The number or formula that answers: the last one, unless it only sets the scene for an earlier one.

    If the sentence is `stated`, that is, follows "The answer is", a value that opens it is the answer.
    """
    sentence = re.sub(r"^\W*(?:Step )?\d{1,2}[.):]\**\s(?=\W*[A-Za-z])", "", sentence[-2000:])
    head = re.split(r",? (?:for|where|when|if|because|since|as|which|with|in) ", sentence)[0]
    if stated and (answer := short_answer(head, words=False)):
        return answer
    if not (matches := _candidates(sentence)):
        return None
    best = max(reversed(matches), key=_rank)
    if stated and _rank(matches[0]) and re.fullmatch(rf"(?i)\W*{_ROUGHLY}\W*", sentence[: matches[0].start()]):
        best = matches[0]
    if re.fullmatch("[a-zA-Z]", _formula(best)) and not _rank(best):
        return None
    if len(run := _listed_with(best, matches)) > 1:
        name = re.search(r"\b[a-z] ?= ?$|$", sentence[: run[0].start()])
        listed = sentence[name.start() if name else run[0].start() : run[-1].end()]
        return re.sub(r"\*\*|\\[()]|(?<!\\)\$", "", listed)
    return _plain(_formula_value(_formula(best)) if _formula(best) else best[0]) or None


def conclusion_in(sentence: str) -> str | None:
    """The answer of a closing sentence that has no digits: "So she has five cats", "Thus the curve is an ellipse"."""
    if not re.match(r"(?:Therefore|Thus|So|Hence|There (?:is|are))\b", sentence) or re.search(r"\d", sentence):
        return None
    for number in SPELLED.finditer(sentence):
        if number[0] != "one" and not _BEFORE_SCENE.search(sentence[: number.start()]) and "of" not in sentence[number.end() :].split()[:1]:
            return with_digits(number[0])
    if re.search(r"\b(?:is|are|has) no (?:real |integer )?(?:solution|root)s?\.?$", sentence):
        return NOTHING
    word = _WORD_ANSWER.fullmatch(sentence)
    return word[1] if word else None
