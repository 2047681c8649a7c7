"""Finding what a reply gives as its answer in so many words: a box, or the line after "The answer is"."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from metareason.metrics.answers.boxes import BOX, boxed_answers
from metareason.metrics.answers.languages import ANSWER_IS
from metareason.metrics.answers.notation import DECORATION

SENTENCE_END = re.compile(
    r"(?<!\b[ap]\.m)(?<!\bi\.e)(?<!\b[DMJS][rts])(?<!\bMrs)(?<!\b[A-Z])(?<!\.)[.?]\**\s+(?=[A-Z(*])"
)
AFTERTHOUGHT = re.compile(
    r"(?i)\W*(?:note\b|check:|verif(?:y|ication):|let me know|i hope|please|could you|if you (?:have|need|want|can))"
)
_MARKER = re.compile(
    r"(?im)(?<!#)####(?!#)(?=[^\n]{0,2000}+\s*+\Z| ?[-$\d.,/]+ *$)|<answer>|(?-i:^A:)(?= [^\n]{1,40}+\s*+\Z)"
    r"|(?<!wrong )(?<!incorrect )\b(?:answer|(?:correct|right|best) (?:option|choice))"
    r"(?: to (?:the|this|your) (?:\w+ )?(?:question|problem|puzzle))?[*_]{0,2}"
    r"(?:,? (?:(?:therefore|thus|then),? )?(?:is|(?:would|will|should|must) be)\b"
    r"(?: therefore| thus)?[*_]{0,2} ?:?| ?[:=])"
    rf"|^[#* ]{{0,9}}(?:final )?answer[* ]{{0,9}}$|{ANSWER_IS}"
)
# What a model writes when it copies the form of an answer, or only talks about one.
_PLACEHOLDER = re.compile(
    r"[NX]|[<\[{(] ?(?i:(?:your |the |final |insert )*(?:answer|number|value|result|N|X)(?: here)?) ?[>\]})]"
    r"|(?:not(?! sure)|(?:indeed |also |in)?correct|wrong|right|as follows|given (?:above|below)|the same)(?:[,.: ].*)?"
)
_BOXED_PLACEHOLDER = re.compile(r"(?i)(?:\\text\{)?(?:your |final )*answer(?: here)?\}?|\\[lc]?dots")
_DISPLAY = re.compile(r"(?s)\\\[(?:(?!\\\[).){0,2000}?\\\]|\$\$.{0,2000}?\$\$")
_ITEM = re.compile(r"(?:[-*•] |(?:\$|\\\( ?)?[a-z](?:_\d)? ?=)(?:(?![A-Za-z]{3}|\\).|\\[a-z]+|\\.)++")
_CONCLUSION = re.compile(r"(?i)\W*(?:so|therefore|thus|hence|wait|actually|but wait|final answer)\b")
_CONDITION = re.compile(r"(?i)\b(?:if|had|otherwise|without|instead|suppose)\b")
_UNREAL = re.compile(r"(?i)\b(?:would|might|instead|you meant?)\b|'d be\b")


class Statement(NamedTuple):
    """Something that a text gives as its answer, and where."""

    start: int
    text: str
    boxed: bool


def unmarked(line: str) -> str:
    """A line without the Markdown, formula delimiters, emoji and full stop round it."""
    line = DECORATION.sub("", line.partition("</answer>")[0]).strip(" \t\r:>#")
    for _ in range(3):
        line = re.sub(r"(?<!\.)(?<!\b[ap]\.m)\.$", "", line).strip()
        if wrapped := re.fullmatch(r"\$\$?((?:\\.|[^$\\])+)\$?\$|\\[(\[]((?:(?!\\[(\[]).)+)\\[)\]]|`+([^`]+)`+", line):
            line = next(filter(None, wrapped.groups())).strip()
        elif not re.search(r"\\[(\[]|\$\$.", line):  # The formula opened before "Answer:".
            line = re.sub(r"(?:\\[)\]]|\$\$)$", "", line).strip()
        if not re.search(r"[^*]\*\*[^*]", line):
            line = line.strip("*_ ")
    return line


def lines(text: str) -> list[str]:
    """The lines that say something. A displayed formula is one line, as is a matrix in brackets."""
    text = _DISPLAY.sub(lambda display: " ".join(display[0].split()), re.sub(r"<<[^<>\n]*>>", "", text))
    text = re.sub(r"(?<=\],)\s+(?=\[)|(?<=\[)\s+(?=\[)|(?<=\])\s+(?=\])", " ", text)
    return [line.strip() for line in text.splitlines() if re.search(r"[^\W_]|[∅∞]", line) and line[:3] != "```"]


def _after_marker(text: str) -> str:
    """The line that follows a marker, or the bare values that are listed under it."""
    first, *rest = lines(text[:2500]) or [""]
    if first.endswith(":") and rest:
        return f"{first} {rest[0]}"
    items = list(takewhile(_ITEM.fullmatch, (first, *rest)))
    return ", ".join(unmarked(re.sub("^[-*•] ", "", item)) for item in items) if len(items) > 1 else first


def _sentence_at(text: str, place: int) -> str:
    before = re.split(r"[.!?]\**\s|\n(?![\\$\s])", text[max(0, place - 300) : place])[-1]
    return before + re.split(r"[.!?]\**\s|\n", text[place : place + 300])[0]


def _is_aside(sentence: str) -> bool:
    """Whether the sentence is a note, a check, or about what the answer would be in another case."""
    supposes = _CONDITION.search(sentence) and _UNREAL.search(sentence) and not _CONCLUSION.match(sentence)
    return bool(supposes or AFTERTHOUGHT.match(sentence))


def _is_placeholder(statement: Statement) -> bool:
    pattern = _BOXED_PLACEHOLDER if statement.boxed else _PLACEHOLDER
    return bool(pattern.fullmatch(statement.text)) or not re.search(r"[^\W_]|[∅∞]|\\\{", statement.text)


def statements_in(text: str) -> Iterator[Statement]:
    """What the text gives as its answer, the last first. An aside does not replace an answer that was given."""
    boxes = boxed_answers(text)[-20:]
    found = [Statement(box.start, box.text, True) for box in boxes]
    markers = list(_MARKER.finditer(text))[-20:]
    for marker in markers:
        line = _after_marker(text[marker.end() :])
        heading = marker[0] == "####" and boxes and not re.match(r"[-$\d]", line)
        if not (BOX.search(line) or heading or any(box.start < marker.start() < box.end for box in boxes)):
            found.append(Statement(marker.start(), unmarked(SENTENCE_END.split(line)[0]), False))
    kept: list[Statement] = []
    for statement in sorted(each for each in found if not _is_placeholder(each)):
        # An earlier box may be only a step on the way, unless the text has called it the answer.
        answered = kept and (not statement.boxed or any(marker.start() <= kept[-1].start for marker in markers))
        if not (answered and _is_aside(_sentence_at(text, statement.start))):
            kept.append(statement)
    return reversed(kept)
