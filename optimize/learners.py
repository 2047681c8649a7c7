"""Which learners each optimizer tries, cheapest first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import dspy

from metareason.optimize import demonstrations, instructions, role_tuning, stock
from metareason.optimize.methodologies import can_learn_methodologies, learn_methodologies
from metareason.optimize.options import Options
from metareason.optimize.splits import Splits
from metareason.optimize.training import Learned, Training


@dataclass(frozen=True)
class Learner:
    """One way to make candidates.

    Attributes:
        most_runs: How often it may run the program, or do as much work, for the plan.
        validates: Whether it needs validation problems, even when no other learner races it.
    """

    name: str
    learn: Callable[[dspy.Module, Training], Learned]
    most_runs: Callable[[Splits, Options], int]
    validates: bool = False


def _runs_for_instructions(splits: Splits, options: Options) -> int:
    trials, validation = options.trials or instructions.TRIALS, min(len(splits.validation), instructions.VALIDATION)
    return validation + trials * (2 * min(len(splits.train), instructions.BATCH) + validation)


LABELLED = Learner("labelled examples", demonstrations.learn_labelled, lambda splits, options: 0)
WORKED = Learner("worked examples", demonstrations.learn_worked, demonstrations.runs_for_worked)
BOOTSTRAP = Learner("demonstrations", demonstrations.learn_fixed, demonstrations.runs_for_fixed)
METHODOLOGIES = Learner("methodologies", learn_methodologies, lambda splits, options: 3 * len(splits.train))
ROLES = Learner(
    "roles on their own calls",
    role_tuning.learn_roles,
    lambda splits, options: min(len(splits.train), role_tuning.MOST_PROBLEMS),
)
INSTRUCTIONS = Learner("instructions", instructions.learn_instructions, _runs_for_instructions, validates=True)

_BY_OPTIMIZER = {
    "auto": [LABELLED, WORKED, METHODOLOGIES, ROLES, INSTRUCTIONS],
    "examples": [LABELLED, WORKED],
    "methodologies": [METHODOLOGIES],
    "bootstrap": [BOOTSTRAP],
    "gepa": [ROLES, INSTRUCTIONS],
    "random-search": [Learner("random search", stock.random_search, stock.runs_for_random_search, validates=True)],
    "mipro": [Learner("MIPROv2", stock.mipro, stock.runs_for_mipro, validates=True)],
    "simba": [Learner("SIMBA", stock.simba, stock.runs_for_simba)],
}


def learners_for(program: dspy.Module, examples: Sequence[dspy.Example], options: Options) -> list[Learner]:
    """The optimizer's learners, without those that have nothing to offer this program."""
    is_auto = options.optimizer == "auto"
    has_writer = bool(options.reflection_model or options.teacher)
    if_useful = {
        LABELLED: options.demos != 0,
        WORKED: options.demos != 0,
        METHODOLOGIES: not is_auto or (not options.roles and can_learn_methodologies(program, examples)),
        ROLES: (is_auto or has_writer) and bool(role_tuning.roles_scored_alone(program, examples, options)),
        INSTRUCTIONS: not is_auto or has_writer,
    }
    return [learner for learner in _BY_OPTIMIZER[options.optimizer] if if_useful.get(learner, True)]
