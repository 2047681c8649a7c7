"""Find the two sides of each equation among the words of a text."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from metareason.metrics.arithmetic_tokens import Token
from metareason.metrics.arithmetic_units import UNITS
from metareason.metrics.arithmetic_values import MAX_TOKENS

OPERATORS = frozenset("+-*/^")
_RELATIONS = frozenset("=≈")
_STARTS = frozenset({"number", "(", "frac", "sqrt", "binom"})
_ENDS = frozenset({"number", ")", "%", "!"})
_MATHS = OPERATORS | _STARTS | _ENDS
_MAX_LABEL = 8

_PHRASES = {
    ("is", "equal", "to"): "=",
    ("which", "equals"): "=",
    ("equals",): "=",
    ("multiplied", "by"): "*",
    ("divided", "by"): "/",
    ("times",): "*",
    ("plus",): "+",
    ("minus",): "-",
    ("is",): "=",
}
_PHRASE_STARTS = frozenset(phrase[0] for phrase in _PHRASES)
_ROUGHLY = frozenset("about approx approximately around roughly nearly almost".split())
# Words that start a new clause, and so cannot be part of a quantity's label.
_CLAUSE = frozenset(
    "and or but so then thus hence therefore because since if when while where which is are was were be has have had "
    "gives give get gets means makes equals we total".split()
)
_OPENERS = frozenset("so then thus hence therefore because since but now that".split())
# Words that do arithmetic of their own on the number beside them.
_OPERATING = frozenset(
    "times plus minus raised twice double doubled triple tripled half halves halved third thirds fourth fourths fifth fifths "
    "sixths eighths tenths hundredths squared cubed root power factorial divided multiplied over negative off than "
    "reciprocal inverse am pm o'clock".split()
)
_OPERATES_WITH_OF = _OPERATING | frozenset(
    "quarter quarters sixth eighth tenth square cube floor ceiling digit digits part percent out log logarithm "
    "remainder factors divisors multiple multiples".split()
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
    tokens = _attach_labels(_read_words(tokens))
    for at, relation in enumerate(tokens):
        if relation.kind not in _RELATIONS:
            continue
        first, last = _reach(tokens, at, -1), _reach(tokens, at, 1)
        if first is None or last is None:
            continue
        before, after = _get(tokens, first - 1), _get(tokens, last + 1)
        if "symbol" in (before.kind, after.kind):
            continue
        # After a word, a spaced minus subtracts from it: "the total - 3 + 4 = 9".
        if tokens[first].kind == "-" and before.kind == "word" and tokens[first + 1].spaced:
            continue
        sure = _clear_before(tokens, first) and _clear_after(tokens, last, relation)
        left, right = tokens[first:at], tokens[at + 1 : last + 1]
        opens = before.kind != "word" or (before.text.lower() in _OPENERS)
        yield Equation(left, relation, right, sure, opens, after.kind in _RELATIONS)


_EDGE = Token("break", "", 0, 0, spaced=True)


def _get(tokens: list[Token], at: int) -> Token:
    return tokens[at] if 0 <= at < len(tokens) else _EDGE


def _read_words(tokens: list[Token]) -> list[Token]:
    """Turn the words that stand for operators into operators, and join lines that continue a calculation."""
    read: list[Token] = []
    at = 0
    while at < len(tokens):
        token, before = tokens[at], read[-1] if read else _EDGE
        at += 1
        if token.kind in _RELATIONS:
            while read and read[-1].kind == "break":
                read.pop()
        elif token.kind == "break" and (
            before.kind in OPERATORS or (before.kind in _RELATIONS and before.text != "is")
        ):
            continue
        elif token.kind == "symbol":
            _read_letter(token, before, _get(tokens, at))
        elif token.kind == "word":
            if token.text in _ROUGHLY and before.kind in _RELATIONS:
                before.kind = "≈"
                at += _get(tokens, at).text == "."
                continue
            if token.text == "of" and _ends_in_share(read):
                article = _get(tokens, at).text == "the"
                if _get(tokens, at + article).kind in _STARTS:
                    token.kind, at = "*", at + article
            elif token.text in _PHRASE_STARTS and _ends_in_quantity(read, labelled=token.text != "is"):
                at += _read_phrase(tokens, at - 1)
        read.append(token)
    return read


def _read_letter(token: Token, before: Token, after: Token) -> None:
    """A lone letter is a variable, unless it is the x of `3 x 4`, the unit of `3 m` or the article of `3 a day`."""
    if token.text in ("x", "X") and (before.kind in _ENDS or before.kind == "word" or before.text in UNITS):
        if after.kind in _STARTS and token.spaced == after.spaced and (token.spaced or after.kind == "number"):
            token.kind = "*"
    elif token.text in ("a", "A", "I") and token.spaced and after.kind == "word":
        token.kind = "word"
    elif token.text in ("m", "g", "L", "h", "s") and (before.kind == "number" or before.kind == "/") and token.spaced:
        token.kind = "word"


def _read_phrase(tokens: list[Token], at: int) -> int:
    """Make the token an operator if a phrase for one starts there. Return the count of further words in it."""
    for phrase, kind in _PHRASES.items():
        after = _get(tokens, at + len(phrase))
        if tuple(token.text for token in tokens[at : at + len(phrase)]) == phrase and (
            after.kind in _STARTS or after.kind == "-" or (kind == "=" and after.text in _ROUGHLY)
        ):
            tokens[at].kind, tokens[at].text = kind, " ".join(phrase)
            return len(phrase) - 1
    return 0


def _ends_in_quantity(read: list[Token], labelled: bool) -> bool:
    """Whether the tokens end with a number, perhaps followed by one word of label."""
    last = _get(read, len(read) - 1)
    return last.kind in _ENDS or (labelled and last.kind == "word" and _get(read, len(read) - 2).kind in _ENDS)


def _ends_in_share(read: list[Token]) -> bool:
    """Whether the tokens end with a percentage or a fraction, after which "of" multiplies."""
    kinds = " ".join(token.kind for token in read[-7:])
    if kinds.endswith(("%", "number / number", "( number / number )", "frac ( number ) ( number )")):
        return True
    return kinds.endswith("number") and 0 < read[-1].value < 1


def _attach_labels(tokens: list[Token]) -> list[Token]:
    """Fold into each quantity the words that label it, so that `3 boxes * $4/box` reads as `3 * 4`."""
    kept: list[Token] = []
    at = 0
    while at < len(tokens):
        token = tokens[at]
        kept.append(token)
        at += 1
        if token.kind not in _ENDS:
            continue
        at += _absorb_fraction(tokens, at - 1)
        end = _label_end(tokens, at)
        if end == at:
            continue
        token.label = tuple(word.text.lower() for word in tokens[at:end] if word.kind in ("word", "/"))
        following = _get(tokens, end).kind
        if following in OPERATORS or following in _RELATIONS or following == ")":
            at = end
        elif tokens[at].kind != "word":
            kept.append(Token("word", "per" if tokens[at].kind == "/" else "aside", token.end, token.end))
            at += tokens[at].kind == "/"
    return kept


def _absorb_fraction(tokens: list[Token], at: int) -> int:
    """Read `2 1/2`, `2½` and `2\\frac{1}{2}` as one number. Return the count of tokens absorbed."""
    whole = tokens[at]
    if _get(tokens, at + 1).kind not in ("number", "frac") or not whole.text.isdecimal():
        return 0
    rest = tokens[at + 1 : at + 8]
    kinds = " ".join(token.kind for token in rest)
    if kinds.startswith("number / number") and not rest[1].spaced:
        count, top, bottom = 3, rest[0].value, rest[2].value
    elif kinds == "frac ( number ) ( number )":
        count, top, bottom = 7, rest[2].value, rest[5].value
    elif kinds.startswith("number") and not rest[0].places:
        count, top, bottom = 1, rest[0].value, Fraction(1)
    else:
        return 0
    if not 0 < top < bottom:
        return 0
    whole.value += top / bottom
    whole.end = rest[count - 1].end
    whole.text += " " + "".join(token.text for token in rest[:count])
    return count


def _label_end(tokens: list[Token], start: int) -> int:
    """Return where the label that starts at `start` ends: words, `/day`, `cm^2`, or an aside in brackets."""
    at = start
    while at - start < _MAX_LABEL:
        token, after = _get(tokens, at), _get(tokens, at + 1)
        if token.kind == "word":
            counted = token.text == "times" and after.kind != "word"  # "3 times * 4"
            if not counted and (token.text.lower() in _CLAUSE or token.text in _OPERATING):
                break
            at += 1
        elif token.kind == "/" and not token.spaced and not after.spaced and after.kind == "word":
            at += 2
        elif token.kind == "/" and at > start and (after.kind == "word" or after.text in ("h", "s")):
            at += 2
        elif token.kind == "^" and at > start and tokens[at - 1].text in UNITS and after.kind == "number":
            at += 2
        elif token.text == "(" and token.spaced and after.kind == "word":
            words = next((n for n in range(1, _MAX_LABEL * 2) if _get(tokens, at + n).kind != "word"), 0)
            if _get(tokens, at + words).text != ")":
                return at + 1 if at == start else at
            at += words + 1
        else:
            break
    return at


def _reach(tokens: list[Token], relation: int, step: int) -> int | None:
    """Return the far end of the side that lies in the direction `step`, or None if it is not purely numeric."""
    opener, closer = "()" if step == 1 else ")("
    depth, at = 0, relation
    for _ in range(MAX_TOKENS):
        kind = _get(tokens, at + step).kind
        if kind not in _MATHS or (kind == closer and depth == 0):
            return None if depth or at == relation else at
        depth += (kind == opener) - (kind == closer)
        at += step
    return None


def _clear_before(tokens: list[Token], first: int) -> bool:
    """Whether the words before a left side leave its value alone, unlike "half of" or "2 packs of"."""
    before, earlier = _get(tokens, first - 1), _get(tokens, first - 2)
    if before.kind == "(":
        return before.spaced or earlier.kind not in ("symbol", "^")
    if before.text == ",":  # Perhaps the last of a list: "3, 4 + 5 = 12".
        return earlier.kind != "number" or _get(tokens, first - 3).text != ","
    if before.kind != "word":
        return True
    word = before.text.lower()
    if word in _OPERATING or word in ("by", "from") or (word == "of" and earlier.kind != "word"):
        return False
    if word in ("of", "the") and (earlier.text.lower() in _OPERATES_WITH_OF or earlier.text.endswith(("third", "ths"))):
        return False
    # A quantity just before may belong to the same expression, as in "1 hour 30 minutes + 5 minutes".
    at = first - 1
    while at > first - 5 and _get(tokens, at).kind == "word" and (tokens[at].text not in _CLAUSE or at == first - 1):
        at -= 1
    if _get(tokens, at).kind not in _ENDS or (word in _CLAUSE and word != "and"):
        return _get(tokens, at).kind not in OPERATORS or word in _CLAUSE
    if word == "and":
        return earlier.text not in UNITS
    return word not in UNITS and word not in ("of", "per", "to", "at") and _get(tokens, at - 1).kind not in OPERATORS


def _clear_after(tokens: list[Token], last: int, relation: Token) -> bool:
    """Whether the words after a right side leave its value alone, unlike "squared" or "hours 30 minutes"."""
    words = [_get(tokens, last + offset) for offset in (1, 2, 3, 4)]
    if words[0].kind != "word":
        return True
    if words[0].text in _OPERATING and not (words[0].text in ("times", "off") and words[1].kind != "symbol"):
        return False
    if words[0].text in ("out", "of", "to", "in") and "number" in (words[1].kind, words[2].kind):
        return words[0].text == "in" and words[1].kind != "number"
    if words[0].text in UNITS and (words[1].kind == "number" or words[2].kind == "number"):
        return words[2].text not in UNITS and words[3].text not in UNITS
    if words[0].text == "and" and words[1].text in ("a", "one"):
        return False
    # "3 + 4 is 2 more than 5"
    return relation.text != "is" or not any(word.text in ("than", "times", "away", "short") for word in words)
