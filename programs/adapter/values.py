"""A verdict, a choice or a list in a model's own words. What is unclear is None, so that the role asks again."""

import re
from collections.abc import Sequence

_MARKUP = re.compile(r"\\(?:boxed|text(?:bf)?)\b|[*_`{}$\"]")
_NOT = r"(?:\b(?:not|no|never|without|nothing|neither|nor|cannot|than|instead of)|n't)(?: [\w']+){0,3}? "
_YES_OR_NO = re.compile(r"(?i)(?:^|[,;:] |\. )\W{0,8}(?:(yes|true)\b|(?:no|false|not yet|not quite)(?! ?\w))")
_JUDGEMENT = re.compile(
    rf"(?i)({_NOT})?\b(?:(correct|right(?![ -](?:hand|side|angle|triangle))|valid|accurate|finished)"
    r"|incorrect(?:ly)?|wrong(?:ly)?|invalid|inaccurate|unfinished|errors?|mistakes?)\b"
)
_UNASSERTED = re.compile(r"(?i)[^.!?\n]{0,300}\?|\b(?:if|whether|check|verify|the correct|the right)\b[^.,:;\n]{0,300}")
_RESERVATION = re.compile(r"(?i)\b(?:but|however|although|except|partly|mostly|should be|maybe|perhaps|does ?n.?t)\b")
# "56 is correct" says nothing of the step.
_OF_THE_STEP = re.compile(r"(?i)\b(?:(?:step|calculation|it|this|that) (?:is|looks)|no|nothing)\b|\A\W*\w+(?![\w ])")
_CHOOSING = r"(?:choose|chose|select|pick|use|go with|rate (?:it|this)|give it|(?:step|choice|rating|score) (?:is|of))"
_NUMBER = r"\d+[.)]|(?:option|alternative|(?:sub.?)?concept|approach) \w+[:.]"
_BULLET = re.compile(rf"(?i)(?P<indent>\s*)(?:#+ |\*\*)?(?:(?P<number>{_NUMBER})|[-*•])\**\s+")
_TITLE = re.compile(r"\A(?:\*\*)?([^*\n]+?):?\*\*(?: ?[:-] ?|\s*(?=\n|[A-Z]|\Z))")


def verdict_in(text: str) -> bool | None:
    """Yes or no."""
    boxed = re.findall(r"(?i)\\boxed\{(?:\\text\{)?(yes|no)\}", text)
    text = boxed[-1] if boxed else _MARKUP.sub("", text).strip()
    first = text.partition("\n")[0]
    said = {bool(word[1]) for word in _YES_OR_NO.finditer(first)}
    if said:
        doubtful = bool(_RESERVATION.search(first) or re.match(r"(?i)\W*yes(?: or |/| and )no", first))
    else:
        said = {bool(word[1]) != bool(word[2]) for word in _JUDGEMENT.finditer(_UNASSERTED.sub("", text))}
        doubtful = bool(_RESERVATION.search(text)) or not _OF_THE_STEP.search(text)
    return said.pop() if said == {False} or (said == {True} and not doubtful) else None


def choice_in(text: str, options: Sequence[str]) -> str | None:
    """The option that the text opens with, chooses in so many words, or sets in bold. A mere mention is no choice."""
    known = {option.casefold(): option for option in options}
    names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    option = rf"(?<![\w.])({names})(?!\w|\.\d)"
    text = re.sub(rf"{_NOT}\**(?:{names})\b|(?:out of |/ ?|step )\d+", "", text.casefold())
    text = re.sub(rf"(?s)\Asure(?:! |, (?=.*{option}))", "", text)
    plain = _MARKUP.sub("", text).strip()
    if re.search(rf"{option}(?: or |/|-| to ){option}", plain):
        return None
    passed_over = re.search(rf"\*\*{option}\*\*.*{option}", text)  # A bold name, and then another.
    for pattern, source in [
        (rf"\A\W*{option} ?(?:$|[\n.,;:(–—-]|because|since|to )", plain),
        (rf"{_CHOOSING}:?(?: an?| the| as)? {option}", plain),
        (rf"(?:\*\*|\\boxed{{(?:\\text{{)?){option}", "" if passed_over else text),
        (option, plain if len(plain.split()) <= 6 else ""),
    ]:
        if found := set(re.findall(pattern, source)):
            return known[found.pop()] if len(found) == 1 else None
    return None


def items_in(text: str) -> list[str]:
    """The items of a list. Lines and bullets under an item belong to it."""
    if re.fullmatch(r'(?s)\[\s*(?:".*")?\s*\]', text):  # Not decoded, so that LaTeX keeps its backslashes.
        return [item.replace("\\\\", "\\") for item in re.findall(r'"((?:[^"\\]|\\.)+)"', text)]
    if tagged := re.findall(r"(?s)<item>(.*?)</item>", text):
        return [item.strip() for item in tagged]
    lines = [line for line in text.splitlines() if line.strip(" -")]
    first = next(filter(None, map(_BULLET.match, lines)), None)
    if not first:
        return [line.strip() for line in lines]
    items: list[str] = []
    for line in lines:
        bullet = _BULLET.match(line)
        body = line[bullet.end() if bullet else 0 :].strip()
        alike = bullet and bool(bullet["number"]) == bool(first["number"])
        if bullet and alike and len(bullet["indent"]) <= len(first["indent"]) + 1:
            items.append(body)
        elif items:
            items[-1] += f"\n{body}"
    return [" ".join(_TITLE.sub(r"\1: ", item).split()).removesuffix(":") for item in items]
