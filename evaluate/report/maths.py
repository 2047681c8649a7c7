"""Text from a problem or a reply as HTML: formulas become MathML, programs become blocks, and the rest stays text."""

import functools
import re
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
    | (?:(?<!\d)\$|\$(?=[\\^_]))  # The signs in 5$, $5 and GSM8K's $<<2*3=6>>6 are those of prices.
        (?!<<)(?P<dollars>(?:\\.|(?!\n\n)[^\\$])+)\$(?!\d|<<)
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMAND = re.compile(r"\\(?:text\w*|mbox|mathrm|operatorname|begin|end)\s*\{[^{}]*\}|\\[a-zA-Z]+")
_WORD = re.compile(r"(?<!\S)(?!sin|cos|tan|log|mod|gcd|lcm)[A-Za-z][a-z]{2,}[.,:;?]?\s")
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
# TeX would raise or lower only the first character of these, which is seldom what the writer meant.
_AMBIGUOUS_SCRIPT = re.compile(r"[\^_]\s*(?:\(|\d\.?\d|[-+][\w(\\])")
_SURELY_LATEX = re.compile(r"\\[a-zA-Z%!]|[\^_]\{")
# A formula would lose the spaces of words, and of numbers such as 2 1/2.
_NEEDS_SPACES = re.compile(r"(?<!\S)[a-zA-Z]{2,}(?!\S)|\d\s+\d")
_ENTITY = re.compile(r"&#x([0-9A-Fa-f]{1,6});")


def typeset(text: str) -> Markup:
    """Render text as HTML. Only formulas in delimiters are typeset, and one that is unclear stays as it was written."""
    parts: list[str] = []
    done = start = 0
    while span := _SPAN.search(text, start):
        if span.lastgroup == "dollars" and _is_between_prices(span["dollars"]):
            start = span.start() + 1  # Its closing dollar may open a real formula.
            continue
        before = text[done : span.start()]
        shown = _render(span)
        is_block = shown.startswith(("<pre", '<math display="block"'))
        parts += [before.rstrip() if is_block else before, shown]
        done = start = span.end()
    return Markup("").join([*parts, text[done:]])


def typeset_answer(answer: str) -> Markup:
    """Render a short answer as HTML. One that is LaTeX throughout needs no delimiters."""
    has_delimiters = re.search(r"(?<!\\)\$|\\[(\[]", answer)
    if _SURELY_LATEX.search(answer) and not has_delimiters and not _NEEDS_SPACES.search(_COMMAND.sub("@", answer)):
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


def _is_between_prices(inside: str) -> bool:
    """Whether the text between two dollar signs is prose or an unfinished sum, as in `$5 and $x` or `$5 + $x`."""
    opens_price = re.match(r"\.?\d", inside)
    if opens_price and inside[-1] in " \n=+-*/(":
        return True
    return bool((opens_price or inside != inside.strip()) and _WORD.search(_COMMAND.sub("", inside)))


@functools.lru_cache(maxsize=20_000)
def _mathml(latex: str, display: str) -> Markup | None:
    """Convert a formula to MathML, or return None if it should be shown as it was written."""
    if len(latex) > _LONGEST_FORMULA or _REFUSED.search(latex) or _AMBIGUOUS_SCRIPT.search(latex):
        return None
    for spelling, known in _SPELLINGS:
        latex = spelling.sub(known, latex)
    try:
        return Markup(_serialize(convert_to_element(latex.strip(), display=display)))
    except Exception:  # noqa: BLE001  The converter's errors share no other base.
        return None


def _serialize(element: Element) -> str:
    """Write an element as safe markup. The converter's own serializer escapes no text, and keeps any attribute."""
    if re.match(r"\\[a-zA-Z]", element.text or ""):
        raise ValueError(f"{element.text} is not a known command.")
    parts = [_serialize(child) for child in element]
    spare = len(parts) - _PARTS.get(element.tag, len(parts))
    if spare < 0:
        raise ValueError(f"<{element.tag}> lacks a part.")
    if spare:  # The base of a power was left in pieces, such as a matrix and its brackets.
        parts[: spare + 1] = ["<mrow>", *parts[: spare + 1], "</mrow>"]
    attributes = "".join(f' {k}="{v}"' for k, v in element.attrib.items() if _ATTRIBUTE.fullmatch(f"{k}={v}"))
    text = _ENTITY.sub(lambda entity: chr(int(entity[1], 16)), element.text or "")
    return f"<{element.tag}{attributes}>{escape(text)}{''.join(parts)}</{element.tag}>"
