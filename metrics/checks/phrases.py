"""Claims that are made in words, and the equations that say the same."""

import re

_OPEN, _CLOSE = r"(?:\$|\\\()? ?", r" ?(?:\$|\\\))?"
_WHOLE = rf"{_OPEN}(\d{{1,30}}(?:\^\d{{1,9}}|\^\{{\d{{1,9}}\}})?){_CLOSE}"
_RESULT = rf"{_OPEN}(-?\d{{1,30}}){_CLOSE}(?=[.,;](?!\d)|\s*$)"
_TERMS = rf"{_OPEN}((?:[a-z](?![a-z])|[-+*^(){{}}\d ]){{1,80}}?){_CLOSE}"
_PHRASES = [
    (re.compile(pattern, re.MULTILINE), replacement)
    for pattern, replacement in (
        (r"<sup>([^<>]{1,80})</sup>", r"^{\1}"),
        (r"<sub>([^<>]{1,80})</sub>", r"_{\1}"),
        (
            rf"(?i:greatest common (?:divisor|factor)|gcd|gcf|hcf) of {_WHOLE} and {_WHOLE} is {_RESULT}",
            r": gcd(\1, \2) = \3",
        ),
        (
            rf"(?i:(?:least|lowest) common multiple|lcm) of {_WHOLE} and {_WHOLE} is {_RESULT}",
            r": lcm(\1, \2) = \3",
        ),
        (rf"remainder when {_WHOLE} is divided by {_WHOLE} is {_RESULT}", r": \1 ≡ \3 mod \2"),
        (rf"(?<![\w^{{]){_WHOLE} (?:\\b?)?mod \{{?(\d{{1,18}})\}}? = {_RESULT}", r" \1 ≡ \3 mod \2"),
        (
            rf"((?i:substitut|plugg|putt)ing {_OPEN}[a-z] = -?\d{{1,9}}{_CLOSE})"
            rf" in(?:to)? {_TERMS},? (?:gives|we get) {_RESULT}",
            r"\1, \2 = \3",
        ),
    )
]


def in_symbols(text: str) -> str:
    """The text with claims in words, such as "the gcd of 4 and 6 is 2", written as equations."""
    for pattern, replacement in _PHRASES:
        text = pattern.sub(replacement, text)
    return text
