"""Other ways to read an equation, which the text around it invites. If one makes it true, it is left alone."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction

from metareason.metrics.checks.allowances import agrees
from metareason.metrics.checks.passage import NUMBER, Passage, cue, number_value, numbers_in
from metareason.metrics.checks.sides import Equation, equations
from metareason.metrics.checks.tokens import tokenize
from metareason.metrics.checks.values import evaluate

# Each is a pattern, and what stands for it in our own notation.
_NOTATIONS: dict[str, Callable[[re.Match[str]], str]] = {
    r"(?<=\d)[.,](?=\d)": lambda mark: "," if mark[0] == "." else ".",  # 1.200,5
    r"(?<=\d)(?:[ '’\u00a0\u2009\u202f]|\\ )(?=\d{3}(?!\d))|(?<=\d),(?=\d\d,\d\d)|(?<=,\d\d),(?=\d{3})": lambda _: "",
    r"\s{0,9}\n\s{0,9}(?=[-−+*×/])": lambda _: " ",  # A sum that wraps, and is no list.
    r"(?<![\d.])(\d{1,9})[-–](\d{1,9})(?![\d.]\d)": lambda ends: (
        f"({ends[2]}-{ends[1]}+1)" if _rises(ends) else ends[0]
    ),
    r"(?:(?<=s )|(?<=from ))(\d{1,9})[-–](\d{1,9})": lambda ends: f"({ends[2]}-{ends[1]})" if _rises(ends) else ends[0],
}
_NUMBERS_WRAP = cue(
    r"remainders?|residues?|congruen\w+|cycl\w+|wraps?|field|ring|GF"
    r"|(?:mathbb|mathbf) ?\{?[ZF]\w*|[ZFℤ𝔽]_\w*|ℤ\w*|Z/\w+"
)
# The words that name a modulus.
_MODULI = {
    cue(r"(?:last|units?|ones|final)'?(?: \w+)? (?:digits?|place)|ends? (?:in|with)"): (10, 100, 1000),
    cue(r"parity"): (2,),
    cue(r"overflow\w*|bit|bytes?"): (2**8, 2**16, 2**32),
    cue(r"(?-i:January|February|March|April|June|July|August|September|October|November|December)|calendar"): (12,),
    cue(r"weekdays?|days? of the week|(?:mon|tues|wednes|thurs|fri|satur|sun)day"): (7,),
    cue(r"clock|o'clock|noon|midnight|morning|afternoon|evening|[ap]\.?m"): (12, 24, 60),
    cue(r"bearing|heading|compass|coterminal|rotat\w+|full turn"): (360,),
}
_TIME = cue(r"clock|o'clock|time|[ap]\.?m|arriv\w+|depart\w+|(?:leav|start|begin|end|finish)\w* at|minutes")
_ROUNDED = cue(
    r"nearest|round(?:ed|ing|s)?|significant|sig\.? figs?|s\.f|estimat\w+|about|around|roughly|approximat\w+|ballpark"
)
_ESTIMATED = cue(r"estimat\w+|rough(?:ly)?|ballpark")
_CHANGE = cue(
    r"(?:in|de)crease\w*|ris(?:e|es)|rose|gain\w*|grow\w*|profit|mark-?up|more|higher|up|change|"
    r"drop\w*|fall|fell|loss|lost|discount|off|less|fewer|lower|down|below|reduc\w+|deficit|short\w*|owed?|sav\w+"
)
_COLUMN = cue(r"carry|carried|carrying|borrow\w*|columns?|right to left")
_EARLIER_TERM = re.compile(rf"({NUMBER.pattern}) [a-z]+ \+ ")


def reads_as_true(equation: Equation, value: Fraction, stated: Fraction, passage: Passage) -> bool:
    """Whether the equation holds in one of the senses that the words around it invite."""
    return (
        any(0 <= stated <= modulus and (value - stated) % modulus == 0 for modulus in _moduli(passage))
        or _holds_on_a_clock(equation, value, stated, passage)
        or _holds_rounded(value, stated, passage)
        or _holds_as_a_change(equation, value, stated, passage)
        or _holds_in_a_column(equation, value, stated, passage)
        or _holds_as_a_running_total(value, stated, passage)
        or _holds_in_another_notation(equation, passage)
    )


def _rises(ends: re.Match[str]) -> bool:
    """Whether `3-7` may be a range, as of pages or years."""
    return int(ends[1]) < int(ends[2])


def _holds_in_another_notation(equation: Equation, passage: Passage) -> bool:
    cut = equation.relation.start - equation.left[0].start
    halves = (passage.before + passage.claim[:cut], passage.claim[cut:] + passage.after)
    for pattern, replacement in _NOTATIONS.items():
        head, tail = (re.sub(pattern, replacement, half) for half in halves)
        if (head, tail) == halves:
            continue
        for other in equations(tokenize(head + tail)):
            if other.relation.start == len(head):
                value, stated = evaluate(other.left), evaluate(other.right)
                if value is not None and stated is not None and agrees(other, value, stated):
                    return True
    return False


def _moduli(passage: Passage) -> Iterator[int]:
    for words, moduli in _MODULI.items():
        if words.search(passage.sentence):
            yield from moduli
    prose = f"{passage.before} {passage.after}"
    for found in _NUMBERS_WRAP.finditer(prose):
        near = re.sub(r"\D", " ", prose[found.start() : found.end() + 40])
        yield from (int(number) for number in numbers_in(near) if number > 1)


def _holds_on_a_clock(equation: Equation, value: Fraction, stated: Fraction, passage: Passage) -> bool:
    """Whether hours and minutes are written as 8.45 or 0845, so that 60 carries one."""
    if any(token.money for token in equation.left) or not _TIME.search(passage.before + passage.after):
        return False
    return any(
        (value * scale) % 100 >= 60 and abs(value - stated) * scale == 40 and 100 <= stated * scale < 2400
        for scale in (1, 100)
    )


def _holds_in_a_column(equation: Equation, value: Fraction, stated: Fraction, passage: Passage) -> bool:
    """Whether digits are summed as on paper, where a carry comes in unwritten and only the last digit may be kept."""
    is_digits = all(token.kind in "+-" or (token.text.isdecimal() and token.value < 10) for token in equation.left)
    if not is_digits or any(token.label for token in equation.left):
        return False
    return (stated - value) % 10 in (0, 1, 2, 9) and bool(_COLUMN.search(f"{passage.before} {passage.after}"))


def _holds_as_a_running_total(value: Fraction, stated: Fraction, passage: Passage) -> bool:
    """Whether the result counts in the line's earlier terms: `1 h = 3600 s + 2 min = 120 s + 5 s = 3725 s`."""
    line = passage.before.rpartition("\n")[2]
    earlier = sum(Fraction(number_value(term)) for term in _EARLIER_TERM.findall(line))
    return value + earlier == stated


def _holds_rounded(value: Fraction, stated: Fraction, passage: Passage) -> bool:
    if stated.denominator != 1 or not stated:
        return False
    digits = str(stated)
    step = 10 ** (len(digits) - len(digits.rstrip("0")))
    if not _ROUNDED.search(passage.sentence):  # Only a large number is cut to three or more figures without a word.
        return step >= 10_000 and abs(stated) >= 100 * step and 2 * abs(value - stated) <= step
    rough = step > 1 and _ESTIMATED.search(passage.sentence)
    return abs(value - stated) < max(step, abs(value) / 4 if rough else 0)


def _holds_as_a_change(equation: Equation, value: Fraction, stated: Fraction, passage: Passage) -> bool:
    """Whether a word gives the sign, or a ratio is stated as a change: `60 / 50 = 20% increase`."""
    if equation.right[-1].kind == "%":
        sizes = (abs(value), abs(value - 1), abs(value) / 100, abs(value / 100 - 1))
        return bool(_CHANGE.search(passage.sentence)) and any(agrees(equation, size, abs(stated)) for size in sizes)
    return value == -stated < 0 and bool(_CHANGE.search(" ".join(passage.after.split()[:2])))
