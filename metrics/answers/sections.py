"""The parts of a reply that hold typed outputs: the text under a label, a block of code, or JSON."""

import ast
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from metareason.metrics.agreement import is_prose
from metareason.metrics.answers.extract import last_boxed
from metareason.metrics.answers.notation import unwrap

FENCE = re.compile(r"(?ms)(?P<ticks>`{3,})(?:[\w+#.-]*[ \t]*\r?\n)?(?P<code>.*?)(?P=ticks)")
_LINE_START = r"^[ \t]{0,3}(?:(?:#{1,6}|[->*•]|\d\.) )?"
_ANYWHERE = r"(?<![\w\"])"
_ANSWER = r"(?:(?:so|thus|therefore),? )?(?:the )?(?:final )?answer(?: is)?"
_AFTERWORD = re.compile(
    r"(?i)\n\s*[*#_ ]*(?:reason(?:ing)?|explanation|rationale|note|source)[*_]*:"
    r"|\n\n(?:this (?:is|follows)|as stated|according to|let me know|i hope|hope th|feel free)[^\n]*\s*\Z"
)
_STRING_OR_BRACKET = re.compile(r'"(?:\\.|[^"\\\n])*+"|[\[\]{}]')


class Sections(NamedTuple):
    """A reply as the working that opens it, and the text of each output that it labels."""

    working: str
    outputs: dict[str, str]


def label(name: str) -> str:
    """How a field is named in prompts and replies."""
    return name.replace("_", " ").capitalize()


def sections_of(reply: str, names: Sequence[str], texts: Collection[str], *, anywhere: bool = False) -> Sections:
    """Split a reply at the labels of these outputs. A lone output may also be labelled as the answer.

    The last label of a name counts, unless it stands inside one of the `texts`, as "Email:" may inside an e-mail.
    A label starts a line and is outside code, unless it may be `anywhere`.
    """
    spellings = [re.escape(name).replace("_", r"(?:\\?_|[ -])?") for name in names]
    words = "|".join(f"(?:{each})" for each in [*spellings, *[_ANSWER] * (len(names) == 1)])
    pattern = (
        rf"{_ANYWHERE if anywhere else _LINE_START}(?P<bold>[*_]{{0,2}})(?:final )?(?P<plain>{words})"
        r"(?:(?P=bold) ?:|:(?P=bold)|:)"
        rf"|^(?:#+ \**|\*\*)(?P<heading>{words})\**[ \t]*$|<(?P<tag>{words})>|\[\[ ## (?P<marker>{words}) ## \]\]"
    )
    searched = reply if anywhere else FENCE.sub(lambda block: "`" * len(block[0]), reply)
    found: list[tuple[str, re.Match[str]]] = []
    for match in re.finditer(pattern, searched, re.IGNORECASE | re.MULTILINE):
        said = match[match.lastgroup or ""]
        name = next((name for name in names if name_key(name) == name_key(said).removeprefix("final")), None)
        name = next((each for each in names if name_key(each) == name_key(said)), name or names[0])
        is_repeated = any(name == earlier for earlier, _ in found[-len(names) :])
        if is_repeated and found[-1][0] in texts and _goes_on(reply, found[-1][1], match):
            continue
        found.append((name, match))
    ends = [*(match.start() for _, match in found[1:]), len(reply)]
    last = {name: (match, end) for (name, match), end in zip(found, ends, strict=False)}
    start = min((match.start() for match, _ in last.values()), default=len(reply))
    return Sections(reply[:start].rstrip(), {name: _body(match, reply[:end]) for name, (match, end) in last.items()})


def name_key(name: str) -> str:
    """A name without its case, spaces, underscores and hyphens."""
    return re.sub(r"[\s_\\-]", "", name).casefold()


def without_markup(text: str) -> str:
    """A text without LaTeX's boxes, fonts, escapes and delimiters."""
    text = re.sub(r"\\(?:left|right)\b|\\[()\[\]]|\$\$|\\(?=[{}_%$&# ])", "", unwrap(text)).strip()
    return re.sub(r"\A\$(.*)\$\Z", r"\1", text).strip()


def json_values(text: str) -> Iterator[Any]:
    """The objects and lists in a text: one that opens it, those in code or a box, and then the rest, the last first.

    A number with a point is a `Decimal`, so that it keeps its digits if text was wanted.
    """
    blocks = [block["code"] for block in FENCE.finditer(text)]
    box = last_boxed(text) or ""
    opening = _bracketed(text)[:1] if text.startswith(("{", "[")) else []
    # A box may take the place of an object's outer braces.
    for source in [*opening, *blocks[::-1], box, f"{{{box}}}" * bool(box), text]:
        for spelling in dict.fromkeys([source, without_markup(source)]):
            for span in _bracketed(spelling)[::-1]:
                with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                    yield _parsed(span)


def _goes_on(reply: str, opened: re.Match[str], repeated: re.Match[str]) -> bool:
    """Whether a label opened a longer text, of which a repeated label is a part."""
    return "answer" not in repeated[0].lower() and _opens_longer_text(reply[opened.end() : repeated.start()])


def _opens_longer_text(text: str) -> bool:
    """Whether the first line is a greeting, a header or a sentence, and not a short value."""
    first_line = text.partition("\n")[0].strip()
    return (
        not first_line
        or first_line.endswith(",")
        or bool(re.match(r"[^\W\d][\w ]*: ", first_line))
        or is_prose(first_line)
    )


def _body(opening: re.Match[str], text: str) -> str:
    """What follows a label, without the marks that close it or an explanation that follows a short value."""
    body = text[opening.end() :].partition("[[ ## ")[0]
    if opening["tag"]:
        body = re.split(rf"(?i)</{re.escape(opening['tag'])}>", body)[0]
    if opening[0].count("**") == 1:  # The whole line is bold.
        body = body.replace("**", "", 1)
    value = _AFTERWORD.split(body, maxsplit=1)[0].strip()
    return body.strip() if "\n" in value or _opens_longer_text(value) else value


def _bracketed(text: str) -> list[str]:
    """The outermost spans in brackets or braces. What is inside a broken one must not pass for the whole."""
    spans, depth, start = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in "[{":
            start = start if depth else token.start()
            depth += 1
        elif token[0] in "]}" and depth:
            depth -= 1
            if not depth:
                spans.append(text[start : token.end()])
    return spans


def _parsed(span: str) -> Any:
    try:
        return json.loads(span, strict=False, parse_float=Decimal)
    except ValueError:
        if "\\" in span:  # Python would warn of LaTeX's backslashes.
            raise
        literal = ast.literal_eval(span)  # Models also write Python's quotes and constants.
    return json.loads(json.dumps(literal), parse_float=Decimal)
