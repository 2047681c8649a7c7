"""Finding the numbers and formulas in a sentence, whether in LaTeX or plain text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from metareason.metrics.answers.measures import is_unit
from metareason.metrics.answers.notation import MATH_WORDS
from metareason.metrics.answers.words import SHORT_WORDS, has_words
from metareason.metrics.units import SCALES

_GROUPED = (  # 150,000, 150 000 or, in India, 1,50,000.
    r"\d{1,3}(?:(?:,|\{,\}|,\\!)\d{3})+(?!\d)|(?<!\d )[1-9]\d{0,2}(?: \d{3})++(?! ?\d|/)|\d\d?(?:,\d\d){1,3},\d{3}\b"
)
DIGITS = rf"(?:{_GROUPED}|\d+)(?:\.\d+)?|\.\d+"
GROUP = r"\((?:[^()]|\([^()]*\))+\)"
_LATEX = re.compile(
    r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<!\\)\$((?=\S)(?:\\.|[^$\\])+(?<=\S)| [^$]+ )\$(?!\.?\d)"
)
_NUMBER = re.compile(
    r"(?<![\w.^])(?:(?<![)\d] )[-−±](?=\S))?(?:\\?[$€£])?-?"
    r"(?:\d\d?:\d\d(?: ?[aApP](?:\.[mM]\.|[mM]\b))?|\d+(?::\d+)+|\d+ \d+/\d+"
    rf"|(?:{DIGITS})(?:e-?\d+|/\d+|_\d+|[¼-¾])?)(?:\\?%| percent\b|°| (?:{'|'.join(SCALES)})\b)?"
)
_OPERATOR = r"[-−+*/^=<>≤≥≠±×·∪]"
# What makes a run of tokens more than arithmetic: a variable in use, a power, a root, a tuple or a command.
_ALGEBRA = re.compile(
    rf"[a-zA-Z] ?{_OPERATOR}|{_OPERATOR} ?[\d(]*[a-zA-Z]|[a-zA-Z]\(|[\^√π∞±⁰¹²³⁴-⁹]|\\[a-z]|[a-z)]!|\d! ?[*/]|\bpi\b"
    r"|^[(\[{][^()]*(?:, |,(?!\d{3}\b))[^()]*[)\]}]"
)


class Span(NamedTuple):
    """A value, without any delimiters, and its place with them."""

    start: int
    end: int
    text: str
    formula: bool


def _latex(sentence: str) -> Iterator[Span]:
    at = 0
    while match := _LATEX.search(sentence, at):
        if has_words(re.sub(r"\\(?:text|mbox|math|operator)\w* ?\{[^}]*\}", "", match[4] or "")):
            at = match.start() + 1  # Two dollar signs, and no formula between them.
        else:
            at = match.end()
            yield Span(*match.span(), next(filter(None, match.groups())).strip(), True)


def _is_prose(token: str, before: str, after: str) -> bool:
    word = token.strip("().,;:!?")
    if has_words(token) or re.search(r"[$\0']|\d-?(?:st|nd|rd|th|[ap]m)\b|\b[a-z]\.[a-z]\b", token):
        return True
    if not re.fullmatch(r"[a-zA-Z]+(?:/[a-z]+)?(?:\^[23]|[²³])?", word) or re.fullmatch(MATH_WORDS, word):
        return False
    name = re.split(r"[/^²³]", word)[0]
    if re.fullmatch(SHORT_WORDS, word.lower()) or (is_unit(name) and before[-1:].isdigit()):
        return True
    beside_operator = re.search(rf"{_OPERATOR}$", before) or re.match(_OPERATOR, after)
    return word.isalpha() and not beside_operator and (len(word) > 1 or word in "aAI") and not token.endswith(",")


def _runs(sentence: str) -> Iterator[tuple[int, int]]:
    """The places of the stretches that hold no word. Punctuation outside brackets ends one."""
    tokens = list(re.finditer(r"\S+", sentence))
    texts = ["", *(token[0] for token in tokens), ""]
    start, end, depth = None, 0, 0
    for i, token in enumerate(tokens):
        prose = _is_prose(token[0], texts[i], texts[i + 2])
        if not prose:
            start, end = token.start() if start is None else start, token.end()
            depth += sum(map(token[0].count, "([{")) - sum(map(token[0].count, ")]}"))
        if start is not None and (prose or (depth <= 0 and token[0][-1] in ",;:") or i + 1 == len(tokens)):
            yield start, end
            start, depth = None, 0


def _plain_formulas(sentence: str) -> Iterator[Span]:
    for start, end in _runs(sentence):
        text = sentence[start:end].rstrip(".,;:?")
        arithmetic = re.sub(r"(?<=[\d)%]) ?x ?(?=[\d(])|(?<=\d)e-?(?=\d)", "*", text)
        balanced = sum(map(text.count, "([{")) == sum(map(text.count, ")]}"))
        whole = balanced and not re.search(rf"^[=+*/×]|^- |{_OPERATOR}$", text)
        if whole and (_ALGEBRA.search(arithmetic) or re.fullmatch(r"-?\d*[a-z]|\d+!(?= )", text)):
            yield Span(start, start + len(text), text, True)


def _without(sentence: str, spans: list[Span]) -> str:
    for span in spans:
        sentence = sentence[: span.start] + "\0" * (span.end - span.start) + sentence[span.end :]
    return sentence


def spans(sentence: str) -> list[Span]:
    """The sentence's values, in order."""
    found = list(_latex(sentence))
    rest = re.sub(r"(?<!\w)\*\*|\*\*(?![\w(])", "  ", _without(sentence, found))
    found += _plain_formulas(rest)
    return sorted(found + [Span(*match.span(), match[0], False) for match in _NUMBER.finditer(_without(rest, found))])
