"""Finding the boxes in a text, and which of them make one answer."""

import re
from typing import NamedTuple

from metareason.metrics.answers.measures import is_unit

BOX = re.compile(r"\\(?:boxed|fbox|framebox)(?![a-zA-Z])\s{0,9}")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_BARE = re.compile(r"-?\d+(?:[./]\d+)?|[a-zA-Z](?=\$)")
_LONGEST_GAP = 80
_LAYOUT = re.compile(r"\\(?:text\w*|q?quad|[()\[\],;! \\])|\\(?:begin|end)\{\w+\*?\}|[${}&]|\*\*")
_NAME = r"\b[a-zA-Z](?:_\w+)?(?:\([a-z]\))?"
_ITEM = r"(?:(?:[-*•]|\(?(?:\d|[a-h]|i{1,3})[.)]) ?)"
# What may stand between two boxes, once the layout is gone.
_AND = re.compile(rf"(?:[^\W\d]+ ?)??(?:[,;]|(?:[,;] ?)?\band\b)\s*{_ITEM}?(?:{_NAME} ?=)?")
_OR = re.compile(
    r"(?i)(?:(?:[^.!?]*[,(] ?|(?:\w+\s+){0,2}|(?:if|when|for) [^.!?]* )or\b(?! (?:more|less|fewer|equal))"
    r"|\W*(?:or|alternatively|it (?:could|might|may) also)\b)[^.!?]*|/"
)
_CORRECTION = re.compile(r"(?i)\b(?:wait|actually|rather|no|so|thus|hence|therefore|total|simplif\w+)\b")
_RESTATEMENT = re.compile(r"(?i)[^.!?\n]{0,15}(?:≈|\\approx|\b(?:approximately|about|roughly))\W*")
_LABEL = r"[\w ]{1,25}[:=]"
_NEXT_ITEM = re.compile(rf"(?:[^\W\d]+\n)?\s*{_ITEM}?(?P<label>{_LABEL})?")
_SEVERAL = r"(?:solution|root|answer|value|pair|zero)s"
_ANNOUNCES_SEVERAL = re.compile(
    rf"(?i)\b(?:{_SEVERAL}(?: [^\n.]{{0,40}}?)? ?(?:are:?|:)|are(?: as follows)?:? *\n)"
    rf"\s*{_ITEM}?(?P<label>{_LABEL})? *$"
)


class Box(NamedTuple):
    """What one box holds, or several that make one answer, and where."""

    start: int
    end: int
    text: str


def boxes(text: str) -> list[Box]:
    """Each box that is closed, not empty and not inside another."""
    closes, opened = {}, []
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            opened.append(brace.start())
        elif brace[0] == "}" and opened:
            closes[opened.pop()] = brace.end()
    found: list[Box] = []
    for box in BOX.finditer(text):
        if found and box.start() < found[-1].end:
            continue
        if end := closes.get(box.end()):
            if contents := text[box.end() + 1 : end - 1].strip():
                found.append(Box(box.start(), end, contents))
        elif bare := _BARE.match(text, box.end()):
            found.append(Box(box.start(), bare.end(), bare[0]))
    return found


def _words(text: str) -> str:
    return re.sub(r"[ \t\r]+", " ", _LAYOUT.sub("", text))


def _before(text: str, box: Box) -> str:
    return _words(text[max(0, box.start - _LONGEST_GAP) : box.start])


def _link(text: str, group: list[Box], box: Box) -> str | None:
    """The word that joins a box to the group before it, or None if the box gives another result."""
    if box.start - group[-1].end > _LONGEST_GAP:
        return None
    gap = _words(text[group[-1].end : box.start]).strip()
    if _RESTATEMENT.fullmatch(gap):
        return r" \approx "
    if _OR.fullmatch(gap) and not _CORRECTION.search(gap):
        return " or "
    if _AND.fullmatch(gap):
        return ", "
    return ", " if _continues_list(_before(text, group[0]), gap) and not _list_has_ended(text, group) else None


def _continues_list(lead: str, gap: str) -> bool:
    """Whether boxes with no word between them are items, as they are after "The roots are:" or after (a) and (b)."""
    if re.search(r"\(?\ba\) *$", lead) and re.fullmatch(r"\.?\s*\(?[b-h]\)", gap):
        return True
    first, following = _ANNOUNCES_SEVERAL.search(lead), _NEXT_ITEM.fullmatch(gap)
    return bool(first and following and bool(first["label"]) == bool(following["label"]))


def _list_has_ended(text: str, group: list[Box]) -> bool:
    return len(group) > 1 and bool(re.search(r"\b(?:and|or)\b", text[group[-2].end : group[-1].start]))


def _in_context(text: str, box: Box, several: bool) -> str:
    """A box's contents with the percent sign that follows it. One of several also keeps its name and its unit."""
    after = _words(text[box.end : box.end + 30])
    if after.lstrip(" \\").startswith("%") and "%" not in box.text:
        return rf"{box.text}\%"
    if not several:
        return box.text
    name = re.search(rf"(?:^|[\n,;:]|[a-zA-Z]{{2}} |[-*•] ) ?({_NAME}) ?= ?$", _before(text, box))
    unit = re.match(r" ?([a-z]+)\b(?! [a-z]{1,3} [a-z])", after)
    named = f"{name[1]}={box.text}" if name and "=" not in box.text else box.text
    return f"{named} {unit[1]}" if unit and is_unit(unit[1]) else named


def _joined(text: str, group: list[Box], links: list[str]) -> Box:
    start, end = group[0].start, group[-1].end
    parts = [_in_context(text, box, several=len(group) > 1) for box in group]
    listed = parts[0] + "".join(link + part for link, part in zip(links, parts[1:], strict=True))
    opening = re.search(r"(?<!\\)([(\[]) *$", text[max(0, start - 5) : start])
    closing = re.match(r" *(?:\\right)?([)\]])", text[end : end + 12])
    if opening and closing and set(links) == {", "}:
        return Box(start, end, opening[1] + listed + closing[1])
    return Box(start, end, _in_context(text, group[0], several=False) if len(set(parts)) == 1 else listed)


def boxed_answers(text: str) -> list[Box]:
    """The boxes, with those that make one answer joined: a list of roots, a point, or a hedge between two values."""
    groups: list[tuple[list[Box], list[str]]] = []
    for box in boxes(text):
        if groups and (link := _link(text, groups[-1][0], box)):
            groups[-1][0].append(box)
            groups[-1][1].append(link)
        else:
            groups.append(([box], []))
    return [_joined(text, group, links) for group, links in groups]
