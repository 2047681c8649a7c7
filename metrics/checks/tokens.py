"""Split plain text and LaTeX into the tokens that the arithmetic checks read."""

import re
import unicodedata
from dataclasses import dataclass, replace
from fractions import Fraction

from metareason.metrics.units import UNITS


@dataclass(slots=True)
class Token:
    """One piece of a text.

    `kind` is "number", "word", "symbol" (mathematics that we cannot evaluate), "stop" (punctuation), "break" (the
    end of a line or display), "frac", "sqrt", "binom", or one of `+ - * / ^ ! % ( ) = ≈`.
    """

    kind: str
    text: str
    start: int
    end: int
    spaced: bool = False
    value: Fraction = Fraction(0)
    places: int = 0  # Digits after the decimal point.
    money: bool = False
    label: tuple[str, ...] = ()  # The words that follow a quantity, such as "boxes".


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_WORDS = r"\\(?:text(?:bf|it|rm)?|mathrm|mbox)\s?\{[^{}]{0,200}\}"
# The first pattern that matches wins.
_PATTERNS = {
    "break": r"(?:\A|\n)[ \t>]{0,40}[-–*•](?=[ \t])|\n[ \t]{0,40}(?:\d{1,2}[.)](?=[ \t]))?"
    r"|(?:\\\)|\$) {1,9}(?:\\\(|\$(?!\$))"  # Between two formulas.
    r"|\\\\|\\[\[\]]|\$\$|\\(?:begin|end)\{(?:al|eq|ga|sp)\w{1,9}\*?\}",
    "space": r"[^\S\n]+|\\[ ,;:!]|&",
    "choose": r"(?<![\w\\])C\(\d{1,3}, ?\d{1,3}\)",
    "word": r"[^\W\d_⁰¹²³⁴-⁹¼-¾⅐-⅞]+(?:['’-][a-z]{2,}|(?<=[a-zA-Z]{3})-\d{1,4}(?= [a-z]{2})|['’][st]?(?![(\w]))*",
    "symbol": r"\d{1,9}(?::\d+)+|\d{1,9}(?:,\d{1,2}|,\d{4,}|\.\d+\.\d+|\.(?=\\[od]))(?!\d)|\.{2,}|//|\\\\"
    r"|0[xob][\da-fA-F]+|<sub>|<sup>(?!\d{1,9}</sup>)|</su[bp]>",
    "number": r"(?:(?:[1-9]\d{0,2}(?:(?:,|\{,\}|,\\!|\\,)\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.)])\.\d+)"
    r"(?:[eE][-+]?\d{1,2}(?!\d))?(?:(?<=\d\d)(?:\.\.\.|…|\\ldots|\\dots))?",
    "vulgar": r"[¼-¾⅐-⅞]|\\[dt]?frac ?\d\d",
    "raised": r"[⁰¹²³⁴-⁹]{1,9}|<sup>\d{1,9}</sup>",
    "words": _WORDS,
    "degrees": r"°|\^\\circ|\^\{\\circ\}",
    "money": r"\\?\$|[€£¥₹]",
    "power": r"(?<=[\d)])\*\*(?=[\d(])|(?<=[\d)] )\*\*(?= [\d(])",
    "skip": r"\*\*|`|\\[()]|\\(?:left|right|[bB]igg?[lr]?|displaystyle|boxed|mathbf)(?![a-zA-Z])",
    "stop": r"[-=]{1,3}>|[<>!=]=|[.,;:?<>\"“”—→⇒≠≤≥]|!(?<![\d)}]!)"
    r"|\\(?:q?quad|implies|[Rr]ightarrow|[lg]eq?|neq?|therefore)(?![a-zA-Z])",
    "other": r"\\[a-zA-Z]+|\\?.",
}
_TOKEN = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERNS.items()), re.DOTALL)
_SPELLINGS = {
    "+": "+",
    "-": "- − –",
    "*": r"* × · ⋅ ∗ \times \cdot \ast \*",
    "/": r"/ ÷ \div",
    "^": "^",
    "!": "!",
    "%": r"% \%",
    "(": "( [ {",
    ")": ") ] }",
    "=": "=",
    "≈": r"≈ ≃ \approx \simeq",
    "frac": r"\frac \dfrac \tfrac \cfrac",
    "sqrt": r"\sqrt √",
    "binom": r"\binom \dbinom",
    "tilde": "~",
}
_KINDS = {spelling: kind for kind, spellings in _SPELLINGS.items() for spelling in spellings.split()}
SHORT_WORDS = word_set("am an as at be by do go he if in is it me my no of on or pm so to up us we")
_FUNCTIONS = word_set("sin cos tan cot sec csc log exp gcd lcm max abs det mod modulo choose phi theta alpha")
_MAX_DIGITS = 300


def tokenize(text: str, start: int = 0, end: int | None = None) -> list[Token]:
    """Return the tokens of `text[start:end]`, with their places in `text`."""
    tokens: list[Token] = []
    spaced, money = True, False
    for match in _TOKEN.finditer(text, start, len(text) if end is None else end):
        kind, piece = match.lastgroup or "", match[0]
        if kind == "space":
            spaced = True
            continue
        if piece == r"\boxed" and tokens and tokens[-1].kind in ("number", ")", "%"):  # It restates, and is no factor.
            kind = "break"
        if kind in ("skip", "money"):
            money = money or kind == "money"
            continue
        token = Token(kind, piece, match.start(), match.end(), spaced)
        if kind == "word":
            token.kind = _word_kind(token, tokens[-1].kind if tokens else "", text[token.end : token.end + 1])
        elif kind == "number":
            _read_number(token)
            token.money = money
        elif kind == "other":
            token.kind = _KINDS.get(piece, "symbol")
        elif kind == "degrees":
            token.kind, token.text = "word", "degrees"
        elif kind == "power":
            token.kind = "^"
        elif kind == "vulgar":
            digits = [int(digit) for digit in re.findall(r"\d+?(?=⁄|$)|\d", unicodedata.normalize("NFKD", piece[-1]))]
            top, bottom = digits if len(piece) == 1 else (int(piece[-2]), int(piece[-1]))
            token.kind, token.value = ("number", Fraction(top, bottom)) if bottom else ("symbol", Fraction(0))
        elif kind == "raised":
            tokens.append(Token("^", "", token.start, token.start))
            token.kind, token.value = "number", Fraction(unicodedata.normalize("NFKC", piece).strip("</sup>"))
        if kind == "choose":
            tokens += _binomial(token)
        elif kind == "words":
            tokens += tokenize(text, token.start + piece.index("{") + 1, token.end - 1)
        elif token.kind == "tilde":  # LaTeX's hard space, or "roughly" before a number.
            if tokens and tokens[-1].kind == "=":
                tokens[-1].kind = "≈"
        else:
            tokens.append(token)
        spaced, money = kind == "break" or token.kind == "tilde", money and token.kind == "-"
    return tokens


def _binomial(token: Token) -> list[Token]:
    """Read `C(5, 2)` as `\\binom{5}{2}`."""
    n, k = map(int, re.findall(r"\d+", token.text))
    parts = tokenize(rf"\binom{{{n}}}{{{k}}}") if n >= k else [replace(token, kind="symbol")]
    return [replace(part, start=token.start, end=token.end) for part in parts]


def _word_kind(token: Token, before: str, after: str) -> str:
    """Tell a word of prose from a variable or a function: `3 boxes` from `3 xy`, `3ab` and `floor(3)`."""
    word = token.text.lower()
    if word == "sqrt":
        return "sqrt"
    if word in ("percent", "pct") and before in ("number", ")"):
        return "%"
    if after in ("(", "_") or after.isdigit() or word in _FUNCTIONS or len(word) == 1:
        return "symbol"
    if word in UNITS:
        return "word"
    if before == "number" and not token.spaced:
        return "symbol"
    if len(word) == 2:
        return "word" if word in SHORT_WORDS and not token.text.isupper() else "symbol"
    return "symbol" if len(word) <= 4 and (token.text.isupper() or word == "xyz" or word == "abc") else "word"


def _read_number(token: Token) -> None:
    digits = token.text
    if len(digits) > _MAX_DIGITS:
        token.kind = "symbol"
    elif digits.isdecimal():
        token.value = Fraction(int(digits))
    else:
        digits = re.sub(r"\.\.\.|\\l?dots|[…,{}\\!]", "", digits).lower()
        mantissa, _, exponent = digits.partition("e")
        token.value = Fraction(digits)
        token.places = len(mantissa.partition(".")[2]) - int(exponent or 0)
