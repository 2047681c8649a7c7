"""Estimating what a search will spend, without calling a model."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import dspy
from dspy import lm15
from pydantic import BaseModel, Field

from metareason.optimize.candidates import prompt_length
from metareason.optimize.reflection import LONGEST_CASES
from metareason.optimize.searches import Search
from metareason.programs.learned import parts_of, predictors_of
from metareason.programs.prompts import Signature, is_list
from metareason.runtime.budget import Budget
from metareason.runtime.calls import price
from metareason.runtime.errors import InputError
from metareason.runtime.usage import Usage
from metareason.signatures.frame import Between, Line, OneOf, Stated, Working, mark

_CHARACTERS_A_TOKEN = 3.5
_SENTENCE = "This sentence stands for a line that a model would write here, and is about as long as one. "
_NEW_INSTRUCTION = 400
_REFLECTION = Usage(calls=1, prompt_tokens=int(LONGEST_CASES / _CHARACTERS_A_TOKEN), completion_tokens=200)
_MARGIN = 1.5


class Plan(BaseModel):
    """What a search and the comparison after it may come to.

    Attributes:
        runs: The most runs of the program.
        usage: An estimate of what those runs and the reflection model use.
        growth: How many times as many tokens a run should take with the new prompts.
    """

    runs: int
    usage: Usage
    growth: float = Field(exclude=True)


def plan(search: Search, effort: int) -> Plan:
    """The plan for this many trials."""
    options, judged = search.options, len(search.splits.held_out)
    plain, tuned, reflections = search.work(effort)
    plain, tuned = plain + judged, tuned + judged
    run = _one_run(search.trials.candidates.start, search.splits.train)
    # A demonstration is as long as a call.
    added = options.demos * run.tokens / run.calls if search.adds_demos else 0
    added += _NEW_INSTRUCTION / _CHARACTERS_A_TOKEN if reflections else 0
    added = int(run.calls * min(added, options.max_prompt_chars / _CHARACTERS_A_TOKEN))
    usage = _priced(dspy.settings.lm, run, plain + tuned) + _priced(dspy.settings.lm, Usage(prompt_tokens=added), tuned)
    usage += _priced(search.reflection_model, _REFLECTION, reflections)
    return Plan(runs=plain + tuned, usage=usage, growth=1 + added / run.tokens)


def check_budget(budget: Budget, whole: Plan, least: Plan) -> str | None:
    """Raises `InputError` if the budget cannot pay for one trial. Returns a warning if it may not pay for all."""
    warning = None
    for unit, attribute in (("calls", "calls"), ("tokens", "tokens"), ("dollars", "cost")):
        limit, needed, wanted = getattr(budget, unit), getattr(least.usage, attribute), getattr(whole.usage, attribute)
        if limit is None or not wanted or limit >= wanted:
            continue
        enough = f"{math.ceil(wanted * _MARGIN * 100) / 100:.2f}" if unit == "dollars" else math.ceil(wanted * _MARGIN)
        if limit < needed:
            raise InputError(
                f"A budget of {limit:,} {unit} is too small for even one trial and the comparison. "
                f"Give {enough} {unit} for the whole search, or hold out fewer problems."
            )
        warning = f"The budget may end the search early: {enough} {unit} should be enough for all of it."
    return warning


def _one_run(program: dspy.Module, examples: Sequence[dspy.Example]) -> Usage:
    """Rehearse our modules on a problem of middling length. A user's own code is not run: it may act on the world."""
    example = sorted(examples, key=lambda each: len(each.problem))[len(examples) // 2]
    rehearsal = _Rehearsal()
    unheard = {id(predictor): predictor for predictor in predictors_of(program).values()}
    for part in parts_of(program).values():
        if type(part).__module__.startswith("metareason."):
            with suppress(TypeError, InputError), dspy.context(adapter=rehearsal, trace=[], in_order=True, watch=None):
                part(problem=example.problem, task=example.get("task"))  # Not every module takes just a problem.
                for predictor in predictors_of(part).values():
                    del unheard[id(predictor)]
    for predictor in unheard.values() if unheard or rehearsal.usage.calls else predictors_of(program).values():
        rehearsal(None, {}, predictor.signature, predictor.demos, {"problem": example.problem})
    return rehearsal.usage


class _Rehearsal:
    """An adapter that makes up replies of the usual length, and counts them."""

    def __init__(self) -> None:
        self.usage = Usage()

    def __call__(self, lm: Any, lm_kwargs: Any, signature: Signature, demos: Any, inputs: Any) -> list[dict[str, Any]]:
        outputs = {name: self._value(field, inputs) for name, field in signature.output_fields.items()}
        self.usage += Usage(
            calls=1,
            prompt_tokens=int(prompt_length(signature, demos, inputs) / _CHARACTERS_A_TOKEN) + 1,
            completion_tokens=int(sum(len(str(value)) for value in outputs.values()) / _CHARACTERS_A_TOKEN),
        )
        return [outputs]

    def _value(self, field: Any, inputs: Any) -> Any:
        turn = self.usage.calls
        answer = "2" if turn % 3 == 1 else "1"  # Votes that never differ would stop a program at its earliest.
        if choice := mark(field, OneOf):
            options = inputs.get(choice.options) or [""]
            return options[turn % len(options)]
        if is_list(field):
            bounds = mark(field, Between)
            return [f"{_SENTENCE}({number})" for number in range(inputs.get(bounds.most, 1) if bounds else 1)]
        if field.annotation is not str:
            return field.is_required()
        if mark(field, Stated):
            return answer
        long = mark(field, Working) and not mark(field, Line)
        return f"{_SENTENCE * 6}\nThe answer is: {answer}" if long else f"{_SENTENCE}({turn})"


def _priced(lm: dspy.BaseLM, usage: Usage, times: int) -> Usage:
    prompt, completion = usage.prompt_tokens, usage.completion_tokens
    reply = lm15.Response(
        id=None,
        model=lm.model,
        message=lm15.Message.assistant("."),
        finish_reason="stop",
        usage=lm15.Usage(input_tokens=prompt, output_tokens=completion),
    )
    cost = price(lm, reply)
    return Usage(
        calls=usage.calls * times,
        prompt_tokens=prompt * times,
        completion_tokens=completion * times,
        cost=None if cost is None else cost * times,
    )
