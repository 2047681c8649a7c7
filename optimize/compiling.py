"""The course of an optimization: plan, score the start, search, score the candidate, keep the better."""

import contextvars
import logging
import re
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dspy

from metareason.evaluate.grading import Metric
from metareason.evaluate.identity import problem_key
from metareason.evaluate.problems import Caller, prepare
from metareason.metrics import accuracy
from metareason.optimize.candidates import Candidate, Candidates
from metareason.optimize.options import Options, check_options
from metareason.optimize.outcome import conclude
from metareason.optimize.plan import Plan, check_budget, plan
from metareason.optimize.searches import SEARCHES, Search
from metareason.optimize.spending import compile_spending
from metareason.optimize.splits import split
from metareason.optimize.trials import Trials, raise_if_all_failed
from metareason.programs.auto import Auto
from metareason.programs.storage.learned import predictors_of, trained_on
from metareason.runtime.branches import at_most
from metareason.runtime.budget import Budget, Meter
from metareason.runtime.errors import BudgetSpent, InputError

_logger = logging.getLogger("metareason.optimize")
_RESERVE = 1.25


def compile(
    program: dspy.Module,
    examples: Iterable[dspy.Example],
    optimizer: str = "bootstrap",
    *,
    metric: Metric | None = None,
    mean_tokens: float | None = None,
    roles: Sequence[str] | str | None = None,
    teacher: dspy.BaseLM | None = None,
    reflection_model: dspy.BaseLM | None = None,
    demos: int = 2,
    max_prompt_chars: int = 4000,
    trials: int | None = None,
    held_out: int | None = None,
    validation: int | None = None,
    budget: Mapping[str, float] | None = None,
    concurrency: int = 8,
    seed: int = 0,
    dry_run: bool = False,
    progress: bool = True,
) -> dspy.Module:
    """Tune a program's instructions and demonstrations, and keep them if it then solves more held-out problems.

    Returns a new program, with the starting prompts if none were better. Its `optimization` has both scores, what
    changed, and the `candidate` that was tried. Raises `RunStopped` if a key is refused or a server is gone.

    Args:
        program: One of ours, or your own module that takes a `problem` and returns an `answer`.
        examples: Problems with answers. They are divided into training, validation and held-out problems.
        optimizer: `bootstrap`, `random-search`, `mipro`, `gepa` or `simba`. Or `spending`, which leaves the prompts
            alone, and fits when an `Auto` stops and how sure it is, by cross-validation on all the problems.
        metric: A DSPy metric of `(gold, pred, trace=None)`. Only a full score counts. The default is accuracy.
        mean_tokens: For `spending`: aim at the most accuracy on this many tokens for an average problem.
        roles: The roles to tune. The default is all.
        teacher: A stronger model that plays every role while demonstrations are gathered.
        reflection_model: The model that writes instructions. The default is the teacher, or else DSPy's model.
        demos: The most demonstrations of a role.
        max_prompt_chars: The most characters of a role's instruction and demonstrations together.
        trials: The effort of the search. What a trial is, and the default, depend on the optimizer.
        held_out: The problems of the final comparison. The default is a third, up to 30.
        validation: The problems on which the search ranks candidates. The default is half of the rest, up to 16.
        budget: Limits on the `calls`, `tokens`, `dollars` or `seconds` of the whole, the comparison included.
        concurrency: The most requests in flight.
        seed: The seed of the division and of the search.
        dry_run: Tell the plan, call no model, and return a copy of the program. See its `optimization.plan`.
        progress: Whether to print the plan and each stage on standard error. Otherwise they are logged.

    Example:
        >>> tuned = compile(MDToC(), load("gsm8k", "train"), optimizer="gepa")
        >>> print(tuned.optimization)
    """
    call, examples = Caller(program), prepare(examples, program)
    if isinstance(program, Auto) and any(example.task.tools() for example in examples):
        program = program.deepcopy()  # The task's tools call for roles that it may not have built.
        for example in examples:
            program.add_parts_for(example.task)
    options = check_options(
        optimizer=optimizer,
        metric=metric or accuracy,
        mean_tokens=mean_tokens,
        roles=[roles] if isinstance(roles, str) else roles,
        teacher=teacher,
        reflection_model=reflection_model,
        demos=demos,
        max_prompt_chars=max_prompt_chars,
        trials=trials,
        held_out=held_out,
        validation=validation,
        budget=budget or {},
        concurrency=concurrency,
        seed=seed,
    )
    say = _print if progress else _logger.info
    if options.optimizer == "spending":
        with dspy.context(lm=_main_model(program), trace=None), at_most(options.concurrency):
            return compile_spending(program, examples, options, say, dry_run)
    kind, candidates = SEARCHES[options.optimizer], Candidates(program, options)
    splits = split(program, examples, options, validates=kind.validates)
    for example in (*splits.held_out, *splits.validation, *splits.train):
        call.arguments(example)
    with dspy.context(lm=_main_model(program), trace=None), at_most(options.concurrency):
        search = kind(Trials(candidates, options, say), splits, options)
        planned = _announce(search, options)
        if dry_run:
            copy = candidates.build({})
            copy.optimization = conclude(search, planned, {}, [], [], Meter(), "it was a dry run")
            return copy
        # GEPA would keep Ctrl-C waiting until a whole batch is done, so the work has a thread of its own.
        pool = ThreadPoolExecutor(1)
        try:
            with Meter(options.budget, fatal=True).running() as meter:
                return pool.submit(contextvars.copy_context().run, _optimize, search, planned, meter).result()
        finally:
            pool.shutdown(wait=False)


def _print(message: str) -> None:
    print(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", message), file=sys.stderr)  # It may quote a model.


def _main_model(program: dspy.Module) -> dspy.BaseLM:
    own = [getattr(predictor, "model", predictor.lm) for predictor in predictors_of(program).values()]
    lm = dspy.settings.lm or (own[0] if all(own) else None)
    if not isinstance(lm, dspy.BaseLM):
        raise InputError('No model is set. Call dspy.configure(lm=metareason.lm("local")) first.')
    return lm


def _announce(search: Search, options: Options) -> Plan:
    splits, planned, say = search.splits, plan(search, search.effort), search.trials.progress
    trials = f"{search.effort:,} trial{'s' * (search.effort > 1)}"
    say(
        f"Plan: {options.optimizer}, up to {trials}, tuning {', '.join(search.student.roles)}.\n"
        f"Problems: {len(splits.train):,} for training, {len(splits.validation):,} for validation, "
        f"{len(splits.held_out):,} held out.\n"
        f"At most {planned.runs:,} runs of the program: {planned.estimate}."
    )
    if warning := check_budget(options.budget, planned, plan(search, 1)):
        say(warning)
    return planned


def _optimize(search: Search, planned: Plan, meter: Meter) -> dspy.Module:
    trials, held_out = search.trials, search.splits.held_out
    trials.progress("Scoring the starting program on the held-out problems.")
    started = time.monotonic()
    before = trials.run_all({}, held_out)
    raise_if_all_failed(before)
    trials.forget_scores()

    chosen: Candidate = {}
    stopped = meter.stopped
    if share := _share_of_search(meter, time.monotonic() - started, planned.growth):
        trials.progress("Searching.")
        chosen, stopped = _search(search, share)
    chosen = trials.heard(chosen)  # Nothing has tested the new prompt of a role that was never called.
    # If the search prefers the start, its best rival can still be read.
    rival = chosen or next(filter(None, map(trials.heard, trials.ranking(search.splits.validation))), {})
    if chosen:
        trials.progress("Scoring the candidate on the held-out problems.")
    after = trials.run_all(chosen, held_out) if chosen else []
    if not any(run and run.fair for run in after):
        raise_if_all_failed(after)
    stopped = meter.stopped or stopped or (None if share else "too little of the budget was left to search")
    outcome = conclude(search, planned, rival, before, after, meter, stopped)
    kept = _program(trials, chosen if outcome.improved else {})
    outcome.candidate = _program(trials, rival) if rival else None
    kept.optimization = outcome
    return kept


def _program(trials: Trials, candidate: Candidate) -> dspy.Module:
    program = trials.candidates.build(candidate)
    if candidate:
        used = sorted(map(problem_key, trials.used.values()))
        program.trained_on = list(dict.fromkeys([*trained_on(program), *used]))
    return program


def _share_of_search(meter: Meter, seconds: float, growth: float) -> Budget | None:
    """What the search may spend, once the start is scored and enough is set aside to score the candidate."""
    spent = {"calls": meter.usage.calls, "tokens": meter.usage.tokens, "dollars": meter.usage.cost, "seconds": seconds}
    share: dict[str, Any] = {}
    for unit, limit in vars(meter.budget).items():
        if limit is not None:
            used = spent[unit] or 0
            reserve = used * _RESERVE * (1 if unit == "calls" else growth)
            left = max(limit - used - reserve, (limit - used) / 4)
            share[unit] = round(left, 6) if unit in ("dollars", "seconds") else int(left)
    return Budget(**share) if all(left > 0 for left in share.values()) else None


def _search(search: Search, share: Budget) -> tuple[Candidate, str | None]:
    """The search's choice, and the limit that it ran into, if any."""
    with Meter(share, fatal=True).running() as meter:
        try:
            chosen = search.run()
        except BudgetSpent:
            if not meter.stopped:  # It was cancelled.
                raise
            search.trials.settle()
            chosen = search.best_so_far()
    if search.tally.errors and not search.tally.usable:
        raise search.tally.errors[0]
    if not chosen and (error := search.trials.is_failing(2)):
        raise error
    return chosen, meter.stopped and "the search spent its share of the budget"
