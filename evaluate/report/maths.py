"""Text from a problem or a reply as HTML: formulas become MathML, programs become blocks, and the rest stays text."""

import functools
import re
from collections.abc import Callable
from xml.etree.ElementTree import Element

from latex2mathml.converter import convert_to_element
from markupsafe import Markup, escape

_LONGEST_FORMULA = 3000
# No span runs past the next opening of its kind, so unclosed ones cost linear time.
_SPAN = re.compile(
    r"""
      ```[\w+-]*[ \t]*\n(?P<fenced>(?:(?!```).)*)(?:```|\Z)\n*
    | (?P<drawing>\[asy\](?:(?!\[asy\]).)*?\[/asy\])\n*
    | (?P<literal>`[^`\n]+`|\\\\)
    | \\(?P<dollar>\$)
    | \$\$(?P<display>(?:\\.|[^\\$])+)\$\$\n*
    | \\\[(?P<brackets>(?:\\[^\[\]]|[^\\])+)\\\]\n*
    | (?P<environment>\\begin\{(?P<name>(?:align|eqnarray|equation|gather)\*?)\}
        (?:(?!\\begin\{(?:align|eqnarray|equation|gather)\*?\}).)*?\\end\{(?P=name)\})\n*
    | \\\((?P<inline>(?:\\[^()]|[^\\])+)\\\)
    | (?P<boxed>\\boxed\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})
    | \$(?P<dollars>(?:\\.|[^\\$])+)\$
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMAND = re.compile(r"\\(?:text\w*|mbox|mathrm|operatorname|begin|end)\s*\{[^{}]*\}|\\[a-zA-Z]+")
_WORD = re.compile(r"(?<!\S)(?!sin|cos|tan|log|mod|gcd|lcm)[A-Za-z][a-z]{2,}[.,:;?]?\s")
_PHRASE = re.compile(r"[a-z]{3} [a-z]{2}")
_LATEX = re.compile(r"\\[a-zA-Z]|[\^_]")
# Macros can grow without bound. The rest is markup, which is shown as it was written.
_REFUSED = re.compile(r"\\(?:(?:re)?new(?:command|environment)|def|let|href|style|class|unicode)(?![a-zA-Z])|</\w+>|&#")
_SPELLINGS = [
    (re.compile(r"(?<!\\)%"), r"\\%"),
    (re.compile(r"\\(begin|end)\{(?:aligned|align|eqnarray\*?|gather\*?)\}"), r"\\\1{align*}"),
    (re.compile(r"\\(?:begin|end)\{equation\*?\}"), ""),
    (re.compile(r"\\cline\{[\d-]*\}"), ""),
    (re.compile(r"\{tabular\}"), "{array}"),
]
_ATTRIBUTE = re.compile(
    r"(?:accent|accentunder|columnalign|display|displaystyle|fence|form|largeop|linethickness|mathvariant|maxsize"
    r"|minsize|movablelimits|notation|scriptlevel|stretchy|width)=(?:[a-z-]+|-?\d?(?:\.\d+)?(?:em|ex|pt|px)?)"
)
_PARTS = dict.fromkeys(["mfrac", "mroot", "msub", "msup", "mover", "munder"], 2) | {"msubsup": 3, "munderover": 3}
# TeX raises one character, but who writes 2^10, 2^-3 or 2^(n+1) means them all. Not so in \sin^22x or \int_0^12x.
_EXPONENT = re.compile(r"(?<!\\sin|\\cos|\\tan)(?<!_\w)\^ ?(?:(-?\d+\.\d+|[-\d]\d+|-[a-z])|\(([^()]*)\))")
_FACTORS = re.compile(r"\^\d\d+\^")  # 2^23^35 is meant as TeX reads it.
# Commands, lone letters, digits and signs, up to a word, a line's end or the punctuation of a sentence.
_BARE = re.compile(
    r"""(?<![\w\\])(?![-*+][ ]|[ ])
    (?: \\(?:text\w*|mbox|mathrm|operatorname)\{[^{}]*\} | \\[a-zA-Z]+ | \\[,;!%{}$ ]
      | (?<![a-zA-Z'])(?![aAI][ ](?![-+*/=<>]))[a-zA-Z](?![a-zA-Z']) | (?<!\d)[ ] | [ ](?!\d) | [.,:!](?=\S)
      | (?<!\*)\*(?!\*) | [-+/=<>^_(){}\[\]|%\d×÷·−±≤≥≠≈]
    )+""",
    re.VERBOSE,
)
_ENTITY = re.compile(r"&#x([0-9A-Fa-f]{1,6});")


def typeset(text: str, between: Callable[[str], Markup] = escape) -> Markup:
    """The text as HTML. A formula that cannot be read stays as it was written. `between` renders the rest."""
    parts: list[str] = []
    done = start = 0
    while span := _SPAN.search(text, start):
        if span.lastgroup == "dollars" and not _is_formula(span):
            start = span.start() + 1  # Its closing dollar may open a real formula.
            continue
        before = text[done : span.start()]
        shown = _render(span)
        is_block = shown.startswith(("<pre", '<math display="block"'))
        parts += [between(before.rstrip() if is_block else before), shown]
        done = start = span.end()
    return Markup("").join([*parts, between(text[done:])])


def typeset_working(text: str) -> Markup:
    """A step or a reason as HTML. These often hold LaTeX with no dollars around it."""
    return typeset(text, _typeset_bare)


def _typeset_bare(text: str) -> Markup:
    parts: list[str] = []
    done = 0
    for run in _BARE.finditer(text):
        latex = run[0].rstrip(" (")
        if latex.count("{") != latex.count("}") or not re.search(r"\\[a-zA-Z]|[\w)}]\^\S", latex):
            continue
        formula = _mathml(latex, "inline")
        if formula and "\\" not in formula:  # An unknown command is likelier a path or an escape.
            parts += [text[done : run.start()], formula]
            done = run.start() + len(latex)
    return Markup("").join([*parts, text[done:]])


def typeset_answer(answer: str) -> Markup:
    """A short answer as HTML. Answers are often LaTeX with no dollars around it."""
    if _LATEX.search(answer) and not re.search(r"(?<!\\)\$|\\[(\[]", answer) and re.search(r"[\\^{]", answer):
        return _mathml(answer, "inline") or escape(answer)
    return typeset(answer)


def _render(span: re.Match[str]) -> Markup:
    kind = span.lastgroup or ""
    if kind in ("fenced", "drawing"):
        return Markup("<pre>{}</pre>").format(span[kind].strip("\n"))
    if kind in ("literal", "dollar"):
        return escape(span[kind])
    display = "block" if kind in ("display", "brackets", "environment") else "inline"
    return _mathml(span[kind], display) or escape(span[0])


def _is_formula(span: re.Match[str]) -> bool:
    """Whether two dollars hold a formula, and are not the signs of two prices as in `$5 and $10`."""
    inside, before, after = (
        span["dollars"],
        span.string[span.start() - 1 : span.start()],
        span.string[span.end() : span.end() + 1],
    )
    opens_price = re.match(r"\.?\d", inside) is not None
    if "\n\n" in inside or inside.startswith("<<"):  # GSM8K's working has `$<<2*3=6>>6`.
        return False
    if after.isdigit() and (opens_price or not _LATEX.search(inside)):
        return False
    if before.isdigit() and inside[-1].isdigit() and not _LATEX.search(inside):
        return False
    loose = inside[0].isspace() or inside[-1].isspace()
    if (opens_price or loose) and _WORD.search(_COMMAND.sub("", inside)):
        return False
    is_prose = _PHRASE.search(inside) or (opens_price and (loose or inside[-1] in "=+-*/("))
    return bool(_LATEX.search(inside)) or not is_prose


@functools.lru_cache(maxsize=20_000)
def _mathml(latex: str, display: str) -> Markup | None:
    if len(latex) > _LONGEST_FORMULA or _REFUSED.search(latex):
        return None
    for spelling, known in _SPELLINGS:
        latex = spelling.sub(known, latex)
    if not _FACTORS.search(latex):
        latex = _EXPONENT.sub(lambda power: f"^{{{power[1] or power[2]}}}", latex)
    try:
        return Markup(_serialize(convert_to_element(latex.strip(), display=display)))
    except Exception:  # noqa: BLE001  The converter's errors share no other base.
        return None


def _serialize(element: Element) -> str:
    """The converter's own serializer leaves the `<` of `\\text{<b>}` as markup, and passes on any attribute."""
    parts = [_serialize(child) for child in element]
    spare = len(parts) - _PARTS.get(element.tag, len(parts))
    if spare < 0:
        raise ValueError(f"<{element.tag}> lacks a part.")
    if spare:  # The base of a power was left in pieces, such as a matrix and its brackets.
        parts[: spare + 1] = ["<mrow>", *parts[: spare + 1], "</mrow>"]
    attributes = "".join(f' {k}="{v}"' for k, v in element.attrib.items() if _ATTRIBUTE.fullmatch(f"{k}={v}"))
    text = _ENTITY.sub(lambda entity: chr(int(entity[1], 16)), element.text or "")
    return f"<{element.tag}{attributes}>{escape(text)}{''.join(parts)}</{element.tag}>"
