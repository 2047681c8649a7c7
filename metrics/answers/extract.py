"""Finding the final answer in a model's text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from metareason.metrics.answers.sentences import conclusion_in, short_answer, value_in

_TAIL = 50_000  # An answer stands near the end, and a reply that loops can be very long.
_THINKING = "(?:think|thinking)"
_BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?![a-zA-Z])\s{0,9}")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_NEXT_BOX = re.compile(r"(?:[\s$,]|\\[(), ]|\\q?quad|\\text\{|\}|\band\b)*(?:(?:or[\s$}]|\\\()*[a-z] ?= ?)?")
_MARKER = re.compile(
    r"(?im)(?<!#)####(?!#)(?= ?[^\n]*\s*\Z| ?[-$\d.,/]+ *$)|<answer>|(?-i:^A:)(?= [^\n]{1,40}\s*\Z)"
    r"|\b(?:answer|(?:correct|right|best) (?:option|choice))"
    r"(?: to (?:the|this|your) (?:\w+ )?(?:question|problem|puzzle))?[*_]{0,2}"
    r"(?:,? (?:(?:therefore|thus|then),? )?(?:is|(?:would|will|should|must) be)\b"
    r"(?: therefore| thus)?[*_]{0,2} ?:?| ?[:=])"
    r"|^[#* ]{0,9}(?:final )?answer[* ]{0,9}$"
)
_SENTENCE_END = re.compile(
    r"(?<!\b[ap]\.m)(?<!\bi\.e)(?<!\b[DMJS][rts])(?<!\bMrs)(?<!\b[A-Z])(?<!\.)[.?]\**\s+(?=[A-Z(*])"
)
# What a model writes when it copies the form of an answer, or only talks about one.
_PLACEHOLDER = re.compile(
    r"[NX]|[<\[{(] ?(?i:(?:your |the |final |insert )*(?:answer|number|value|result|N|X)(?: here)?) ?[>\]})]"
    r"|(?:not|(?:indeed |also |in)?correct|wrong|right|as follows|given (?:above|below)|the same)(?:[,.: ].*)?"
)
_EMPTY_STATEMENT = re.compile(r"(?i)(?:the (?:final )?answer is\W*(?:[a-z]|<[a-z ]+>)?|^\W*(?:final )?answer)\W*$")
_AFTERTHOUGHT = re.compile(r"(?i)\W*(?:note\b|check:|verif(?:y|ication):|let me know|i hope|if you (?:have|need|want))")
# "The answer is the total cost" points to a value elsewhere.
_DESCRIPTION = re.compile(
    r"(?i)\b(?:number|total|sum|amount|value|result|cost|difference|product|above|below|box|follow\w*|by|unknown|to)\b"
)
_DISPLAY = re.compile(r"(?s)\\\[(?:(?!\\\[).){0,2000}?\\\]|\$\$.{0,2000}?\$\$")


class Statement(NamedTuple):
    """Something that a text gives as its answer: a box's contents, or the line after "The answer is"."""

    text: str
    boxed: bool


def strip_thinking(text: str) -> str:
    """The text without its `<think>` blocks, including one that is never closed or that the prompt opened."""
    text = re.sub(rf"(?is)<{_THINKING}>.*?(?:</{_THINKING}>|\Z)", "", text)
    return re.split(rf"(?i)</{_THINKING}>", text)[-1].strip()


def _boxes(text: str) -> list[tuple[int, int, str]]:
    """The start, end and contents of each box that is closed, not empty and not inside another."""
    closes, opened = {}, []
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            opened.append(brace.start())
        elif brace[0] == "}" and opened:
            closes[opened.pop()] = brace.end()
    boxes: list[tuple[int, int, str]] = []
    for box in _BOX.finditer(text):
        if boxes and box.start() < boxes[-1][1]:
            continue
        if end := closes.get(box.end()):
            if contents := text[box.end() + 1 : end - 1].strip():
                boxes.append((box.start(), end, contents))
        elif bare := re.compile(r"-?\d+(?:[./]\d+)?|[a-zA-Z](?=\$)").match(text, box.end()):
            boxes.append((box.start(), bare.end(), bare[0]))
    return boxes


def last_boxed(text: str) -> str | None:
    """The contents of the last `\\boxed{}` or `\\fbox{}`."""
    boxes = _boxes(text)
    return boxes[-1][2] if boxes else None


def _unmarked(line: str) -> str:
    """A line without the Markdown, formula delimiters and full stop round it."""
    line = line.partition("</answer>")[0].strip(" \t\r:>#")
    for _ in range(3):
        line = re.sub(r"(?<!\.)(?<!\b[ap]\.m)\.$", "", line).strip()
        if wrapped := re.fullmatch(r"\$\$?((?:\\.|[^$\\])+)\$?\$|\\[(\[]((?:(?!\\[(\[]).)+)\\[)\]]|`+([^`]+)`+", line):
            line = next(filter(None, wrapped.groups())).strip()
        if not re.search(r"[^*]\*\*[^*]", line):
            line = line.strip("*_ ")
    return line


def lines(text: str) -> list[str]:
    """The lines that say something, without their markup. A displayed formula is one line."""
    text = _DISPLAY.sub(lambda display: " ".join(display[0].split()), re.sub(r"<<[^<>\n]*>>", "", text))
    return [line.strip() for line in text.splitlines() if re.search(r"[^\W_]|[∅∞]", line) and line[:3] != "```"]


def statements(text: str) -> Iterator[Statement]:
    """What the text gives as its answer, the last first."""
    text = strip_thinking(text)[-_TAIL:]
    found: list[tuple[int, Statement]] = []
    last_end = 0
    for start, end, contents in _boxes(text):
        gap = text[last_end:start]
        if found and len(gap) < 40 and re.search(r",|and|or", gap) and "\n" not in gap and _NEXT_BOX.fullmatch(gap):
            earlier = found.pop()[1].text  # "The roots are \boxed{1} and \boxed{2}" is one answer.
            contents = contents if contents == earlier else f"{earlier}, {contents}"
        found.append((start, Statement(contents, True)))
        last_end = end
    for marker in list(_MARKER.finditer(text))[-20:]:
        following = lines(text[marker.end() :][:2500])
        line = following[0] if following else ""
        if line.endswith(":") and len(following) > 1:
            line += " " + following[1]
        heading = marker[0] == "####" and found and not re.match(r"[-$\d]", line)
        if not _BOX.search(line) and not heading:
            found.append((marker.start(), Statement(_unmarked(_SENTENCE_END.split(line)[0]), False)))
    for _, statement in sorted(found, reverse=True):
        if re.search(r"[^\W_]|[∅∞]|\\\{", statement.text) and not _is_placeholder(statement):
            yield statement


def _is_placeholder(statement: Statement) -> bool:
    if statement.boxed:
        return statement.text.lower() in ("answer", r"\text{answer}", "your answer")
    return bool(_PLACEHOLDER.fullmatch(statement.text))


def stated_answer(text: str) -> str | None:
    """The last answer that the text explicitly gives, as it is written, or None if it gives none."""
    return next((statement.text for statement in statements(text)), None)


def last_line(text: str) -> str | None:
    """The last line that says something, without its markup."""
    return next((_unmarked(line) for line in reversed(lines(strip_thinking(text)[-_TAIL:]))), None) or None


def extract_answer(text: str | None) -> str | None:
    """The final answer of a solution, or None if it has none.

    The last box or "The answer is" counts. Without one, the answer is the value that the last sentence gives.
    Text inside `<think>` is ignored. A text that is only an answer is returned as one.

    Example:
        >>> extract_answer("The total is $29.00.")
        '29'
    """
    text = strip_thinking(text or "")[-_TAIL:]
    for statement in statements(text):
        if statement.boxed:
            return statement.text
        answer = short_answer(statement.text) or value_in(statement.text, stated=True)
        if answer and not _is_initial(statement.text, text):
            return answer
        if not answer and len(statement.text.split()) <= 10 and not _DESCRIPTION.search(statement.text):
            return statement.text
    said = [line for line in (_EMPTY_STATEMENT.sub("", line).strip() for line in lines(text)) if line]
    if said and (answer := short_answer(_unmarked(said[-1]), words=len(said) == 1)):
        return answer
    sentences = [sentence for line in said[-50:] for sentence in _SENTENCE_END.split(line)]
    if sentences and (answer := conclusion_in(sentences[-1], alone=len(sentences) == 1)):
        return answer
    # A check or a note after the conclusion does not replace it.
    sentences.sort(key=lambda sentence: not _AFTERTHOUGHT.match(sentence))
    return next(filter(None, map(value_in, reversed(sentences))), None)


def _is_initial(answer: str, text: str) -> bool:
    """Whether a lone capital stands for a number worked out above, as in "Mike is 10 years old. The answer is M."""
    if not re.fullmatch("[A-Z]", answer) or not re.search(r"\d", text) or re.search(rf"\b{answer}\)", text):
        return False
    return answer > "E" or bool(re.search(rf"\b{answer} ?= ?\$?\d", text))
