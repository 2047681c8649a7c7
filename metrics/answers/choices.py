"""Reading which choice of a multiple-choice question a reply names."""

import re
from collections.abc import Sequence

from metareason.metrics.answers.equality import MAX_CHARACTERS, equivalent
from metareason.metrics.answers.notation import tidy
from metareason.metrics.answers.replies import said_in
from metareason.metrics.answers.statements import lines, statements_in, unmarked
from metareason.metrics.answers.words import SPELLED, with_digits

_INTRODUCTION = r"(?i:(?:the )?(?:option|choice|answer|letter) )"


def _folded(text: str) -> str:
    return re.sub(r"^(?:an?|the) ", "", tidy(text).strip(" \"'*").casefold())


def _only(labels: Sequence[str]) -> str | None:
    return labels[0] if len(set(labels)) == 1 else None


def _marked(text: str, labels: Sequence[str]) -> list[str]:
    """The labels that the text mentions in a way that no article or number could be mistaken for."""
    form = r"(?<![\w(]){0}\)|\({0}\)|" + _INTRODUCTION + r"{0}\b|\*\*{0}\W?\*\*"
    return [label for label in labels if re.search(form.format(re.escape(label)), text)]


def named_choice(answer: str, labels: Sequence[str], choices: Sequence[str]) -> str | None:
    """The label of the one choice that a short answer names, by its label, its text or its number."""
    if answer in labels:
        return answer
    if len(answer) > MAX_CHARACTERS or not (text := tidy(answer)):
        return None
    by_case = {label.casefold(): label for label in labels} | {label: label for label in labels}
    text = re.sub(r"(?i)^(?:the )?(?:final |correct )?answer(?: is:?|:) ", "", text)
    bare = re.sub(f"^{_INTRODUCTION}", "", text).rstrip(".").strip(" ()[]:*\"'")
    if label := by_case.get(bare) or (bare not in choices and by_case.get(bare.casefold())):
        return label
    pairs = list(zip(labels, choices, strict=True))
    # Case alone tells some choices apart, such as the genotypes "Bb" and "bb".
    for fold in (tidy, _folded):
        if found := [label for label, choice in pairs if fold(choice) == fold(text)]:
            return found[0] if fold is tidy else _only(found)
    names = "|".join(map(re.escape, labels))
    if hedge := re.match(rf"{_INTRODUCTION}?\(?(?:{names})\)?(?:,? (?:or|and) |, ?|/)\(?(?:{names})(?:\)|,|$)", text):
        return _only(re.findall(rf"\b(?:{names})\b", hedge[0]))
    leading = rf"{_INTRODUCTION}?[(\[]?({names})(?:[)\]]|[.:,] | - | (?=\(|is\b|because\b|since\b|as\b))(.*)"
    if match := re.match(leading, text):
        return None if re.search(rf"\bor \(?(?:{names})\)", match[2]) else match[1]
    if found := [
        label for label, choice in pairs if text.startswith(label) and _folded(text[len(label) :]) == _folded(choice)
    ]:
        return found[0]
    if any(re.search(r"\d", choice) for choice in choices):
        numeric = [label for label, choice in pairs if re.search(r"\d", choice) and equivalent(choice, text)]
        return _only(numeric)
    amounts = {label: with_digits(choice).split()[0].rstrip(".") for label, choice in pairs if SPELLED.match(choice)}
    if bare.isdecimal() and len(amounts) > 1:  # Among "one", "two", "four" and "eight", a 4 is not the fourth.
        return _only([label for label, amount in amounts.items() if amount == bare])
    # Some questions are labelled 1 to 4, and models answer them with letters all the same, or the other way round.
    places = "ABCDEFGHIJ" if "".join(labels).isdigit() else "123456789"
    return dict(zip(places, labels, strict=False)).get(bare)


def _mentioned(sentence: str, labels: Sequence[str], choices: Sequence[str]) -> str | None:
    """The one choice that a sentence speaks of."""
    sentence = sentence[-MAX_CHARACTERS:]
    if re.search(r"(?i)\b(?:not|neither|incorrect|wrong|cannot)\b|n't", sentence) and not any(
        re.search(r"\bnot\b", choice) and _folded(choice) in _folded(sentence) for choice in choices
    ):
        return None
    if marked := _marked(sentence, labels):
        return _only(marked)
    if (last := re.search(r"\b(?:is|be|choose|pick|select):? ([A-Z])\W*$", sentence)) and last[1] in labels:
        return last[1]
    said, texts = _folded(sentence), dict(zip(labels, map(_folded, choices), strict=True))
    quoted = {
        label: text for label, text in texts.items() if text and re.search(rf"(?<!\w){re.escape(text)}(?!\w)", said)
    }
    return _only([label for label, text in quoted.items() if sum(text in other for other in quoted.values()) == 1])


def extract_choice(text: str, labels: Sequence[str], choices: Sequence[str]) -> str | None:
    """The label of the choice that a reply ends on, or None if it names none or several."""
    text = said_in(text)
    for statement in statements_in(text):
        if label := named_choice(statement.text, labels, choices) or _mentioned(statement.text, labels, choices):
            return label
        if statement.boxed or _marked(statement.text, labels) or re.match(r"\w\b", statement.text):
            return None  # It hedges, or names a choice that there is not. Anything else was only a remark.
    said = lines(text)
    # A reply may open with its choice and then explain, unless it is going through them all.
    opening = [line for line in said[:50] if re.match(r"\W*\w(?:[.)]|\W*$)", line)]
    if len(opening) == 1 and opening == said[:1] and (label := named_choice(said[0], labels, choices)):
        return label
    closing = unmarked(said[-1]) if said else ""
    return named_choice(closing, labels, choices) or _mentioned(closing, labels, choices)
