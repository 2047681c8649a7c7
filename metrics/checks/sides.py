"""Find the two sides of each equation among the words of a text."""

from collections.abc import Iterator
from dataclasses import dataclass

from metareason.metrics.checks.tokens import Token, word_set
from metareason.metrics.checks.values import MAX_TOKENS
from metareason.metrics.checks.words import (
    CLAUSE,
    ENDS,
    OPERATING,
    OPERATORS,
    RELATIONS,
    STARTS,
    read_prose,
    token_at,
)
from metareason.metrics.units import UNITS

_MATHS = OPERATORS | STARTS | ENDS
# Words that the number after them names: "month 5 * 2" is not 10.
_NUMBERED = word_set("day week month year step round case option part row column term level book item")
_OPENERS = word_set(
    r". , ; : ? ! “ — → ⇒ -> => \quad \qquad \implies \Rightarrow \therefore "
    "so then thus hence therefore because since but now that know"
)
# Between two of these, the sign relates two lists: "1 : 1/2 = 2 : 1" or "k < 9/2 ≈ 0.5 < k".
_LISTING = word_set(r": < > ≤ ≥ \le \ge \leq \geq")
_OPERATES_WITH_OF = OPERATING | word_set(
    "quarter quarters sixth eighth tenth square cube floor ceiling digit digits part percent out log logarithm "
    "remainder factors divisors multiple multiples"
)


@dataclass
class Equation:
    """Two runs of tokens that a text calls equal. `sure` is False when nearby words may change what they mean."""

    left: list[Token]
    relation: Token
    right: list[Token]
    sure: bool
    opens_clause: bool  # The left side is not the end of a longer subject.
    continues: bool  # The right side is also the left side of the next equation.


def equations(tokens: list[Token]) -> Iterator[Equation]:
    """Yield the equations whose sides hold nothing but numbers, operators and labels."""
    tokens = read_prose(tokens)
    for at, relation in enumerate(tokens):
        if relation.kind not in RELATIONS:
            continue
        first, last = _reach(tokens, at, -1), _reach(tokens, at, 1)
        if first is None or last is None:
            continue
        before, after = token_at(tokens, first - 1), token_at(tokens, last + 1)
        if "symbol" in (before.kind, after.kind) or (
            before.text == after.text and after.text in _LISTING and after.spaced
        ):
            continue
        # After a word, a spaced minus subtracts from it: "the total - 3 + 4 = 9".
        if tokens[first].kind == "-" and before.kind == "word" and tokens[first + 1].spaced:
            continue
        sure = _clear_before(tokens, first) and _clear_after(tokens, last, relation)
        left, right = tokens[first:at], tokens[at + 1 : last + 1]
        if "for" in (before.text, token_at(tokens, first - 2).text) and [t for t in left if t.label] == left[-1:]:
            sure &= left[-1].label[0] in right[-1].label  # Else a size: "the price for 2 x 4 boards = $10".
        opens = before.kind == "break" or before.text.lower() in _OPENERS
        yield Equation(left, relation, right, sure, opens, after.kind in RELATIONS)


def _reach(tokens: list[Token], relation: int, step: int) -> int | None:
    """Return the far end of the side that lies in the direction `step`, or None if it is not purely numeric."""
    opener, closer = "()" if step == 1 else ")("
    depth, at = 0, relation
    for _ in range(MAX_TOKENS):
        kind = token_at(tokens, at + step).kind
        if kind not in _MATHS or (kind == closer and depth == 0):
            return None if depth or at == relation else at
        depth += (kind == opener) - (kind == closer)
        at += step
    return None


def _clear_before(tokens: list[Token], first: int) -> bool:
    """Whether the words before a left side leave its value alone, unlike "half of" or "2 packs of"."""
    before, earlier = token_at(tokens, first - 1), token_at(tokens, first - 2)
    if before.kind == "(":
        return before.spaced or earlier.kind not in ("symbol", "^")
    if before.text == ",":  # Perhaps the last of a list: "3, 4 + 5 = 12".
        return earlier.kind != "number" or token_at(tokens, first - 3).text != ","
    if before.kind != "word":
        return True
    word = before.text.lower()
    if word in _NUMBERED and earlier.text.lower() not in ("each", "every", "per", "a"):
        return False
    if word in ("in", "after") and tokens[first].label and tokens[first + 1].kind in "+-":
        return bool(tokens[first + 2].label)  # Not "her age in 8 years - 8".
    if word in OPERATING or word in ("by", "from") or (word == "of" and earlier.kind != "word"):
        return False
    if word in ("of", "the") and (earlier.text.lower() in _OPERATES_WITH_OF or earlier.text.endswith(("third", "ths"))):
        return False
    # A quantity just before may belong to the same expression, as in "1 hour 30 minutes + 5 minutes".
    at = first - 1
    while at > first - 5 and token_at(tokens, at).kind == "word" and (tokens[at].text not in CLAUSE or at == first - 1):
        at -= 1
    if token_at(tokens, at).kind not in ENDS or (word in CLAUSE and word != "and"):
        return token_at(tokens, at).kind not in OPERATORS or word in CLAUSE
    if word == "and":
        return earlier.text not in UNITS
    return (
        word not in UNITS and word not in ("of", "per", "to", "at") and token_at(tokens, at - 1).kind not in OPERATORS
    )


def _clear_after(tokens: list[Token], last: int, relation: Token) -> bool:
    """Whether the words after a right side leave its value alone, unlike "squared" or "hours 30 minutes"."""
    words = [token_at(tokens, last + offset) for offset in (1, 2, 3, 4)]
    if words[0].kind != "word":
        return True
    if words[0].text in OPERATING and not (words[0].text in ("times", "off") and words[1].kind != "symbol"):
        return False
    if words[0].text in ("out", "of", "to", "in") and "number" in (words[1].kind, words[2].kind):
        return words[0].text == "in" and words[1].kind != "number"
    if words[0].text in UNITS and (words[1].kind == "number" or words[2].kind == "number"):
        return words[2].text not in UNITS and words[3].text not in UNITS
    if words[0].text == "and" and words[1].text in ("a", "one"):
        return False
    # "3 + 4 is 2 more than 5", and "2^10, which is 4 digits"
    return not relation.text.endswith("is") or not any(
        word.text in ("than", "times", "away", "short", "digits") for word in words
    )
