"""What compiling may come to, said before any model is called."""

import math
from collections.abc import Sequence
from itertools import cycle, islice
from statistics import fmean

import dspy
from dspy import lm15
from pydantic import BaseModel

from metareason.optimize.options import DEFAULT_BUDGET
from metareason.programs.storage.learned import predictors_of
from metareason.runtime.budget import Budget
from metareason.runtime.errors import InputError
from metareason.runtime.prices import price
from metareason.runtime.usage import Usage

_CHARACTERS_A_TOKEN = 4
_REPLY_TOKENS = 300


class Plan(BaseModel):
    """The work of an optimization, if the budget pays for all of it.

    Attributes:
        runs: The most runs of the program.
        usage: A rough estimate, from one call of each role in each run, with a short reply.
        budget: The limits that apply.
    """

    runs: int
    usage: Usage
    budget: Budget

    def __str__(self) -> str:
        cost = f", ${self.usage.cost:.2f}" if self.usage.cost else ""
        limits = " and ".join(f"{limit:,} {unit}" for unit, limit in vars(self.budget).items() if limit)
        return (
            f"At most {self.runs:,} runs of the program: about {self.usage.calls:,} calls and "
            f"{self.usage.tokens:,} tokens{cost}. A search, a split vote or a model that thinks takes far more.\n"
            f"{'The default budget' if self.budget == DEFAULT_BUDGET else 'The budget'} of {limits} bounds the work."
        )


def plan(
    program: dspy.Module, examples: Sequence[dspy.Example], runs: int, budget: Budget, calls_a_run: int | None = None
) -> Plan:
    """The plan for so many runs on problems like these. The roles take the calls in turn, by default one each."""
    predictors = list(predictors_of(program).values())
    problem_length = fmean(len(each.problem) for each in examples)
    usage = Usage()
    for predictor in islice(cycle(predictors), calls_a_run or len(predictors)):
        characters = len(predictor.signature.instructions) + problem_length
        lm = getattr(predictor, "model", predictor.lm) or dspy.settings.lm
        usage += _priced(lm, runs, round(characters / _CHARACTERS_A_TOKEN))
    return Plan(runs=runs, usage=usage, budget=budget)


def check_budget(whole: Plan, fewest_runs: int) -> None:
    """Raise `InputError` if the budget cannot pay even for the prompts of the fewest runs that decide anything."""
    share = fewest_runs / max(whole.usage.calls, 1)
    least = {"calls": fewest_runs, "tokens": math.ceil(whole.usage.prompt_tokens * share)}
    for unit, needed in least.items():
        limit = getattr(whole.budget, unit)
        if limit is not None and limit < needed:
            raise InputError(
                f"A budget of {limit:,} {unit} is too small: the smallest comparison may need {needed} or more. "
                f"Give {max(getattr(whole.usage, unit), needed)} {unit} or more for the whole plan."
            )


def _priced(lm: dspy.BaseLM, calls: int, prompt_tokens: int) -> Usage:
    tokens = lm15.Usage(input_tokens=prompt_tokens, output_tokens=_REPLY_TOKENS)
    cost = price(lm, lm15.Response(None, lm.model, lm15.Message.assistant("."), "stop", tokens))
    return Usage(
        calls=calls,
        prompt_tokens=prompt_tokens * calls,
        completion_tokens=_REPLY_TOKENS * calls,
        cost=None if cost is None else cost * calls,
    )
