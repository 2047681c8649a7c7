"""What an answer says about its variables: "for all real x", "where k is an integer", and which letter it picks."""

import re

_SET = r"(?:\\mathbb ?\{?[NZQRC]\}?|[NZQRC]\b)(?:[\^_](?:\{[^{}]{1,9}\}|[+*0]))?"
_MEMBER = rf"[a-zA-Z](?:, ?[a-zA-Z]){{0,5}} ?∈ ?{_SET}"
_BOUND = r"[a-zA-Z] ?[<>≤≥≠] ?-?\d+"
_WORD = (
    r"(?:all|any|every|each|some|an|is|are|arbitrary|fixed|real|positive|non-?negative|natural|rational"
    r"|(?:number|integer|constant|real)s?|[a-zA-Z](?:(?:, ?| and )[a-zA-Z](?= (?:are|∈)|$))*)\b"
)
_TERMS = rf"(?: ?(?:{_MEMBER}|{_BOUND}|{_WORD})){{1,12}}+"
_CONDITION = re.compile(
    rf"(?:(?: ?[,;] ?| )\(? ?(?:(?:for|where|with)\b|\\forall){_TERMS}|(?: ?[,;] ?| | ?\( ?)(?:{_MEMBER}|{_BOUND}))"
    r"(?: ?\))?(?=$| ?[,;] | (?:and|or) )"
)
# Where any letter will do: as the argument of the function asked for, and as the count of periods.
_DUMMIES = (r"\b[a-zA-Z]\(([a-z])\) ?=", r"(?<![a-zA-Z\\])([kmn]) ?\\pi")


def _only_describes(condition: str, rest: str) -> bool:
    """Whether the condition is about a variable of a formula. In "x > 0, x ≠ 1" it is part of the answer."""
    letters = re.findall(r"(?<![\w{\\∈])(?<!∈ )[a-zA-Z]\b(?! (?:real|constant|positive|fixed|natural|non))", condition)
    name = f"(?:{'|'.join(letters)})" if letters else "(?!)"
    if re.search(rf"(?:^|[,<>≤≥]|and|or) ?{name} ?(?:[<>≤≥≠=∈,]|$)", rest):
        return not _limits(condition)
    return bool(re.search(r"\b(?:all|every|forall)\b", condition) or re.search(name, re.sub(r"\\[a-zA-Z]+", "", rest)))


def _limits(condition: str) -> frozenset[str]:
    """What a condition demands beyond being a real number."""
    said = re.sub(r"natural|\{N\}|∈ ?N|positive integer|\{Z\}(?:\^\{?\+|_\{> ?0)", " counting ", condition)
    said = re.sub(r"integer|\{Z\}|∈ ?Z", " whole ", said)
    return frozenset(limit.replace(" ", "") for limit in re.findall(r"counting|whole|[<>≤≥≠] ?-?\d+", said))


def split_conditions(text: str) -> tuple[str, frozenset[str]]:
    """A tidy answer without the conditions on its variables, and what they demand."""
    limits: set[str] = set()
    for match in reversed(list(_CONDITION.finditer(text))):
        before, condition = text[: match.start()], match[0]
        balanced = condition.count("(") == condition.count(")") and before.count("⦃") == before.count("⦄")
        if before and balanced and _only_describes(condition, before):
            limits |= _limits(condition)
            text = before + text[match.end() :]
    return text, frozenset(limits)


def with_letters_of(gold: str, answer: str) -> str:
    """The tidy answer with the gold one's letter wherever any would do, so that f(t) = 2t equals f(x) = 2x."""
    pieces = re.split(r"(\\[a-zA-Z]+|[a-zA-Z]{3,}|\bor\b|[a-zA-Z])", answer)
    for dummy in _DUMMIES:
        wanted, used = re.search(dummy, gold), re.search(dummy, answer)
        if wanted and used and wanted[1] not in pieces and not re.search(rf"(?<![a-zA-Z]){used[1]}\b", gold):
            pieces = [wanted[1] if piece == used[1] else piece for piece in pieces]
    return "".join(pieces)
