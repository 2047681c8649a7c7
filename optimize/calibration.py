"""Calibrating the confidence of a compiled `Auto` on the results that compiling already has."""

from collections.abc import Sequence

import dspy
import numpy as np

from metareason.evaluate.identity import problem_key
from metareason.evaluate.records import Record
from metareason.metrics import Task
from metareason.optimize.fitting import fit_odds
from metareason.optimize.training import copy_of
from metareason.programs.auto import Auto
from metareason.programs.storage.learned import modules_of, trained_on

_FEWEST_RESULTS = 8


def uncalibrated(program: dspy.Module) -> dspy.Module:
    """A copy for learners to start from. It claims no calibration, since that would not hold for new prompts."""
    copy = copy_of(program)
    for _, module in modules_of(copy):
        if isinstance(module, Auto) and module.policy:
            module.policy = module.policy.model_copy(update={"model": None, "fitted_on": None})
    return copy


def calibrate_on_records(program: dspy.Module, records: Sequence[Record], task: Task) -> list[str]:
    """Fit the program's odds to how these votes of its own ended. Returns what the summary should say of it."""
    if not isinstance(program, Auto) or all(record.calibrated for record in records):
        return []
    policy = program.policy_for(task)
    voted = [record for record in records if record.confidence is not None]
    evidence, labels = [], []
    for record in voted:
        standing = policy.standing(record.prediction.attempts)
        if standing.answer is not None and not standing.proved:
            evidence.append(standing.evidence)
            labels.append(record.best_guess_right if record.abstained else min(max(record.score, 0), 1))
    if len(labels) < _FEWEST_RESULTS:
        return []

    names = sorted({name for each in evidence for name in each})
    columns = {name: np.array([each.get(name, 0) for each in evidence], float) for name in names}
    odds = fit_odds(columns, np.array([label or 0 for label in labels], float), np.ones(len(labels)), policy.odds)
    before = program.policy
    program.follow_calibrated(policy.model_copy(update={"odds": odds}))
    if program.min_confidence and (highest := program.highest_confidence()) < program.min_confidence:
        program.policy = before
        return [f"The confidence was not calibrated: it would reach only {highest:.2f}, which is below min_confidence."]
    keys = [problem_key(dspy.Example(problem=record.problem)) for record in voted]
    program.trained_on = list(dict.fromkeys([*trained_on(program), *keys]))
    return [f"The confidence was calibrated on {len(labels):,} results."]
