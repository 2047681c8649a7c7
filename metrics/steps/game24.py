"""Check the moves and the final expression of a Game of 24."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from metareason.metrics.checks.allowances import is_fraction, stated_number
from metareason.metrics.checks.delimiters import closing_delimiters
from metareason.metrics.checks.sides import Equation, equations
from metareason.metrics.checks.tokens import Token, tokenize
from metareason.metrics.checks.values import evaluate, last_place, spell
from metareason.metrics.steps.checker import StepCheck

_TARGET = 24
_MAX_CHARACTERS = 5000
_ALLOWED = frozenset({"number", "+", "-", "*", "/", "(", ")", "frac"})
_NUMBER = r"[-−]?\d{1,30}(?:\.\d{1,30}|/[1-9]\d{0,30})?"
_LIST = re.compile(
    rf"(?<!\\)\b(?:left|remaining)(?: numbers?)?(?: are| is)?[ :*]{{0,9}}[\[{{]?"
    rf"((?:{_NUMBER}(?!\d)(?:\.\.\.)?(?:[ ,]|and\b){{0,40}})+)",
    re.IGNORECASE,
)
_ROUGHLY = re.compile(r"\(approx\w*\.?\)|(?<!\\)approx\w*\.?(?= ?-?\d)|~")
_TIMES = re.compile(r"(?<=[\d)] )[xX](?= [-\d(])|(?<=[\d)])[xX](?=[\d(])")
_BOXED = re.compile(r"\\boxed\{(.*)\}")
_UNREADABLE = "No move can be read. Write one like this: 4 + 8 = 12 (left: 4 6 12)."


class _Number(NamedTuple):
    """A number in play. `written` differs from `exact` once a step has rounded it."""

    exact: Fraction
    written: Fraction
    origin: str  # The expression that made it.

    def is_shown_by(self, value: Fraction, places: int) -> bool:
        return any(value == own or (places > 0 and abs(value - own) < last_place(places)) for own in self[:2])


class _IllegalError(Exception):
    def __init__(self, reason: str, repaired: str | None = None) -> None:
        self.check = StepCheck(False, reason, repaired, complete=True)


def expression_fault(numbers: Sequence[int], expression: str) -> str | None:
    """Say why `expression` does not solve the puzzle, or return None when it does.

    Words before or after it are ignored, and so is `= 24`.
    """
    if len(expression) > _MAX_CHARACTERS:
        return f"The expression is longer than {_MAX_CHARACTERS} characters."
    first, _, rest = _BOXED.sub(r"\1", _TIMES.sub("*", expression)).partition("=")
    tokens = _trimmed(first)
    if rest and (not tokens or stated_number(tokens)):
        tokens = _trimmed(rest.partition("=")[0])
    if not tokens or any(token.kind not in _ALLOWED for token in tokens):
        return "The answer must be one expression, made only of numbers, + - * / and brackets."
    used = sorted(token.value for token in tokens if token.kind == "number")
    if used != sorted(numbers):
        return f"The expression must use each of {_shown(numbers)} once, but it uses {_shown(used)}."
    value = evaluate(tokens)
    if value is None:
        return "The expression is malformed or divides by zero."
    return None if value == _TARGET else f"The expression equals {value}, not {_TARGET}."


def check_move(numbers: Sequence[int], step: str, previous: Sequence[str] = ()) -> StepCheck:
    """Check a step such as `4 + 8 = 12 (left: 4 6 12)` against the numbers left by the previous steps.

    The operands must be among the numbers left, the result must be right (a decimal may be rounded), and the list of
    numbers left must be right if there is one. A step may hold several moves, or an expression that solves the puzzle.
    """
    left = [_Number(Fraction(number), Fraction(number), str(number)) for number in numbers]
    for text in previous:
        try:
            left = _play(numbers, left, text)
        except _IllegalError as error:
            return StepCheck(False, f"An earlier step is illegal. {error.check.reason}", complete=True)
    try:
        left = _play(numbers, left, step)
    except _IllegalError as error:
        return replace(error.check, state=f"The numbers left are {_listed(left)}.")
    solved = [number.exact for number in left] == [_TARGET]
    answer = left[0].origin if solved else None
    state = f"The numbers left are {_listed(left)}."
    return StepCheck(True, complete=True, state=state, dead_end=len(left) == 1 and not solved, answer=answer)


def _trimmed(text: str) -> list[Token]:
    tokens = tokenize(text)
    inner = [at for at, token in enumerate(tokens) if token.kind not in ("word", "stop", "break")]
    return tokens[inner[0] : inner[-1] + 1] if inner else []


def _shown(values: Sequence[int | Fraction]) -> str:
    return " ".join(map(str, sorted(values))) or "none"


def _listed(left: list[_Number]) -> str:
    return _shown([number.exact for number in left])


def _play(numbers: Sequence[int], left: list[_Number], step: str) -> list[_Number]:
    """Return the numbers left after the step."""
    if len(step) > _MAX_CHARACTERS:
        raise _IllegalError(f"The step is longer than {_MAX_CHARACTERS} characters.")
    if "=" not in step and expression_fault(numbers, step) is None:
        return [_solved(step)]
    # The leading line break lets a bullet be read as one. Places in `text` are one more than in `step`.
    text = "\n" + _ROUGHLY.sub(lambda match: " " * len(match[0]), step)
    moved = False
    for start, end, listed in _sections(text):
        for chain in _chains(text, start, end):
            moved = True
            calculation = text[chain[0].left[0].start : chain[0].left[-1].end]
            if expression_fault(numbers, calculation) is None and evaluate(chain[-1].right) == _TARGET:
                left = [_solved(calculation)]
            else:
                left = _move(left, chain, step)
        if listed and not _is_list_of(left, listed):
            repaired = f"{text[1:end]}{closing_delimiters(text, end)} (left: {_listed(left)})" if moved else None
            raise _IllegalError(f"The numbers left are {_listed(left)}, not {' '.join(listed)}.", repaired)
    if not moved:
        raise _IllegalError(f"{_UNREADABLE} The numbers left are {_listed(left)}.")
    return left


def _solved(expression: str) -> _Number:
    return _Number(Fraction(_TARGET), Fraction(_TARGET), expression.strip())


def _sections(text: str) -> Iterator[tuple[int, int, list[str]]]:
    """Cut the text at each list of numbers left. Yield the bounds of each part, and the list that ends it."""
    start = 0
    for match in _LIST.finditer(text):
        if not re.match(r"[-+/×÷=]|[*x] ?[\d(]", text[match.end() : match.end() + 3]):  # "what is left: 4 + 8 = 12"
            yield start, len(text[: match.start()].rstrip("([* ")), re.findall(_NUMBER, match[1].replace("−", "-"))
            start = match.end()
    yield start, len(text), []


def _chains(text: str, start: int, end: int) -> list[list[Equation]]:
    """Return the equations, with those of `a = b = c` together."""
    chains: list[list[Equation]] = []
    read = set()
    for equation in equations(tokenize(text, start, end)):
        read.add(equation.relation.start)
        if chains and chains[-1][-1].continues:
            chains[-1].append(equation)
        elif equation.relation.text != "is" or not stated_number(equation.left):
            chains.append([equation])
    if any(start + match.end() - 1 not in read for match in re.finditer(r"\d[^=≈:,;\n]{0,20}[=≈]", text[start:end])):
        raise _IllegalError(_UNREADABLE)
    return chains


def _move(left: list[_Number], chain: list[Equation], step: str) -> list[_Number]:
    """Return the numbers left after one calculation."""
    side = chain[0].left
    calculation = step[side[0].start - 1 : side[-1].end - 1]
    if any(token.kind not in _ALLOWED for token in side):
        raise _IllegalError(f"Only + - * / are allowed, so {calculation} is no move.")
    found = next(filter(None, (_take(left, reading) for reading in _readings(side))), None)
    if found is None:
        raise _IllegalError(f"{calculation} is no legal move with the numbers left, which are {_listed(left)}.")
    result, rest = found
    for equation in chain:
        right = equation.right
        stated, number = evaluate(right), stated_number(right)
        if stated is None or not result.is_shown_by(stated, number.places if number else 0):
            value = spell(result.exact, fraction="{}/{}")
            cut = right[0].start - 1
            repaired = f"{step[:cut]}{value}{closing_delimiters(step, cut)} (left: {_listed([*rest, result])})"
            written = step[cut : right[-1].end - 1]
            raise _IllegalError(
                f"{calculation} is {value}, not {written}.", repaired if number or is_fraction(right) else None
            )
        result = result._replace(written=stated) if equation is chain[-1] else result
    return [*rest, result]


def _readings(side: list[Token]) -> list[list[Token]]:
    """Return the ways to split a side into operands: `4/3` is one number or two, and `-3` is one."""
    if sum(token.kind == "number" for token in side) > 8:
        return []
    readings: list[list[Token]] = [[]]
    for token in side:
        readings = [[*reading, token] for reading in readings]
        for reading in list(readings):
            kinds = ["(", *(last.kind for last in reading)]
            if kinds[-2:] == ["-", "number"] and kinds[-3] not in ("number", ")"):
                reading[-2:] = [replace(token, value=-token.value)]
            for size in (3, 7):
                tail = reading[-size:]
                if len(tail) == size and is_fraction(tail) and (value := evaluate(tail)) is not None:
                    readings.append([*reading[:-size], replace(token, kind="number", value=value, places=0)])
    return readings


def _take(left: list[_Number], side: list[Token]) -> tuple[_Number, list[_Number]] | None:
    """Return the result and the unused numbers, if the side combines two or more of the numbers left."""
    rest, exact, operands = list(left), list(side), 0
    has_fraction = any(token.kind == "frac" for token in side)
    parts = [token.text if has_fraction else token.kind for token in side]
    for at, token in enumerate(side):
        if token.kind == "number":
            fitting = [number for number in rest if number.is_shown_by(token.value, token.places)]
            if not fitting:
                return None
            nearest = min(fitting, key=lambda number: abs(number.written - token.value))
            rest.remove(nearest)
            exact[at], operands = replace(token, value=nearest.exact), operands + 1
            parts[at] = nearest.origin if nearest.origin.isdecimal() else f"({nearest.origin})"
    value, written = evaluate(exact), evaluate(side)
    return (
        None if operands < 2 or value is None or written is None else (_Number(value, written, _spelled(parts)), rest)
    )


def _spelled(parts: list[str]) -> str:
    return " ".join(parts).replace("( ", "(").replace(" )", ")")


def _is_list_of(left: list[_Number], listed: list[str]) -> bool:
    if len(listed) != len(left):
        return False
    shown = sorted((Fraction(item), len(item.partition(".")[2])) for item in listed)
    return all(number.is_shown_by(*item) for number, item in zip(sorted(left), shown, strict=True))
