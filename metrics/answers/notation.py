"""Rewriting the many spellings of mathematics, in LaTeX, Unicode and plain text, as one."""

import math
import re
import unicodedata
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache

FUNCTIONS = "arcsin|arccos|arctan|sinh|cosh|tanh|sin|cos|tan|cot|sec|csc|log|ln|exp|max|min|gcd|lcm"
GREEK = "alpha|beta|gamma|delta|theta|lambda|mu|rho|sigma|tau|phi|omega|pi"
MATH_WORDS = f"{FUNCTIONS}|{GREEK}|sqrt|cbrt|floor|ceiling|ceil|abs|binomial|binom|comb|factorial|sum|prod|Rational"
DECORATION = re.compile("[\u2600-\u27bf\u2b50\ufe0f\U0001f300-\U0001faff∎■□]")  # Emoji, ticks and ends of proofs.

_DECIMAL = r"(?:\d+\.?\d*|\.\d+)"
_SIGNS = {
    **dict.fromkeys("−–—‐‑", "-"),
    **{"×": "*", "·": "*", "⋅": "*", "∗": "*", "÷": "/", "⁄": "/", "’": "'", "º": "°", "⟨": "⟨", "≈": "≈"},
    **{"π": r"\pi ", "θ": r"\theta ", "α": r"\alpha ", "β": r"\beta ", "φ": r"\phi ", "λ": r"\lambda "},
    **{"∞": r"\infty ", "√": r"\sqrt ", "∛": r"\sqrt[3] ", "⌊": r"\lfloor ", "⌋": r"\rfloor ", "⌈": r"\lceil "},
    **{"⌉": r"\rceil ", "ℝ": r"\mathbb{R}", "⩽": "≤", "⩾": "≥", "\u200b": "", "\ufeff": ""},
    **{"≦": "≤", "≧": "≥", "′": "'", "″": "''", "。": ".", "、": ",", "∀": r"\forall ", "∨": " or ", "∧": " and "},
    **{"ℤ": r"\mathbb{Z}", "ℕ": r"\mathbb{N}", "ℚ": r"\mathbb{Q}", "ℂ": r"\mathbb{C}"},
}
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\(?:(?:text)?color|colorbox) ?\{[^{}]*\} ?(?=\{)", r"\\mathbf"),
        (r"\\(?:color|[hv]space|phantom|tag) ?\{[^{}]*\}|\\(?:checkmark|blacksquare|qed|[lL]arge|[hH]uge|bf|rm)\b", ""),
        (r"<sup>([^<>]*)</sup>", r"^{\1}"),
        (r"<sub>([^<>]*)</sub>", r"_{\1}"),
        (r"</?(?:b|strong|em)>", ""),
        (r"(?<=\b0)\{,\}|(?<=\d)\{,\}(?!\d{3}(?!\d))", "."),
        (r"(?<=\d)(?:,\\!\s*|\{,\}|,?\\,|\\ )(?=\d{3}(?!\d))", ""),
        (r"\\\\\[[\d.]+\w\w\]|\\\\", "⏎"),
        (r"\\(?:left|right)\.|\\(?:left|right|[bB]igg?[lr]?)(?![a-zA-Z])|\\(?:display|text)style|\\!|\\[()\[\]]", ""),
        (r"\\[,;: ]|\\q?quad|~|\\(?=\d)", " "),
        (r"\\[dtc](frac|binom)", r"\\\1"),
        (r"\^\s*\{\s*\\circ\s*\}|\^\s*\\circ|\^?\\text(?:circ|degree)|\\degree|(?<=\d)\^(?:o\b|\{o\})", "°"),
        (r"\bMatrix(?=\(\[)", ""),
        (r"(?<=\d)j(?=\)$)", "i"),
        (r"\\%", "%"),
        (r"\\(?:cdot|times|ast)(?!s\b)", "*"),
        (r"\\div", "/"),
        (r"\\[lc]?dots", "..."),
        (r"\\pm(?!od)|\+/-", "±"),
        (r"\\mp", "∓"),
        (r"\\le(?:qslant|q|(?!ft))|<=", "≤"),
        (r"\\ge(?:qslant|q)?|>=", "≥"),
        (r"\\ne(?:q|(?!g))|(?<=\s)!=", "≠"),
        (r"\\lt", "<"),
        (r"\\gt", ">"),
        (r"\\approx", "≈"),
        (r"\\cup|(?<=[)\]])\s*U\s*(?=[(\[])", "∪"),
        (r"\\in(?![a-z])", "∈"),
        (r"\\setminus|\\backslash", "∖"),
        (r"\\(?:lor|vee)\b", " or "),
        (r"\\(?:land|wedge)\b", " and "),
        (r"\\(?:hat|vec) ?(?:\{(?:\\mathbf\{([ijk])\}|\\?([ijk])(?:math)?)\}|([ijk])\b)", r"\1\2\3"),
        (r"(?<=\})\.(?= ?[)\]])", ""),
        (r"\\emptyset|\\varnothing", "∅"),
        (r"\\[lr]?vert|\\mid", "|"),
        (r"\\langle", "⟨"),
        (r"\\rangle", "⟩"),
        (r"\\\{|\\lbrace", "⦃"),
        (r"\\\}|\\rbrace", "⦄"),
        (r"(?<![\\a-zA-Z])(?:[Ii]nfinity|inf|oo)\b", r"\\infty "),
        (r"(?<=[\w)}])\s?\*\*\s?(?=[\w({]|-\w)", "^"),
        (r"\*\*|`", ""),
    ]
]
_UNIT_LETTERS = {"N": "newton", "J": "joule", "W": "watt", "V": "volt", "K": "kelvin", "A": "ampere"}
_WRAPPER = re.compile(
    r"\\(text(?:bf|it|rm|normal|sf|tt|sc)?|mbox|math(?:rm|bf|it|sf|tt)|boldsymbol|bm|emph|underline|operatorname"
    r"|boxed|fbox)\s*(?=\{)"
)
_SYSTEM = re.compile(
    r"(?:⦃ ?)?\\begin\{(?:d?cases|align(?:ed|\*)?|gathered|matrix|array\}\{\w+)\}((?:(?!\\begin).)*?)\\end\{[\w*]+\}"
)
_OPENING, _CLOSING = "([{⦃⟨", ")]}⦄⟩"


def closing(text: str, start: int) -> int | None:
    """Where the bracket at `start` closes. Any kind closes any other, as in the interval `(0, 1]`."""
    depth = 0
    for i in range(start, len(text)):
        depth += (text[i] in _OPENING) - (text[i] in _CLOSING)
        if depth <= 0:
            return i if i > start else None
    return None


def outside_brackets(pattern: str, text: str) -> Iterator[re.Match[str]]:
    """The matches of `pattern` that no bracket or LaTeX environment encloses."""
    depth = 0
    for match in re.finditer(rf"(?P<open>[(\[{{⦃⟨]|\\begin)|(?P<close>[)\]}}⦄⟩]|\\end)|{pattern}", text):
        if match["open"] or match["close"]:
            depth += 1 if match["open"] else -1
        elif depth == 0:
            yield match


def split(pattern: str, text: str) -> list[str]:
    """`re.split`, but only outside brackets."""
    cuts = [0, *(i for match in outside_brackets(pattern, text) for i in match.span()), len(text)]
    return [text[start:end].strip() for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def unwrap(text: str) -> str:
    """The text without `\\text{}`, `\\boxed{}` and commands that only set a font."""
    while (match := _WRAPPER.search(text)) and (end := closing(text, match.end())):
        gap = " " if match[1] in ("text", "mbox", "mathrm", "textrm") else ""
        text = text[: match.start()] + gap + text[match.end() + 1 : end] + gap + text[end + 1 :]
    return text


def with_backslashes(text: str) -> str:
    """The text with the commands put back that a round of JSON read as control characters, as in `\\frac`."""
    lost = "\f(?=rac|box)|\b(?=oxed|eta|inom|egin|ar)|\t(?=imes|ext|heta|frac)|\r(?=ight)"
    return re.sub(lost, lambda control: {"\f": r"\f", "\b": r"\b", "\t": r"\t", "\r": r"\r"}[control[0]], text)


def _spelled_unit(symbol: re.Match[str]) -> str:
    return (" milli" if symbol[1] else " ") + _UNIT_LETTERS[symbol[2]]


def _system(block: re.Match[str]) -> str:
    """Equations or inequalities set one under another, as a list. Cases and matrices are left as they are."""
    rows = [re.sub("& ?(?=[=<>≤≥≠])|(?<=[=<>≤≥≠]) ?&|^ ?&", "", row).strip(" ,;.") for row in block[1].split("⏎")]
    if any("&" in row or not re.search("[=<>≤≥≠]", row) for row in rows if row):
        return block[0]
    return re.sub(" and (?==)", " ", " and ".join(filter(None, rows)))


@lru_cache(maxsize=4096)
def tidy(text: str) -> str:
    """One spelling for each sign, with no layout. A `$` that is left means dollars."""
    text = DECORATION.sub("", re.sub("(?<=[①-⑳])(?=[①-⑳])", ", ", with_backslashes(text)))
    if not re.search(r"(?<!\\)\\[a-zA-Z]", text):  # Backslashes doubled by a round of JSON.
        text = re.sub(r"\\\\(?=[a-zA-Z]{2}|[{}$%!,;\\])", r"\\", text)
    if r"\begin" not in text:  # What is left of "\ " once spaces have been dropped.
        text = re.sub(r"\\(?=\\[a-zA-Z]|-)" + ("" if r"\)" in text else r"|\\(?=\()"), "", text)
    text = re.sub(r"[⁰¹²³⁴-⁹⁺⁻ⁿ]+", r"^{\g<0>}", text)
    text = re.sub(r"[₀-₉]+", r"_{\g<0>}", text)
    text = re.sub(r"[¼-¾⅐-⅞]", r" \g<0>", text)
    signs = str.maketrans(_SIGNS)
    text = unicodedata.normalize("NFKC", text.translate(signs)).translate(signs)
    delimiters = re.findall(r"(?<!\\)\$(\s?\.?\d)?", text)
    if not all(delimiters):  # In "$5 and $6" no sign could close a formula.
        text = re.sub(r"(?<!\\)\$", "", text)
    text = text.replace(r"\$", "$")
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    # These letters are units only when set upright.
    text = re.sub(r"(?<=\d) *\\(?:text|mathrm|mbox)\{ *(m?)([NJWVKA]) *\}(?![_\d])", _spelled_unit, text)
    text = re.sub(r"(?<![\d.])(\d*\.\d{0,9}?)(\d{1,6}?)\2{2,} ?\.\.\.", r"\1\\overline{\2}", text)
    text = " ".join(unwrap(text).split())
    text = re.sub(r"(?<=\d) ?(?:\\mu |μ ?)(?=[mgsL]\b)", " micro", text)
    text = re.sub(r"(?<=\d) ?(k?) ?(?:\\Omega|Ω)$", lambda m: " kilohm" if m[1] else " ohm", text)
    text = re.sub(r"(?<!\.)\.$|[,;]$", "", _SYSTEM.sub(_system, text)).strip()
    text = re.sub(r"^\]([^\[\]]+[,;][^\[\]]+[\[\]])$", r"(\1", text)  # ]0, 1[ is (0, 1).
    text = re.sub(r"^([(\[][^\[\]]+[,;][^\[\]]+)\[$", r"\1)", text)
    return re.sub(r'^["“«「] ?([^"“”]+?) ?["”»」]$', r"\1", text)


_CALLS = {
    "sqrt": r"\sqrt{{{0}}}",
    "cbrt": r"\sqrt[3]{{{0}}}",
    "floor": r"{{\lfloor {0}\rfloor}}",
    "ceil": r"{{\lceil {0}\rceil}}",
    "ceiling": r"{{\lceil {0}\rceil}}",
    "abs": "(|{0}|)",
    "factorial": "{{({0})!}}",
    "rational": r"{{\frac{{{0}}}{{{1}}}}}",
    **dict.fromkeys(("c", "binom", "binomial", "comb"), r"\binom{{{0}}}{{{1}}}"),
}
_CALL = re.compile(r"(?<![a-zA-Z])\\?(sqrt|cbrt|floor|ceil(?:ing)?|[aA]bs|factorial|Rational|C|binom(?:ial)?|comb) ?\(")


# Else the reader takes cos t * ln t for cos(t * ln t).
_BARE_ARGUMENT = re.compile(
    rf"(\\(?:{FUNCTIONS})(?:\^\d|\^\{{\d\}})?) (\d* ?(?:[a-z]|\\(?:{GREEK})))(?= ?(?:\*|\\(?:{FUNCTIONS})))"
)


def _calls(text: str) -> str:
    for match in reversed(list(_CALL.finditer(text))):
        if end := closing(text, match.end() - 1):
            template, arguments = _CALLS[match[1].lower()], split(",", text[match.end() : end])
            if len(arguments) == 1 + ("{1}" in template):
                text = text[: match.start()] + template.format(*arguments) + text[end + 1 :]
    return text


def _scripts(text: str) -> str:
    """Put braces round what follows `^`, `_` and `\\sqrt`. From the right, so that `2^3^2` is a tower."""
    for match in reversed(list(re.finditer(r"(?:[\^_]|\\sqrt(?:\[\w+\])?)\s*", text))):
        start = match.end()
        atom = re.compile(r"-?(?:\d+(?:\.\d+)?|\\[a-zA-Z]+|[a-zA-Z]|(?=[({]))").match(text, start)
        if not atom:
            continue
        end = atom.end()
        groups = 2 if atom[0].endswith(("frac", "binom")) else int(atom[0] in ("", "-", r"\sqrt"))
        for _ in range(groups):
            end = (closing(text, end) or end - 1) + 1
        if match[0][0] == "^" and text.startswith("^{", end):
            end = (closing(text, end + 1) or end - 1) + 1
        body = text[start:end]
        if body[:1] in ("(", "{") and closing(body, 0) == len(body) - 1:
            body = body[1:-1]
        text = f"{text[: match.start()]}{match[0].strip()}{{{body}}}{text[end:]}"
    return text


def latex(text: str) -> str:
    """One tidy expression as LaTeX with every argument in braces."""
    text = re.sub(r"\\(frac|binom)\s*(\w|\\pi)", r"\\\1{\2}", text)
    text = re.sub(r"(\\(?:frac|binom)\s*\{(?:[^{}]|\{[^{}]*\})*\})\s*(\w|\\pi)", r"\1{\2}", text)
    text = re.sub(r"(?:\{|^)([^{}]+)\\over(?!line)([^{}]+)(?:\}|$)", r"\\frac{\1}{\2}", text)
    text = re.sub(r"(?:\{|^)([^{}]+)\\choose([^{}]+)(?:\}|$)", r"\\binom{\1}{\2}", text)
    text = re.sub(r"^(?:\{\})?[\^_](\{[^{}]+\}|\w+) ?C ?_(\{[^{}]+\}|\w+)$", r"\\binom{\1}{\2}", text)
    text = re.sub(r"(?<![\w.])(\d{1,3})!!(?!!)", lambda m: f"({math.prod(range(int(m[1]), 0, -2))})", text)
    text = re.sub(r"\bC ?_(\{[^{}]+\}|\w)\^(\{[^{}]+\}|\w)", r"\\binom{\1}{\2}", text)
    text = re.sub(r"^(\d+) ?C ?(\d+)$", r"\\binom{\1}{\2}", text)
    text = re.sub(r"\blog(2|10)\(", r"log_{\1}(", text)
    text = re.sub(r"\b(\w+) choose (\w+)\b", r"\\binom{\1}{\2}", text)
    text = re.sub(r"(?<![\w.^/])(\d+)(?: and)? (\d+)/(\d+)$", r"\1\\frac{\2}{\3}", text)
    text = re.sub(r"(?<=\d)[eE]([-+]?\d+)$", r"*10^{\1}", text) if re.match(r"-?[\d.]+[eE].?\d+$", text) else text
    text = re.sub(r"(?<=\d) ?x ?(?=10\^)|(?<=\d) x (?=\d)", "*", text)
    text = re.sub(rf"(?<![\\a-zA-Z])({FUNCTIONS}|{GREEK}|sqrt|sum|prod)(?![a-zA-Z])", r"\\\1 ", text)
    text = _BARE_ARGUMENT.sub(r"\1(\2)", " ".join(text.split()))
    text = _scripts(re.sub(r"\\(sum|prod) _", r"\\\1_", _calls(text)))
    # A space matters only between two digits and after a command.
    return re.sub(r"(\\[a-zA-Z]+ (?=[a-zA-Z])|\d (?=\d))| ", lambda m: m[1] or "", " ".join(text.split()))


def exact(latex: str) -> Fraction | None:
    """The value of a plain number. Most answers are one, and need no SymPy."""
    sign, text = (-1, latex[1:]) if latex.startswith("-") else (1, latex)
    if match := re.fullmatch(rf"({_DECIMAL})(?:\*10\^\{{([-+]?\d{{1,3}})\}})?", text):
        return sign * Fraction(match[1]) * Fraction(10) ** int(match[2] or 0)
    if match := re.fullmatch(r"(\d*)\.(\d*)\\(?:overline|bar)\{?(\d+)\}?", text):
        repeating = Fraction(int(match[3]), 10 ** len(match[3]) - 1)
        return sign * (int(match[1] + match[2] or 0) + repeating) / 10 ** len(match[2])
    match = re.fullmatch(rf"(\d*)\\frac\{{({_DECIMAL})\}}\{{({_DECIMAL})\}}", text)
    if (match := match or re.fullmatch(rf"()({_DECIMAL})/({_DECIMAL})", text)) and Fraction(match[3]):
        return sign * (int(match[1] or 0) + Fraction(match[2]) / Fraction(match[3]))
    return None
