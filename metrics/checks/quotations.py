"""Telling a writer's own claims from those that the input makes. Code never corrects what the input itself says."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from metareason.metrics.checks.arithmetic import MAX_CHARACTERS, Claim, claims
from metareason.metrics.checks.formulas import Chain, chains
from metareason.metrics.checks.passage import NUMBER, number_value, numbers_in
from metareason.metrics.checks.phrases import in_symbols

# A checker is given only steps, and a user may write one, so the input reaches ours this way.
_INPUTS: ContextVar[dict[str, bool]] = ContextVar("inputs")
_REACH = 1000  # How many characters before a result its operands are looked for.
_CURRENCY = r"""(?:[\s$€£¥*"'(]|\\[$(]|[A-Z]{3}\b)*"""
# What leads from the last operand to the result: an equals sign, words that mean one, or the gap between two cells.
_GIVES = re.compile(
    r"(?:[=≈|\t:]|->|→|  |,\Z|\A\s+(?=[$€£¥])"
    r"|\b(?i:equals?|equal to|makes?|gives?|comes? to|came to|total(?:s|ing|ling)?)\b|\A is )" + _CURRENCY + r"\Z"
)
_TOTAL = re.compile(r"(?i:total|amount|balance|sum)(?:(?:[ _]\w+){0,2}\W{0,3}[:=|])?" + _CURRENCY + r"\Z")


@contextmanager
def given(*inputs: str, any_layout: bool = False) -> Iterator[None]:
    """Have the checks in this block pass over what these texts say, as well as what an enclosing block gave.

    A document may have `any_layout`, so there a claim is a quotation if the text has all of its numbers.
    """
    outer = _inputs()
    token = _INPUTS.set(outer | {text: any_layout or outer.get(text, False) for text in inputs})
    try:
        yield
    finally:
        _INPUTS.reset(token)


def is_quoted(claim: Claim) -> bool:
    """Whether the input gives this result for these numbers: as an equation, a row of a table or a labelled total."""
    cut = claim.result_start - claim.start
    operands = sorted(map(number_value, NUMBER.findall(claim.text[:cut])))
    results = list(map(number_value, NUMBER.findall(claim.text[cut:])))
    for text, any_layout in _inputs().items():
        if any_layout and {*operands, *results[:1]} <= numbers_in(text):
            return True
        for result in NUMBER.finditer(text):
            if number_value(result[0]) not in results[:1]:
                continue
            start = max(0, result.start() - _REACH)
            earlier = list(NUMBER.finditer(text, start, result.start()))[-len(operands) :]
            if not earlier:
                continue
            gap = text[earlier[-1].end() : result.start()][-40:]
            is_adjacent = sorted(number_value(each[0]) for each in earlier) == operands
            # If the input's own equation holds, the writer has miscopied a sign.
            if is_adjacent and _GIVES.search(gap) and not _holds(text[earlier[0].start() : result.end()]):
                return True
            if _TOTAL.search(gap) and set(operands) <= numbers_in(text[start : result.start()]):
                return True
    return False


def are_quoted(*equations: Chain) -> bool:
    """Whether the input holds each of these algebraic equations."""
    lines = [line for text in _inputs() for line in text.splitlines() if len(line) <= MAX_CHARACTERS]
    stated = "\n".join(_compact(chain) for line in lines if "=" in line for chain in chains(in_symbols(line)))
    return all(re.search(rf"(?m)(?:^|=){re.escape(_compact(each))}(?:$|=)", stated) for each in equations)


def _inputs() -> dict[str, bool]:
    return _INPUTS.get({})


def _holds(equation: str) -> bool:
    return any(claim.holds for claim in claims(equation))


def _compact(chain: Chain) -> str:
    return re.sub(r"[\s{}*]|\\(?:cdot|times|left|right)", "", str(chain))
