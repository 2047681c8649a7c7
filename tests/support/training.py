"""Calling one learner by itself, as `compile` would."""

import dspy

from metareason.evaluate.problems import prepare
from metareason.optimize.options import Options
from metareason.optimize.training import Training
from metareason.runtime.budget import Budget, Meter

_USUAL = {"demos": None, "max_prompt_chars": 4000, "concurrency": 1, "seed": 0}


def learn(learner, program, lm, train, validation=(), calls=None, **options):
    """What the learner finds within a budget of `calls`."""
    chosen = Options.model_construct(**dict.fromkeys(Options.model_fields) | _USUAL | options)
    train, validation = (prepare(part, program) if part else [] for part in (train, validation))
    with dspy.context(lm=lm), Meter(Budget(calls=calls), fatal=True).running():
        return learner(program, Training(train, validation, chosen, say=lambda message: None))


def only_candidate(learned):
    [candidate] = learned.candidates.values()
    return candidate
