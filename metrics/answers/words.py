"""Answers in words: glosses, alternatives, sentences round a value, and spelled numbers."""

import re

from metareason.metrics.answers.notation import MATH_WORDS

NOTHING = "no solution"
SHORT_WORDS = "so|we|it|he|is|to|of|as|by|if|in|on|at|my|be|do|no|or|up|us|an|em|en|im|zu"

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_PARTS = "half third fourth fifth sixth seventh eighth ninth tenth"
_NUMBERS = {w: i for i, w in enumerate(_SMALL.split())} | {w: 20 + 10 * i for i, w in enumerate(_TENS.split())}
_DENOMINATORS = {w: i + 2 for i, w in enumerate(_PARTS.split())} | {"quarter": 4}
SPELLED = re.compile(
    rf"(?i)\b(negative |minus )?({'|'.join(_NUMBERS)})\b(?:(?<=ty)[- ]({'|'.join(_SMALL.split()[1:10])})\b)?"
    rf"(?:[- ]({'|'.join(_DENOMINATORS)})s?\b)?"
)
_NONE = re.compile(
    r"(?i)∅|none|dne|(?:the )?empty set"
    r"|(?:there (?:is|are) )?no (?:[a-z-]+ ){0,3}(?:solution|value|root)s?(?: exists?)?"
    r"|(?:there (?:is|are) )?no such [a-z]+(?: exists?)?|there (?:is|are) no [a-z ]+"
    r"|(?:(?:the|such an?|it) )?(?:[a-z]+ )?does(?: not|n't) exist"
)
_IMPOSSIBLE = re.compile(r"(?i)(?:[a-z ]+ is )?(?:not possible|impossible)")
_ALTERNATIVE = re.compile(
    r"(?i),? or,? (?:equivalently|approximately|about|an equivalent form such as),? |, i\.e\.,? |, that is, "
)
_LEAD = re.compile(r"(?i)((?:the|it|there|final|answer)\b[a-z' -]*?)(?: (?:is equal to|is|are|equals)\b:?|:) (?=\S)")
_HEDGE = r"\b(?:or|not|no|never|cannot|maybe|perhaps|neither|if|than|half|twice|square|million|thousand|billion)\b"


def has_words(text: str) -> bool:
    """Whether the text holds a word, as opposed to variables, commands and names of functions."""
    bare = re.sub(rf"\\(?:begin|end)\{{\w+\}}|\\[a-zA-Z]+|\b(?:{MATH_WORDS}|Abs|choose)(?![a-z])|abcd?", " ", text)
    if re.search("[\u0400-\u1cff\u3040-\ud7af]", bare):  # Scripts that mathematics does not borrow from.
        return True
    return any(re.search("[aeiou]|[^ -~]", word.lower()) for word in re.findall(r"[^\W\d_]{3,}", bare))


def with_digits(text: str) -> str:
    """The text with a leading number such as "twenty-one" or "two thirds" in digits."""
    if not (match := SPELLED.match(text)):
        return text
    number = _NUMBERS[match[2].lower()] + _NUMBERS[(match[3] or "zero").lower()]
    denominator = f"/{_DENOMINATORS[match[4].lower()]}" if match[4] else ""
    return f"{'-' if match[1] else ''}{number}{denominator}{text[match.end() :]}"


def phrase(text: str) -> str | None:
    """The text in a standard spelling if it is a phrase, or None if it is a formula."""
    if _NONE.fullmatch(text):
        return NOTHING
    if _IMPOSSIBLE.fullmatch(text):
        return "no"
    if verdict := {"no": "no", "false": "no", "true": "yes", "on": "on"}.get(text.lower()):
        return verdict
    if not has_words(text) and not re.fullmatch(r"[A-Z][a-z]+", text):
        return None
    return re.sub(r"^(?:an?|the|monotonically) |(?<=[a-z])-(?=[a-z]{2})|[ \"']|(?<=[a-z]{2})[.!]$", "", text.casefold())


def is_prose(text: str) -> bool:
    """Whether a phrase is more than a name or a verdict: three words, or words mixed with mathematics."""
    short = re.fullmatch(r"(?i)(?:an? |the )?[a-z'-]+(?: [a-z'-]+)?\.?", text)
    return not short and phrase(text) not in (NOTHING, "no")


def choice(text: str) -> tuple[str, str] | None:
    """The letter of the one choice that the text gives, and the value that stands with it, if any."""
    if trailing := re.fullmatch(r"([^()]*\d[^()]*) \((?:[Oo]ption |[Cc]hoice )?([A-E])\)", text):
        return trailing[2], trailing[1]
    match = re.fullmatch(r"(?:(?:[Oo]ption|[Cc]hoice) )?\(?([A-J])(?:\) ?|[.:]\)? |[.:]?$)(.*)", text)
    if match and not re.search(r"^(?:or\b|and\b|[,+*/^=(]|- )|\b[A-J][):]|\b(?:or|and) [A-J]\b", match[2]):
        return match[1], match[2]
    return None


def labelled(text: str) -> tuple[str, str] | None:
    """The label and the value of "Total: 72" or "The area of ABC is 6"."""
    match = re.fullmatch(r"([^\W\d_][^:=<>≤≥]{1,80}?)(?: ?:(?!=) ?| (?:is equal to|is|are|equals):? )(.+)", text)
    if not match or not has_words(match[1]) or re.search(rf"(?i){_HEDGE}|\b(?:least|most|wrong|incorrect)\b", match[1]):
        return None
    # In "Evelyn is older" the subject is the answer.
    return (match[1], match[2]) if ":" in text or re.match("(?i)the ", text) or not has_words(match[2]) else None


def _core(text: str) -> str:
    """The value without the words round it."""
    if verdict := re.match(r"(?i)(yes|no)(?:[,.!;:]| -)(?! (?:or |and )?(?:yes|no)\W*$)", text):
        return verdict[1]
    if choice(text):
        return text
    if (gloss := re.fullmatch(r"(.+?) \(((?:[^()]|\([^()]*\))+)\)", text)) and not gloss[2].startswith("base"):
        doubtful = re.match(rf"(?:in )?(?:{_HEDGE}(?<!no)|mod|thousands|millions|in base)", gloss[2])
        if re.match(r"i\.e", gloss[2]) or (has_words(gloss[2]) and not doubtful):
            text = gloss[1]
    if _NONE.fullmatch(text) or _IMPOSSIBLE.fullmatch(text):
        return text
    if re.fullmatch(r"(?i)infinite(?:ly ?many(?: [a-z]+)?)?", text):
        return r"\infty"
    if bound := re.fullmatch(r"(?i)(at (?:least|most) )(\w+)(?: [a-z-]{3,})*", text):
        return bound[1] + with_digits(bound[2])
    text = re.sub(r"(?i) (?:is|are) the (?:only )?(?:possible )?(?:value|solution|answer)s?$", "", text)
    text = re.sub(r"\b(?:Case|Sequence|Solution|Part) \d: |^[Ee]ither ", "", text)
    if re.match(r"\([a1]\) .* \([b2]\) ", text):
        text = re.sub(r"[,;]? \([b-h2-9]\) ", ", ", text[4:])
    lead = _LEAD.match(text)
    if lead and not re.search(_HEDGE, lead[1]) and not re.search(r"(?:,| and) .* (?:is|are) ", text[lead.end() :]):
        text = text[lead.end() :]
    return re.sub(r"(?i)^(?:approximately|approx\.?|about|exactly|only) | only$", "", text)


def alternatives(text: str) -> list[str]:
    """The values that a tidy answer offers as the same thing, its main one first."""
    bracketed = re.fullmatch(r"(.+) \((or,? (?:equivalently|approximately|about)\b.+)\)", text)
    return [_core(part) for part in _ALTERNATIVE.split(f"{bracketed[1]} {bracketed[2]}" if bracketed else text)]


def accepted(gold: str) -> list[str]:
    """The values that a tidy gold answer lets pass."""
    if either := re.fullmatch(r"(?i)(.+ or .+) \((?:both|all|either|any)\b[a-z ]*(?:accept|correct)[a-z ]*\)", gold):
        return re.split(r",? or |, ", either[1])
    if " OR " in gold:  # How some contests list the forms that they accept.
        return gold.split(" OR ")
    if re.fullmatch(r"\d{3}(?:,? or \d{3})+", gold) and re.search(r"\b0", gold):
        return re.findall(r"\d+", gold)  # Only AIME pads with zeros, and its answer is one number.
    cores = alternatives(gold)
    if (gloss := re.search(r" \((?:i\.e\.,? )?([^()]+)\)$", gold)) and _NONE.fullmatch(gloss[1]):
        cores.append(gloss[1])
    if letter := re.fullmatch(r"\( ?([A-J]) ?\)", gold):
        cores.append(letter[1].lower())
    if general := re.fullmatch(r"(.+?),? for (?:all|every|any) .+", gold):
        cores.append(general[1])
    # "At least 1" is how CHAMP answers "at least how many?".
    cores += [bound[1] for core in cores if (bound := re.fullmatch(r"(?i)at (?:least|most) (.+)", core))]
    if any(phrase(core) in (NOTHING, "no") for core in cores):  # Such questions ask "is there one?".
        cores += ["no", NOTHING]
    elif re.fullmatch(r"0 (?:[a-z]+s|\((?:i\.e\.,? )?(?:no|none) .*\))", gold):  # A count, and not the value 0.
        cores.append(NOTHING)
    return cores
