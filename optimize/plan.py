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
from metareason.programs.adapter.prompts import Signature, is_list
from metareason.programs.storage.learned import parts_of, predictors_of
from metareason.runtime.budget import Budget, admit, charge
from metareason.runtime.errors import BranchError, InputError
from metareason.runtime.prices import price
from metareason.runtime.scope import within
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

    @property
    def estimate(self) -> str:
        cost = f", ${self.usage.cost:.2f}" if self.usage.cost else ""
        return f"about {self.usage.calls:,} calls and {self.usage.tokens:,} tokens{cost}"


def plan(search: Search, effort: int) -> Plan:
    """The plan for this many trials."""
    options, judged = search.options, len(search.splits.held_out)
    plain, tuned, reflections, taught = search.work(effort)
    plain, tuned, taught = plain + judged, tuned + judged, taught if options.teacher else 0
    shares = _one_run(search.trials.candidates.start, search.splits.train)
    run = sum(shares.values(), Usage())
    # A demonstration is as long as a call.
    added = options.demos * run.tokens / run.calls if search.adds_demos else 0
    added += _NEW_INSTRUCTION / _CHARACTERS_A_TOKEN if reflections else 0
    added = int(min(added, options.max_prompt_chars / _CHARACTERS_A_TOKEN))
    usage = _priced(search.reflection_model, _REFLECTION, reflections)
    usage += _priced(options.teacher or dspy.settings.lm, run, taught)
    for lm, share in shares.items():
        usage += _priced(lm, share, plain + tuned - taught)
        usage += _priced(lm, Usage(prompt_tokens=added * share.calls), tuned)
    return Plan(runs=plain + tuned, usage=usage, growth=1 + added * run.calls / run.tokens)


def plan_runs(program: dspy.Module, examples: Sequence[dspy.Example]) -> Plan:
    """The plan for running a program once on each problem."""
    usage = sum((_priced(lm, share, len(examples)) for lm, share in _one_run(program, examples).items()), Usage())
    return Plan(runs=len(examples), usage=usage, growth=1)


def check_budget(budget: Budget, whole: Plan, least: Plan) -> str | None:
    """Raises `InputError` if the budget cannot pay for one trial. Returns a warning if it may not pay for all."""
    warning = None
    for unit, attribute in (("calls", "calls"), ("tokens", "tokens"), ("dollars", "cost")):
        limit, needed, wanted = getattr(budget, unit), getattr(least.usage, attribute), getattr(whole.usage, attribute)
        if limit is None or not wanted or limit >= wanted:
            continue
        enough = _figure(wanted * _MARGIN, unit)
        if limit < needed:
            raise InputError(
                f"A budget of {limit:,} {unit} is too small: one trial and the comparison may need "
                f"{_figure(needed, unit)}. Give {enough} {unit} for the whole search, or hold out fewer problems."
            )
        warning = f"The budget may end the search early: {enough} {unit} should be enough for all of it."
    return warning


def _figure(amount: float, unit: str) -> str:
    """Rounded up, and written as `--budget` takes it."""
    return f"{math.ceil(amount * 100) / 100:.2f}" if unit == "dollars" else str(math.ceil(amount))


def _one_run(program: dspy.Module, examples: Sequence[dspy.Example]) -> dict[dspy.BaseLM, Usage]:
    """What each model is asked in a rehearsal of our modules, on a problem of middling length.

    A user's own code is not run: it may act on the world.
    """
    example = sorted(examples, key=lambda each: len(each.problem))[len(examples) // 2]
    rehearsal = _Rehearsal()
    unheard = {id(predictor): predictor for predictor in predictors_of(program).values()}
    for part in parts_of(program).values():
        if type(part).__module__.startswith("metareason."):
            with (
                suppress(TypeError, InputError, BranchError),
                dspy.context(adapter=rehearsal, trace=[]),
                within(in_order=True, watch=None, meters=()),
            ):
                part(problem=example.problem, task=example.get("task"))  # Not every module takes just a problem.
                for predictor in predictors_of(part).values():
                    del unheard[id(predictor)]
    for predictor in unheard.values() if unheard or rehearsal.calls else predictors_of(program).values():
        rehearsal.reply(predictor, predictor.signature, predictor.demos, {"problem": example.problem})
    return rehearsal.shares


class _Rehearsal:
    """An adapter that makes up replies of the usual length, and counts them."""

    def __init__(self) -> None:
        self.calls = 0
        self.shares: dict[dspy.BaseLM, Usage] = {}

    def __call__(self, lm: Any, lm_kwargs: Any, signature: Signature, demos: Any, inputs: Any) -> list[dict[str, Any]]:
        admit()  # The program's own limits on a problem hold here too.
        outputs, usage = self.reply(dspy.settings.caller_modules[-1], signature, demos, inputs)
        charge("rehearsal", usage, paid=False)
        return [outputs]

    def reply(self, role: dspy.Predict, signature: Signature, demos: Any, inputs: Any) -> tuple[dict[str, Any], Usage]:
        outputs = {name: self._value(field, inputs) for name, field in signature.output_fields.items()}
        usage = Usage(
            calls=1,
            prompt_tokens=int(prompt_length(signature, demos, inputs) / _CHARACTERS_A_TOKEN) + 1,
            completion_tokens=int(sum(len(str(value)) for value in outputs.values()) / _CHARACTERS_A_TOKEN),
        )
        lm = getattr(role, "model", role.lm) or dspy.settings.lm
        self.shares[lm] = self.shares.get(lm, Usage()) + usage
        self.calls += 1
        return outputs, usage

    def _value(self, field: Any, inputs: Any) -> Any:
        turn = self.calls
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
    cost = price(lm, reply) if times else None
    return Usage(
        calls=usage.calls * times,
        prompt_tokens=prompt * times,
        completion_tokens=completion * times,
        cost=None if cost is None else cost * times,
    )
