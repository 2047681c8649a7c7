"""Dividing the problems, so that none that judges a prompt has helped to write it."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import dspy

from metareason.evaluate.identity import compiled_on, problem_key
from metareason.evaluate.problems import prepare
from metareason.optimize.options import Options
from metareason.programs.baselines.few_shot import FewShot
from metareason.programs.storage.learned import modules_of, predictors_of
from metareason.runtime.errors import InputError

# Half are held out of up to 625 problems, since fewer would miss real gains. Beyond that, training gets ever more.
_HELD_OUT_PER_ROOT = 12.5
_MOST_HELD_OUT = 1000


@dataclass(frozen=True)
class Splits:
    """Candidates are learned from `train` and race on `validation`. The winner meets the start on `held_out`."""

    train: list[dspy.Example]
    validation: list[dspy.Example]
    held_out: list[dspy.Example]


def split(program: dspy.Module, examples: Sequence[dspy.Example], options: Options, *, validates: bool) -> Splits:
    """Shuffle and divide. Problems that the user has set apart for validation, or as held out, serve only there."""
    held_out = _set_apart(options.held_out, program, options, taken=[])
    validation = _set_apart(options.validation, program, options, taken=held_out)
    problems = usable(examples, options, taken=[*held_out, *validation])
    random.Random(options.seed).shuffle(problems)

    usual = min(len(problems) // 2, round(_HELD_OUT_PER_ROOT * math.sqrt(len(problems))), _MOST_HELD_OUT)
    to_hold_out = _size(options.held_out, usual)
    to_validate = _size(options.validation, min(usual, len(problems) - to_hold_out) // 4) if validates else 0
    judges = to_hold_out + to_validate
    if len(problems) <= judges:
        raise InputError(
            f"{options.optimizer} needs at least {judges + 1} different problems with answers ({to_hold_out} held "
            f"out, {to_validate} for validation, 1 for training), and there are {len(problems)}."
        )

    # A program that was compiled before has an unfair start on what it saw, above all on its own demonstrations.
    shown = _demonstrated(program)
    seen = {id(each) for each, is_seen in zip(problems, compiled_on(program, problems), strict=True) if is_seen}
    problems.sort(key=lambda each: (_is_quoted(each, shown), id(each) in seen))
    if judges and _is_quoted(problems[judges - 1], shown):
        raise InputError("Too few of these problems are missing from the program's demonstrations. Give new ones.")
    return Splits(problems[judges:], validation + problems[to_hold_out:judges], held_out + problems[:to_hold_out])


def usable(
    examples: Sequence[dspy.Example], options: Options, taken: Sequence[dspy.Example] = ()
) -> list[dspy.Example]:
    """The different problems that can be scored, without those that are `taken`. A metric may need no labels."""
    labelled = [example for example in examples if example.answer is not None]
    if options.metric and not labelled:
        labelled = list(examples)
    found: dict[str, dspy.Example] = {}
    for example in labelled:
        found.setdefault(problem_key(example), example)
    for example in taken:
        found.pop(problem_key(example), None)
    return list(found.values())


def _set_apart(
    given: int | list[dspy.Example] | None, program: dspy.Module, options: Options, taken: list[dspy.Example]
) -> list[dspy.Example]:
    if not isinstance(given, list):
        return []
    problems = usable(prepare(given, program), options, taken)
    if not problems:
        raise InputError("The validation and the held-out examples must each have problems of their own, with answers.")
    return problems


def _size(given: int | list[dspy.Example] | None, usual: int) -> int:
    """How many of the examples a split takes."""
    if isinstance(given, list):
        return 0
    return given or max(usual, 1)


def _demonstrated(program: dspy.Module) -> set[str]:
    demos = [demo for predictor in predictors_of(program).values() for demo in predictor.demos]
    demos += [shot for _, part in modules_of(program) if isinstance(part, FewShot) for shot in part.examples or ()]
    return {" ".join(value.split()) for demo in demos for value in dict(demo).values() if isinstance(value, str)}


def _is_quoted(example: dspy.Example, shown: set[str]) -> bool:
    problem = " ".join(example.problem.split())
    return any(problem in text for text in shown)
