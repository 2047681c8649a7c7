"""Finding the final answer in a model's text."""

import re
from collections.abc import Iterator

from metareason.metrics.answers.boxes import boxes
from metareason.metrics.answers.languages import in_english_notation
from metareason.metrics.answers.notation import unwrap
from metareason.metrics.answers.refusals import is_denied, is_refusal
from metareason.metrics.answers.replies import said_in
from metareason.metrics.answers.sentences import conclusion_in, short_answer, value_in
from metareason.metrics.answers.statements import AFTERTHOUGHT, SENTENCE_END, Statement, lines, statements_in, unmarked

_EMPTY_STATEMENT = re.compile(
    r"(?i)(?:the (?:final )?answer is\W*+(?:[a-z]|(?<=<)[a-z ]+>)?|^\W*+(?:final )?answer)\W*+$"
)
# "The answer is the total cost" points to a value elsewhere.
_DESCRIPTION = re.compile(
    r"(?i)\b(?:number|total|sum|amount|value|result|cost|difference|product|above|below|box|follow\w*|by|unknown|to)\b"
)


def last_boxed(text: str) -> str | None:
    """The contents of the last `\\boxed{}` or `\\fbox{}`."""
    return next((box.text for box in reversed(boxes(text))), None)


def statements(text: str) -> Iterator[Statement]:
    """What a reply explicitly gives as its answer, the last first."""
    return statements_in(said_in(text))


def stated_answer(text: str) -> str | None:
    """The last answer that the text explicitly gives, as it is written, or None if it gives none."""
    return next((statement.text for statement in statements(text)), None)


def last_line(text: str) -> str | None:
    """The last line that says something, without its markup."""
    return next((unmarked(line) for line in reversed(lines(said_in(text)))), None) or None


def extract_answer(text: str | None) -> str | None:
    """The final answer of a solution, or None if it has none or refuses to give one.

    The last box or "The answer is" counts. Without one, the answer is the value that the last sentence gives.
    Thinking is ignored, and so is a value that the text ends by denying. A text that is only an answer is returned as
    one.

    Example:
        >>> extract_answer("The total is $29.00.")
        '29'
    """
    text = in_english_notation(said_in(text or ""))
    stated = list(statements_in(text))
    answer = _answer_in(text, stated)
    return None if answer and _is_withdrawn(answer, text, bool(stated)) else answer


def _is_withdrawn(answer: str, text: str, stated: bool) -> bool:
    """Whether the last mention of the answer denies it."""
    answer, text = (re.sub(r"(?<=\d),(?=\d{3}\b)", "", each) for each in (answer[:2000], text))
    mentions = list(re.finditer(rf"(?<![\w.]){re.escape(answer)}(?:\.00)?(?!\.?\w)", text))
    return bool(mentions) and is_denied(text, *mentions[-1].span(), stated=stated)


def _answer_in(text: str, stated: list[Statement]) -> str | None:
    for statement in stated:
        if is_refusal(unwrap(statement.text[:2000])):
            return None
        if statement.boxed:
            return statement.text
        answer = short_answer(statement.text) or value_in(statement.text, stated=True)
        if answer and not _is_initial(statement.text, text):
            return answer
        if not answer and len(statement.text.split()) <= 10 and not _DESCRIPTION.search(statement.text):
            return statement.text
    return _unstated_answer(text)


def _unstated_answer(text: str) -> str | None:
    said = [line for line in (_EMPTY_STATEMENT.sub("", line).strip() for line in lines(text)[-50:]) if line]
    sentences = [sentence for line in said for sentence in SENTENCE_END.split(line)]
    if not sentences or (is_refusal(unwrap(sentences[-1][-2000:])) and not AFTERTHOUGHT.match(sentences[-1])):
        return None
    if answer := short_answer(unmarked(said[-1]), words=len(said) == 1):
        return answer
    if answer := conclusion_in(sentences[-1], alone=len(sentences) == 1):
        return answer
    # A check or a note after the conclusion does not replace it.
    sentences.sort(key=lambda sentence: not AFTERTHOUGHT.match(sentence))
    for sentence in reversed(sentences):
        if is_refusal(sentence):
            return None
        if answer := value_in(sentence):
            return answer
    return None


def _is_initial(answer: str, text: str) -> bool:
    """Whether a lone capital stands for a number worked out above, as in "Mike is 10 years old. The answer is M."""
    if not re.fullmatch("[A-Z]", answer) or not re.search(r"\d", text) or re.search(rf"\b{answer}\)", text):
        return False
    return answer > "E" or bool(re.search(rf"\b{answer} ?= ?\$?\d", text))
