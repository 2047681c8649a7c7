"""A claim among its neighbouring words, and whether those words assert it at all."""

import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Self

NUMBER = re.compile(r"(?<![\w.])(?:(?<!\d,)\d{1,3}(?:,\d{3}){1,20}|\d{1,300})(?:\.\d{1,300})?(?!\d)")
# Only so many characters on each side are read, which keeps the time in proportion to the text.
_REACH = 400
_NEARBY = 120


def cue(words: str) -> re.Pattern[str]:
    """A pattern for any of these whole words."""
    return re.compile(rf"(?<![^\W\d])(?:{words})(?!\w)", re.IGNORECASE)


_DENIED = re.compile(
    r"contradict|false|impossible|absurd|incorrect|wrong|invalid|mistake|\\neq?\b|[≠✗✘❌]|\bno (?:solution|good|such)"
    r"|\bis out\b|\bexcluded|\bnope\b|\bno(?:[.,!]|$)"
    r"|\bfail|untrue|nonsense|\breject|rules? (?:\w+ )?out|\btoo (?:small|big|large|low|high)"
    r"|(?:not|n't|never) (?:\w+ )?(?:true|possible|hold|correct|right|valid|work|satisf|equal|so\b|match|happen"
    r"|the case|a (?:solution|root))|(?:it|this|that|which) (?:is|does|can) ?(?:not|n't)[.,!]|cannot be[.,!]",
    re.IGNORECASE,
)
_ASKED = re.compile(
    r"\b(?:whether|if|unless|suppose|assume|assuming|claims?|said|says|wrote)\b[^.,:\n]*\Z"
    r"|\b(?:would|'d) (?:\w+ )?(?:need|require|mean|imply|force|give|get|have)\b[^.,\n]*\Z"
    r"|\b(?:forces|requires)\b[^.,a-z\n]*\Z"
    r"|\b(?:try|trying|guess)\b[^.\n]*\b(?:becomes|reads|says|requires|needs)\b[^.\n]*\Z",
    re.IGNORECASE,
)
_NEW_SUBJECT = re.compile(
    r"(?:\.|\\\]|\$\$)\s+(?!This|That|It\b|Which|But|However|Clearly|Contra|False|No|Too|Imposs|Wrong|Fails|Does)(?=[A-Z])"
)
_SENTENCE_END = re.compile(r"[.!?]\s+(?=[A-Z])|\n\s*\n")
# "1 + 2 + 3 and so on up to 9 + 10": the left side is only the end of a series.
_SERIES = re.compile(
    r"[-+*×·,] ?[\d/^ ]{0,12},? ?(?:\.\.\.?|…|⋯|\\[lc]?dots|and so (?:on|forth)|etc|continuing|all the way"
    r"|(?<=\d )(?:up to|through|down to))[^=\d]{0,30}\Z"
)
_OTHER_ARITHMETIC = cue(
    r"in base|base[- ]\$?(?:\d+|two|three|four|five|six|seven|eight|nine|twelve|sixteen)|radix|binary|ternary|octal"
    r"|qu(?:i|ater)nary|se(?:pte)?nary|sexagesimal"
    r"|duodecimal|hex|hexadecimal|xor|boolean|nim|without carr\w+|concatenat\w+"
)
_NEW_OPERATION = re.compile(r"\b[a-z] ?(?:\*|\\ast) ?[a-z][ $]{0,3}(?:=|:=|means|denotes?|is defined|as\b|to be)")
_MODULUS = re.compile(r"\b[pb]?mod(?:ulo|ular|ulus)?\b[ {}$\\(]{0,6}(\d{1,30}(?![\d^]))?", re.IGNORECASE)
_SECOND_THOUGHT = cue(
    r"wait|oops|whoops|hmm+|sorry|actually|rather|i meant?|should (?:be|have)|correction|scratch that|hold on"
    r"|(?:re|double)[- ]?(?:check|do|calculat|comput|count)\w*|check\w*|verif\w+"
    r"|let me|again|miscalculat\w+|error|mistake|typo|slip"
)


@dataclass(frozen=True)
class Passage:
    """A claim, with the text just before and after it."""

    before: str
    claim: str
    after: str

    @classmethod
    def around(cls, text: str, start: int, end: int) -> Self:
        return cls(text[max(0, start - _REACH) : start], text[start:end], text[end : end + _REACH])

    @property
    def lead(self) -> str:
        """The words of its sentence that come before the claim."""
        return _SENTENCE_END.split(self.before[-_NEARBY:])[-1]

    @property
    def sentence(self) -> str:
        """Its sentence, without the claim."""
        return f"{self.lead} {_SENTENCE_END.split(self.after[:_NEARBY])[0]}"

    def is_asserted(self) -> bool:
        """False if the writer asks about it, supposes it or denies it, or means no ordinary arithmetic."""
        before, after = self.before[-_NEARBY:], self.after[:_NEARBY]
        return not (
            re.match(r"[ $\\)]*\?", after)
            or _ASKED.search(before)
            or _SERIES.search(before)
            or _DENIED.search(_NEW_SUBJECT.split(after)[0])
            or _OTHER_ARITHMETIC.search(f"{self.before} {self.after}")
        )

    def moduli(self) -> list[int]:
        """The number after each "mod" nearby, or 0 where there is none."""
        return [int(digits or 0) for digits in _MODULUS.findall(self.before + self.claim + self.after)]

    def is_corrected(self, value: Fraction | None = None) -> bool:
        """Whether the writer has second thoughts, and then gives the right `value` if we know it."""
        thought = _SECOND_THOUGHT.search(self.after[:_NEARBY])
        return bool(thought) and (value is None or abs(value) in map(Fraction, numbers_in(self.after)))


def sets_own_rules(problem: str) -> bool:
    """Whether a problem changes what digits or signs mean, as one in base 8 does."""
    return bool(_OTHER_ARITHMETIC.search(problem) or _NEW_OPERATION.search(problem))


def numbers_in(text: str) -> set[Decimal]:
    """The values of the numbers that are written in digits, without their signs."""
    return set(map(number_value, NUMBER.findall(text)))


def number_value(number: str) -> Decimal:
    return Decimal(number.replace(",", ""))
