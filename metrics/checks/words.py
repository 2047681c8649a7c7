"""Read the words among numbers: some are operators, and some label a quantity."""

from fractions import Fraction

from metareason.metrics.checks.tokens import Token, word_set
from metareason.metrics.units import UNITS

OPERATORS = frozenset("+-*/^")
RELATIONS = frozenset("=≈")
STARTS = frozenset({"number", "(", "frac", "sqrt", "binom"})
ENDS = frozenset({"number", ")", "%", "!"})
_MAX_LABEL = 8

_PHRASES = {
    ("is", "equal", "to"): "=",
    ("which", "equals"): "=",
    ("which", "is"): "=",
    ("equals",): "=",
    ("multiplied", "by"): "*",
    ("divided", "by"): "/",
    ("times",): "*",
    ("plus",): "+",
    ("minus",): "-",
    ("is",): "=",
}
_PHRASE_STARTS = frozenset(phrase[0] for phrase in _PHRASES)
_ROUGHLY = word_set("about approx approximately around roughly nearly almost")
# Words that start a new clause, and so cannot be part of a quantity's label.
CLAUSE = word_set(
    "and or but so then thus hence therefore because since if when while where which is are was were be has have had "
    "gives give get gets means makes equals becomes yields we total remainder"
)
# Words that do arithmetic of their own on the number beside them.
OPERATING = word_set(
    "times plus minus raised twice double doubled triple tripled half halves halved third thirds fourth fourths "
    "fifth fifths sixths eighths tenths hundredths squared cubed root power factorial divided multiplied over "
    "negative off than reciprocal inverse am pm o'clock"
)
_EDGE = Token("break", "", 0, 0, spaced=True)


def token_at(tokens: list[Token], at: int) -> Token:
    return tokens[at] if 0 <= at < len(tokens) else _EDGE


def read_prose(tokens: list[Token]) -> list[Token]:
    """Return the tokens with words for operators replaced, and each label folded into its quantity."""
    return _attach_labels(_read_words(tokens))


def _read_words(tokens: list[Token]) -> list[Token]:
    """Turn the words that stand for operators into operators, and join lines that continue a calculation."""
    read: list[Token] = []
    at = 0
    while at < len(tokens):
        token, before = tokens[at], read[-1] if read else _EDGE
        at += 1
        if token.kind in RELATIONS:
            while read and read[-1].kind == "break":
                read.pop()
        elif token.kind == "break" and (before.kind in OPERATORS or (before.kind in RELATIONS and before.text != "is")):
            continue
        elif token.kind == "symbol":
            _read_letter(token, before, token_at(tokens, at))
        elif token.kind == "word":
            if token.text in _ROUGHLY and before.kind in RELATIONS:
                before.kind = "≈"
                at += token_at(tokens, at).text == "."
                continue
            if token.text.lower() == "half" and token_at(tokens, at).text == "of" and before.text not in ("a", "one"):
                if token_at(tokens, at + 1).kind == "number" and before.kind != "number":
                    token.kind, token.value = "number", Fraction(1, 2)
            elif token.text == "which" and before.text == "," and _ends_in_quantity(read[-3:-1], labelled=True):
                at += _read_phrase(tokens, at - 1)
                if token.kind == "=":
                    read.pop()
            elif token.text == "of" and _ends_in_share(read):
                article = token_at(tokens, at).text == "the"
                if token_at(tokens, at + article).kind in STARTS:
                    token.kind, at = "*", at + article
            elif token.text in _PHRASE_STARTS and _ends_in_quantity(read, labelled=token.text != "is"):
                at += _read_phrase(tokens, at - 1)
        read.append(token)
    return read


def _read_letter(token: Token, before: Token, after: Token) -> None:
    """A lone letter is a variable, except in `3 x 4`, `3 m`, `3 a day` and the remainder `3 R 2`."""
    if token.text in ("x", "X") and (before.kind in ENDS or before.kind == "word" or before.text in UNITS):
        if after.kind in STARTS and token.spaced == after.spaced and (token.spaced or after.kind == "number"):
            token.kind = "*"
    elif token.spaced and (
        (token.text in ("R", "r") and before.kind == after.kind == "number")
        or (token.text in ("a", "A", "I") and after.kind == "word")
        or (token.text in ("m", "g", "L", "h", "s") and before.kind in ("number", "/") and after.text != "_")
    ):
        token.kind = "word"


def _read_phrase(tokens: list[Token], at: int) -> int:
    """Make the token an operator if a phrase for one starts there. Return the count of further words in it."""
    for phrase, kind in _PHRASES.items():
        after = token_at(tokens, at + len(phrase))
        if tuple(token.text for token in tokens[at : at + len(phrase)]) == phrase and (
            after.kind in STARTS or after.kind == "-" or (kind == "=" and after.text in _ROUGHLY)
        ):
            tokens[at].kind, tokens[at].text = kind, " ".join(phrase)
            return len(phrase) - 1
    return 0


def _ends_in_quantity(read: list[Token], labelled: bool) -> bool:
    """Whether the tokens end with a number, perhaps followed by one word of label."""
    last = token_at(read, len(read) - 1)
    return last.kind in ENDS or (labelled and last.kind == "word" and token_at(read, len(read) - 2).kind in ENDS)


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
        if token.kind not in ENDS:
            continue
        at += _absorb_fraction(tokens, at - 1)
        end = _label_end(tokens, at)
        if end == at:
            continue
        token.label = tuple(word.text.lower() for word in tokens[at:end] if word.kind in ("word", "/"))
        if tokens[at].kind == "(" and len(token.label) > 1:  # "(second day)" names no unit.
            token.label = ("aside",)
        following = token_at(tokens, end).kind
        if following in OPERATORS or following in RELATIONS or following == ")":
            at = end
        elif tokens[at].kind != "word":
            kept.append(Token("word", "per" if tokens[at].kind == "/" else "aside", token.end, token.end))
            at += tokens[at].kind == "/"
    return kept


def _absorb_fraction(tokens: list[Token], at: int) -> int:
    """Read `2 1/2`, `2½` and `2\\frac{1}{2}` as one number. Return the count of tokens absorbed."""
    whole = tokens[at]
    if token_at(tokens, at + 1).kind not in ("number", "frac") or not whole.text.isdecimal():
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
        token, after = token_at(tokens, at), token_at(tokens, at + 1)
        if token.kind == "word":
            counted = token.text == "times" and after.kind != "word"  # "3 times * 4"
            if not counted and (token.text.lower() in CLAUSE or token.text in OPERATING):
                break
            at += 1
        elif (
            (token.kind == "/" and not token.spaced and not after.spaced and after.kind == "word")
            or (token.kind == "/" and at > start and (after.kind == "word" or after.text in ("h", "s")))
            or (token.kind == "^" and at > start and tokens[at - 1].text in UNITS and after.kind == "number")
        ):
            at += 2
        elif token.text == "(" and token.spaced and after.kind == "word":
            words = next((n for n in range(1, _MAX_LABEL * 2) if token_at(tokens, at + n).kind != "word"), 0)
            if token_at(tokens, at + words).text != ")":
                return at + 1 if at == start else at
            at += words + 1
        else:
            break
    return at
