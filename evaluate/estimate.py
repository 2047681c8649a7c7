"""What a cell of a paper's table is likely to cost, worked out without calling a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, stdev
from typing import NamedTuple

import dspy
from dspy import lm15

from metareason.evaluate.papers import Cell
from metareason.runtime.calls import price
from metareason.runtime.usage import Usage

_CHARACTERS_A_TOKEN = 4
# Until two problems show a spread, the true figure may be this many times lower or higher.
_BLIND_FACTOR = 10
# The assumed length of one whole solution, in tokens.
_SOLUTION = {"aime": 900, "champ": 700, "math500": 600, "gsm8k": 250, "game24": 250, "arc": 200, "hotpotqa": 150}


class _Shape(NamedTuple):
    """A program's calls on one problem. Each holds the problem and `fixed` more tokens.

    `reads` and `writes` are the working in all its prompts and all its replies, counted in whole solutions.
    """

    calls: int
    fixed: int
    reads: float
    writes: float


# With the settings of the papers' tables. Searches are taken to run to their full depth.
_SHAPES = {
    "zero-shot": _Shape(1, 30, 0, 1),
    "cot": _Shape(1, 30, 0, 1),
    "few-shot": _Shape(1, 900, 0, 1),
    "cot-hints": _Shape(1, 150, 0, 1),
    "partial-solution": _Shape(1, 120, 0, 1),
    "mcot": _Shape(1, 280, 0, 1.3),
    "cot-sc": _Shape(5, 30, 0, 5),
    "workflow": _Shape(4, 160, 3, 2),
    "com": _Shape(11, 170, 13, 3.5),  # The paper's Table 7 has 8 to 12 calls.
    "got": _Shape(14, 60, 11, 7.5),
    "tot": _Shape(177, 70, 80, 20),
    "mdtoc": _Shape(257, 170, 120, 22),
}
_PUZZLE_SHAPES = {"tot": _Shape(276, 90, 40, 40), "mdtoc": _Shape(93, 170, 16, 14)}


@dataclass(frozen=True)
class Estimate:
    """The likely spending on the problems that a cell has left.

    Attributes:
        measured_on: The finished problems that it is scaled from. With none, it rests on assumed lengths.
        factor: The range is from the usage divided by this to the usage times this.
    """

    left: int
    usage: Usage
    measured_on: int = 0
    factor: float = _BLIND_FACTOR


def scaled(finished: Sequence[Usage], left: int) -> Estimate:
    """If the problems that are left cost what the finished ones did."""
    spent, factor = sum(finished, Usage()), left / len(finished)
    usage = Usage(
        calls=round(spent.calls * factor),
        prompt_tokens=round(spent.prompt_tokens * factor),
        completion_tokens=round(spent.completion_tokens * factor),
        cost=None if spent.cost is None else spent.cost * factor,
    )
    return Estimate(left, usage, len(finished), _uncertainty([each.tokens for each in finished], left))


def _uncertainty(tokens: Sequence[int], left: int) -> float:
    """Student's 95% prediction interval for the mean of those left, as a factor, since lengths have a long tail."""
    from scipy.stats import t

    if len(tokens) < 2 or not left or not any(tokens):
        return _BLIND_FACTOR
    error = stdev(tokens) / fmean(tokens) * sqrt(1 / len(tokens) + 1 / left)
    return 1 + float(t.ppf(0.975, len(tokens) - 1)) * error


def assumed(cell: Cell, problems: Sequence[dspy.Example], lm: dspy.BaseLM | None) -> Estimate:
    """From the problems' real lengths and the program's shape, at the list price of `lm`. None is a free model."""
    shape = {**_SHAPES, **(_PUZZLE_SHAPES if cell.data == "game24" else {})}[cell.program]
    solution, calls = _SOLUTION[cell.data], shape.calls * len(problems)
    asked = sum(len(each.problem + each.task.answer_hint) for each in problems) // _CHARACTERS_A_TOKEN
    prompt = shape.calls * asked + calls * shape.fixed + round(len(problems) * shape.reads * solution)
    completion = round(len(problems) * shape.writes * solution)
    # One average call is priced, since some providers charge more for the tokens of a very long prompt.
    each = _price(lm, prompt // calls, completion // calls) if lm else 0.0
    cost = None if each is None else each * calls
    return Estimate(len(problems), Usage(calls=calls, prompt_tokens=prompt, completion_tokens=completion, cost=cost))


def _price(lm: dspy.BaseLM, prompt: int, completion: int) -> float | None:
    usage = lm15.Usage(input_tokens=prompt, output_tokens=completion)
    reply = lm15.Message.assistant("")
    return price(lm, lm15.Response(id=None, model=lm.model, message=reply, finish_reason="stop", usage=usage))
