"""Telling an answer from the problem's own expression or list, given back. The two can have the same value."""

import re
from collections.abc import Iterator
from decimal import Decimal

from metareason.metrics.answers.equality import MAX_CHARACTERS
from metareason.metrics.answers.measures import split_unit
from metareason.metrics.answers.notation import exact, latex, tidy
from metareason.metrics.answers.words import SHORT_WORDS, has_words

_SPELLINGS = {
    r" (?:times|multiplied by) |(?<=\d) ?x (?=\d)": "*",
    r" divided by ": "/",
    r" plus ": "+",
    r" minus ": "-",
    r",? (?:and|or) ": ", ",
    r"(?<=\d),(?=\d{3}\b)|\\(?:begin|end)\{[\w*]+\}": "",
}
_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2,}")
_NAME = re.compile(r"^[a-zA-Z](?:\([a-z]\))? ?=")
_ASKS_FOR_A_FORM = re.compile(
    r"(?i)\b(?:simpl|reduc|lowest terms|convert|express|(?:re)?write|factor|decimal|fraction|mixed|as a percent)"
)


def is_copied(problem: str, gold: str, answer: str) -> bool:
    """Whether the answer is written as an expression or list of the problem is, and the gold answer is not."""
    if gold == answer or max(len(gold), len(answer)) > MAX_CHARACTERS:
        return False
    given = _symbols(_plain(answer))
    for wanted in map(_symbols, [_plain(gold), *_expressions(gold)]):
        if given == wanted or ("," not in given and sorted(given) == sorted(wanted)):  # Order matters only in a list.
            return False
    # A plain number may stand in the problem by chance.
    if exact(latex(_value(_plain(answer)))) is not None and not _ASKS_FOR_A_FORM.search(problem):
        return False
    return any(_symbols(expression) == given for expression in _expressions(problem))


def _plain(text: str) -> str:
    text = tidy(text)
    for pattern, sign in _SPELLINGS.items():
        text = re.sub(pattern, sign, text)
    return text


def _expressions(text: str) -> Iterator[str]:
    """The stretches between the words of a text, and the sides of those that are equations."""
    text = _plain(text.replace("\n\n", " ; ")[-10 * MAX_CHARACTERS :])
    text = _WORD.sub(lambda word: ";" if _is_prose(word[0]) else word[0], text)
    for stretch in re.split(r"[;:?]|\.(?!\d)", text):
        if len(stretch) <= MAX_CHARACTERS:
            yield from {stretch, *stretch.split("=")}


def _is_prose(word: str) -> bool:
    return has_words(word) or bool(re.fullmatch(SHORT_WORDS, word.lower()))


def _value(text: str) -> str:
    """The text without the name before it and the unit after it."""
    return split_unit(_NAME.sub("", text.strip(" ,")).strip())[0]


def _symbols(text: str) -> list[str]:
    """The numbers, letters and signs in order, but for those that have several spellings, such as brackets."""
    value = re.sub(r"\\(frac|binom) ?(\d) ?(\d)", r"\\\1{\2}{\3}", _value(text))
    found = re.findall(r"\d*\.?\d+|[a-zA-Z]|[-+^!|,=<>≤≥]", value.replace(r"\frac", ""))
    symbols = [f"{Decimal(each).normalize():f}" if "." in each else each for each in found]
    return symbols + ["/"] * (value.count("/") + value.count(r"\frac"))
