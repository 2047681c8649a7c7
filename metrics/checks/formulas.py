"""Find the chains of formulas in LaTeX or plain text. Nothing here evaluates them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from metareason.metrics.checks.tokens import SHORT_WORDS, word_set
from metareason.metrics.checks.words import CLAUSE, OPERATING

_LONGEST = 300
_FUNCTIONS = "sqrt|arcsin|arccos|arctan|sin|cos|tan|cot|sec|csc|log|ln|gcd|lcm"
_GREEK = "alpha|beta|theta|lambda|mu|phi"
_COMMANDS = word_set(
    f"{_FUNCTIONS} {_GREEK} frac cdot times div binom pi lfloor rfloor lceil rceil sum prod".replace("|", " ")
)
_PIECE = re.compile(
    rf"(?P<maths>\\(?:text|operatorname|mathrm)\{{(?:lcm|gcd|LCM|GCD)\}}|\b(?:{_FUNCTIONS}|pi|mod|GCD|LCM)(?![a-z]))"
    r"|(?P<edge>\\?\$\$?|\\[()\[\]]|\\\\|\\(?:begin|end)\{(?:al|eq|ga)\w{1,9}\*?\}|\n|\\q?quad|(?<![\w)])\*\*|\*\*(?![\w(])"
    r"|(?:(?<=[\w})] )|(?<=\d))\\boxed)"
    r"|(?P<stop>\\(?:implies|iff|[LR]\w{0,14}arrow|therefore)|[⇒→⟹;:?]|=>|\.(?!\d)|(?<![^\n]) {0,9}[-*•] )"
    r"|(?P<word>\\text\w{0,2} ?\{[^{}]{0,200}\}|[^\W\d_²³π]{2,}(?:'[a-z]+)?)"
    r"|(?P<comma>,(?!\d{3}(?!\d)))"
    r"|\\[a-zA-Z]+|\\?."
)
_SPELLINGS = [
    (r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|limits)(?![a-zA-Z])|\\[,;:! ]|&", ""),
    (r"\\(?:text|operatorname|mathrm)\{(\w+)\}", r"\1"),
    (r"GCD|LCM", lambda name: name[0].lower()),
    (rf"(?<![\\a-z])({_FUNCTIONS}|pi)(?![a-z])", r"\\\1"),
    (r"(?:\\sqrt|√) ?(?:\(([^()]{1,80})\)|(\d+))", r"\\sqrt{\1\2}"),
    (r"\\[dt](frac|binom)", r"\\\1"),
    (r"\\boxed", ""),
    (r"(?<=\d)(?:\{,\}|,)(?=\d{3}(?!\d))(?![^(]{0,40}\))", ""),
    (r"\^ ?\{?\\circ\}?", "°"),
    (r"\*\*", "^"),
    (r"\^\(([^()]{1,80})\)|\^(\d+)", r"^{\1\2}"),
    (r"\s+", " "),
]
_SIGNS = str.maketrans({"−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "π": r"\pi ", "²": "^2", "³": "^3"})
_RELATION = re.compile(r"(?<![<>!])=|\\approx|≈|\\equiv|≡|\\[lgn]eq?(?![a-z])|[<>!]=|[<>≤≥≠]")
_RELATION_SIGNS = {r"\approx": "≈", r"\equiv": "≡"}
_VARIABLE = re.compile(rf"(?:\\(?:{_GREEK})|[a-zA-Z])(?:_(?:\d|\{{\d+\}}))?|(\\[a-zA-Z]+)")
_TRIGONOMETRY = re.compile(r"\\(?:arc|sin|cos|tan|cot|sec|csc)")
_JOINING = word_set(r"= + - \approx \cdot \times")
_EQUATION_AHEAD = re.compile(r"(?:(?!\\[\\\])])[^\n$=]){0,300}=")
_NEXT_LINE_IS_NEGATIVE = re.compile(r"[\w)}] *+\n\s*+-\S")  # It may go on with the sum, or start anew.
_BOUNDS = re.compile(r"\\(?:sum|prod)_\{([a-z]) ?=")
# What has two readings, or none that we trust.
_UNCLEAR_FORMS = (
    r"[^-+*/^!|()\[\]{}\\_.,°= a-zA-Z\d]|\\[^a-z]",  # An unknown sign.
    r"^[+*/^]|[-+*/^=]$",  # Part of an expression.
    r"\d,\d{3}\b.*, |, .*\d,\d{3}\b",  # Thousands, or more arguments.
    r"\^\{\d\}\^",  # Superscript digits, which make one number.
    r"\d \d|\) \d|\d [a-z]\(",  # Two expressions that have run together.
    r"(?<![\\a-zA-Z])[a-z]{0,3}(?:[fghA-Z] ?(?:\^\S{1,3})?\(|[a-z] ?\([^-+()]*\))|[A-Z]\[|_\d+\}? ?\(",  # A function.
    r"[A-Z]{2}|^\[[^\[\]]*\]$",  # A segment, or an area.
    r"\^\{?-1\}? ?\(|\^T|!!|\|.*\|.*\|",  # An inverse, a transpose, a double factorial, nested bars.
    r"/ ?[\w.]+ ?[a-zA-Z(](?![a-z]{3})|/ ?\w+ ?\\(?:sqrt|pi)|/ ?\([^()]*\) ?[\w(]",  # 1/2x
    r"\\(?:ln|sin|cos|tan) *[\w.°]+ ?/",  # \sin x / 2
    r"\d ?\\frac\{\d+\}\{\d+\} ?[\w(\\]",  # A mixed number, or a product.
    r"\\log(?!_)|(?<![\\a-z])e(?![a-z])",  # No base, and a letter that may be a constant.
    r"\) ?x ?[(\d]|\d x [(\d]",  # An x that may multiply.
    r"(?<![\d.])0\d|\d_|_(?!\d|\{\d+\}|\{[a-z] ?=)",  # Digits, another base, or a sequence.
)
_UNCLEAR = re.compile("|".join(_UNCLEAR_FORMS))


@dataclass(frozen=True)
class Formula:
    """One side of a relation, as LaTeX, and its place in the text."""

    latex: str
    start: int
    end: int

    @cached_property
    def variables(self) -> frozenset[str]:
        names = {re.sub("[{}]", "", found[0]) for found in _VARIABLE.finditer(self.latex) if not found[1]}
        return frozenset(names - set(_BOUNDS.findall(self.latex)))

    @cached_property
    def is_readable(self) -> bool:
        latex = self.latex
        return (
            0 < len(latex) <= _LONGEST
            and set(re.findall(r"\\([a-zA-Z]+)", latex)) <= _COMMANDS
            and not _UNCLEAR.search(re.sub(r"\\log_(?:\d|\{\d+\})", r"\\ln ", latex))
            and not (self.variables - {"i"} and "|" in latex)  # The writer may know the sign.
            and (bool(self.variables) or not _TRIGONOMETRY.search(latex) or "°" in latex or r"\pi" in latex)
            and not re.search(r"\\(?:sum|prod).*[-+]", re.sub(r"\{[^{}]*\}|\([^()]*\)", "", latex))
            and all(latex.count(opener) == latex.count(closer) for opener, closer in ("()", "[]", "{}"))
            and ("," not in latex or bool(re.search(r"\\(?:gcd|lcm)", latex) and not self.variables))
        )

    @property
    def is_name(self) -> bool:
        return bool(_VARIABLE.fullmatch(self.latex))


@dataclass(frozen=True)
class Chain:
    """Formulas with a relation between each and the next, as in `a = b = c`."""

    sides: list[Formula]
    relations: list[str]

    @property
    def variables(self) -> frozenset[str]:
        return frozenset().union(*(side.variables for side in self.sides))

    @property
    def latex(self) -> list[str]:
        return [side.latex for side in self.sides]

    def __str__(self) -> str:
        return " ".join(part for pair in zip(self.latex, [*self.relations, ""], strict=True) for part in pair).strip()

    @cached_property
    def links(self) -> list["Chain"]:
        """Each relation with its two sides."""
        return [Chain(self.sides[at : at + 2], [relation]) for at, relation in enumerate(self.relations)]

    @property
    def is_readable(self) -> bool:
        return all(side.is_readable for side in self.sides)

    @property
    def is_equation(self) -> bool:
        """Whether it is one equation, and we can read both sides."""
        return self.relations == ["="] and self.is_readable

    @property
    def is_assignment(self) -> bool:
        return self.is_equation and self.sides[0].is_name and not self.sides[1].variables

    @property
    def start(self) -> int:
        return self.sides[0].start

    @property
    def end(self) -> int:
        return self.sides[-1].end


def chains(text: str) -> Iterator[Chain]:
    """The chains of a text, in order. A side that words may be part of is left empty."""
    for start, end in _runs(text):
        relations = [found for found in _RELATION.finditer(text, start, end) if not _is_bound(found)]
        if not relations:
            continue
        starts, ends = [start, *(found.end() for found in relations)], [*(found.start() for found in relations), end]
        sides = [Formula(as_latex(text[a:b]), a, b) for a, b in zip(starts, ends, strict=True)]
        if not _opens_clearly(text[max(0, start - 40) : start], sides[0].latex):
            sides[0] = Formula("", start, sides[0].end)
        if not _closes_clearly(text[end : end + 40]):
            sides[-1] = Formula("", sides[-1].start, end)
        yield Chain(sides, [_RELATION_SIGNS.get(found[0], found[0]) for found in relations])


def as_latex(written: str) -> str:
    if len(written) > 4 * _LONGEST or _NEXT_LINE_IS_NEGATIVE.search(written):
        return ""
    latex = _PIECE.sub(lambda piece: " " if piece["edge"] else piece[0], written).translate(_SIGNS)
    for pattern, replacement in _SPELLINGS:
        latex = re.sub(pattern, replacement, latex)  # type: ignore[call-overload]
    return latex.strip()


def _is_bound(relation: re.Match[str]) -> bool:
    """Whether this is the sign in `\\sum_{k=1}`."""
    return bool(re.search(r"_\{ ?\w ?\Z", relation.string[max(0, relation.start() - 5) : relation.start()]))


def _is_word(letters: str) -> bool:
    """Tell `the` and `so` from the products `xy` and `abc`."""
    if len(letters) == 2:
        return letters.lower() in SHORT_WORDS - {"am", "an", "at", "by", "my", "pm"} and not letters.isupper()
    return len(letters) > 3 or (bool(re.search("[aeiou]", letters.lower())) and list(letters) != sorted(letters))


def _runs(text: str) -> Iterator[tuple[int, int]]:
    """The stretches of mathematics. One goes on past the end of a line or a display if a sign joins the parts."""
    start = end = depth = 0
    last, at_edge = "", False
    for piece in _PIECE.finditer(text):
        kind, written = piece.lastgroup, piece[0]
        if kind == "edge":
            at_edge = True
            continue
        if written.isspace() or written == "&":
            continue
        is_prose = kind == "stop" or (kind == "word" and _is_word(written)) or (kind == "comma" and depth <= 0)
        joined = written in _JOINING or last in _JOINING
        if at_edge and written == "-" and last not in _JOINING:  # It may begin an equation of its own.
            joined = "=" not in text[max(start, end - _LONGEST) : end] or not _EQUATION_AHEAD.match(text, piece.start())
        if last and (is_prose or (at_edge and not joined)):
            yield start, end
            last, depth = "", 0
        if not is_prose:
            start, end, last = start if last else piece.start(), piece.end(), written
            depth += (written in "([{") - (written in ")]}")
        at_edge = False
    if last:
        yield start, end


def _opens_clearly(before: str, latex: str) -> bool:
    """Whether what comes before leaves the first side whole, unlike "twice" or "5 apples"."""
    if before.rstrip().endswith(("}", "...")) and "\\begin" not in before:
        return False
    words = re.findall(r"\w+", before.rpartition("\n")[2].lower())[-2:]
    if words and re.search(r"\w[ $\\(]*\Z", before) and (words[-1] in OPERATING or words[-1] in ("of", "by")):
        return words[0] in ("root", "roots", "solution", "solutions") and words[-1] == "of"
    if not before.rstrip(" ")[-1:].isalpha():
        return True
    return not latex.startswith("-") and (words[-1] in CLAUSE or not words[0][:1].isdigit())


def _closes_clearly(after: str) -> bool:
    """Whether what follows leaves the last side whole, unlike "squared" or a unit."""
    word = re.match(r" *(?:\\text\w* ?\{ ?)?([^\W\d]+)", after)
    return not after.lstrip(" ").startswith(("..", ":")) and (not word or word[1] in CLAUSE or word[1] in ("for", "to"))
