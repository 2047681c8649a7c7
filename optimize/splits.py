"""Dividing the problems, so that none that judges a prompt has helped to write it."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import dspy

from metareason.evaluate.identity import compiled_on, problem_key
from metareason.evaluate.problems import Caller, prepare
from metareason.metrics import Task
from metareason.optimize.options import Options
from metareason.programs.baselines.few_shot import FewShot
from metareason.programs.core.examples import text_of
from metareason.programs.core.nearest import plain_words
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
    if not problems:
        outputs = {name for each in predictors_of(program).values() for name in each.signature.output_fields}
        wanted = ", ".join(Caller(program).output_names or sorted(outputs))
        unlabelled = f"No example has a label to learn from. Give them the program's outputs ({wanted}), or a metric."
        raise InputError("None of the examples is left for training." if usable(examples, options) else unlabelled)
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
    is_shown = _test_of_being_shown(program)
    seen = {id(each) for each, is_seen in zip(problems, compiled_on(program, problems), strict=True) if is_seen}
    problems.sort(key=lambda each: (is_shown(each), id(each) in seen))
    if judges and is_shown(problems[judges - 1]):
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
    is_shown = _test_of_being_shown(program)
    problems = [each for each in usable(prepare(given, program), options, taken) if not is_shown(each)]
    if not problems:
        raise InputError("The validation and the held-out examples must each have problems of their own, with answers.")
    return problems


def _size(given: int | list[dspy.Example] | None, usual: int) -> int:
    """How many of the examples a split takes."""
    if isinstance(given, list):
        return 0
    return given or max(usual, 1)


def _test_of_being_shown(program: dspy.Module) -> Callable[[dspy.Example], bool]:
    """A test of whether one of the program's demonstrations holds all the inputs of an example."""
    demos = [demo for predictor in predictors_of(program).values() for demo in predictor.demos]
    demos += [shot for _, part in modules_of(program) if isinstance(part, FewShot) for shot in part.examples or ()]
    shown, call = {plain_words(text_of(demo, list(dict(demo)))) for demo in demos}, Caller(program)

    def is_shown(example: dspy.Example) -> bool:
        inputs = call.arguments(example) if shown else {}
        texts = [plain_words(text_of(inputs, [name])) for name in inputs if not isinstance(inputs[name], Task)]
        return any(all(text in demo for text in texts) for demo in shown)

    return is_shown
