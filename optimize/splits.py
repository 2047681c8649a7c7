"""Dividing the problems, so that none that judges a prompt has helped to write it."""

import random
from collections.abc import Iterable
from dataclasses import dataclass

import dspy

from metareason.evaluate.identity import problem_key
from metareason.evaluate.problems import prepare
from metareason.optimize.options import Options
from metareason.programs.baselines.few_shot import FewShot
from metareason.programs.storage.learned import modules_of, predictors_of, trained_on
from metareason.runtime.errors import InputError

_HELD_OUT = 30
_VALIDATION = 16


@dataclass(frozen=True)
class Splits:
    """Prompts are written from `train` and ranked on `validation`. The winner meets the start on `held_out`."""

    train: list[dspy.Example]
    validation: list[dspy.Example]
    held_out: list[dspy.Example]


def split(program: dspy.Module, examples: Iterable[dspy.Example], options: Options, *, validates: bool) -> Splits:
    """Shuffle and divide. A problem that is given twice counts once, and one with no answer is left out."""
    problems = usable(examples)
    random.Random(options.seed).shuffle(problems)
    held_out = options.held_out or max(1, min(_HELD_OUT, len(problems) // 3))
    validation = validates * (options.validation or max(1, min(_VALIDATION, (len(problems) - held_out) // 2)))
    if len(problems) <= held_out + validation:
        raise InputError(
            f"{options.optimizer} needs at least {held_out + validation + 1} different problems with answers "
            f"({held_out} held out, {validation} for validation, 1 for training), and there are {len(problems)}."
        )
    # A program that was optimized before has an unfair start on what it saw, above all on its own demonstrations.
    seen, shown = set(trained_on(program)), _demonstrated(program)
    problems.sort(key=lambda each: (_quoted(each, shown), problem_key(each) in seen))
    judges = held_out + validation
    if _quoted(problems[judges - 1], shown):
        raise InputError("Too few of these problems are missing from the program's demonstrations. Give new ones.")
    return Splits(problems[judges:], problems[held_out:judges], problems[:held_out])


def usable(examples: Iterable[dspy.Example]) -> list[dspy.Example]:
    """The different problems that have an answer."""
    found: dict[str, dspy.Example] = {}
    for example in prepare(examples):
        if example.get("answer") not in (None, ""):
            found.setdefault(problem_key(example), example)
    return list(found.values())


def _demonstrated(program: dspy.Module) -> set[str]:
    demos = [demo for predictor in predictors_of(program).values() for demo in predictor.demos]
    demos += [shot for _, part in modules_of(program) if isinstance(part, FewShot) for shot in part.examples or ()]
    return {" ".join(value.split()) for demo in demos for value in dict(demo).values() if isinstance(value, str)}


def _quoted(example: dspy.Example, shown: set[str]) -> bool:
    problem = " ".join(example.problem.split())
    return any(problem in text for text in shown)
