"""The course of an optimization: learn candidates, race them, compare the winner with the start, and calibrate."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import dspy

from metareason.evaluate.grading import Metric
from metareason.evaluate.problems import prepare
from metareason.optimize.calibration import calibrate_on_records, uncalibrated
from metareason.optimize.comparing import race, visible_gain
from metareason.optimize.learners import Learner, learners_for
from metareason.optimize.options import DEFAULT_BUDGET, Options, check_options
from metareason.optimize.plan import Plan, check_budget, plan
from metareason.optimize.spending import compile_spending
from metareason.optimize.splits import Splits, split
from metareason.optimize.summary import Comparison, changes_between
from metareason.optimize.training import Learned, Training, chosen_predictors, copy_of, mark_trained_on
from metareason.programs.auto import Auto
from metareason.programs.core.examples import examples_of
from metareason.programs.core.nearest import Embedder
from metareason.programs.storage.learned import predictors_of
from metareason.runtime.branches import at_most
from metareason.runtime.budget import Meter, raise_if_halted
from metareason.runtime.errors import BudgetSpent, InputError

_logger = logging.getLogger("metareason.optimize")

# The learners share a part of the budget, and the race gets a part of what they leave. The comparison has the rest.
_SHARE_OF_LEARNERS, _SHARE_OF_RACE = 1 / 2, 1 / 3
_FEWEST_TO_DECIDE = 4  # Even if the candidate wins every one of fewer problems, that may be chance.
_FIRST_PROBLEMS = 2


def compile(
    program: dspy.Module,
    examples: Iterable[dspy.Example],
    optimizer: str = "auto",
    *,
    metric: Metric | None = None,
    mean_tokens: float | None = None,
    roles: Sequence[str] | str | None = None,
    teacher: dspy.BaseLM | None = None,
    reflection_model: dspy.BaseLM | None = None,
    embedder: Embedder | None = None,
    demos: int | None = None,
    max_prompt_chars: int = 4000,
    trials: int | None = None,
    held_out: int | Sequence[dspy.Example] | None = None,
    validation: int | Sequence[dspy.Example] | None = None,
    budget: Mapping[str, float] | None = None,
    concurrency: int = 8,
    seed: int = 0,
    dry_run: bool = False,
    progress: bool = True,
) -> dspy.Module:
    """Learn from examples, and keep what was learned only if it is clearly better on held-out problems.

    Returns a new program, with the starting prompts unless the verdict is `better`. Its `optimization` has the verdict,
    both scores, what changed, and the `candidate` that was tried. Raises `RunStopped` if a key is refused or a server
    is gone.

    Args:
        program: Any DSPy module.
        examples: Its inputs, with their labels. They are divided into training, validation and held-out problems.
        optimizer: `auto` tries the learners that suit the program. `examples`, `methodologies`, `bootstrap` and `gepa`
            each try one kind, and `random-search`, `mipro` and `simba` are DSPy's. `spending` leaves the prompts alone,
            and fits when an `Auto` stops and how sure it is, by cross-validation on all the problems.
        metric: A DSPy metric of `(gold, pred, trace=None)`, with any real values. By default, outputs are compared
            with the example's fields of the same names.
        mean_tokens: For `spending`: aim at the most accuracy on this many tokens for an average problem.
        roles: The roles to tune. The default is all.
        teacher: A stronger model that writes working and functions.
        reflection_model: The model that writes instructions. The default is the teacher, or else DSPy's model.
        embedder: A `dspy.Embedder` that finds the nearest examples, in place of TF-IDF.
        demos: The most examples that a call is shown. The default is 8 labelled ones, 3 worked or 2 fixed.
        max_prompt_chars: The most characters of a role's instruction and demonstrations together.
        trials: The effort of a learner. What a trial is, and the default, depend on the learner.
        held_out: The problems of the final comparison, or their number. The default is up to half of the examples.
        validation: The problems on which candidates race, or their number. The default is a quarter as many.
        budget: Limits on the `calls`, `tokens`, `dollars` or `seconds` of the whole, the comparison included. The
            default is 20,000 calls and 5,000,000 tokens.
        concurrency: The most requests in flight.
        seed: The seed of the division and of the learners.
        dry_run: Tell the plan, call no model, and return a copy of the program. See its `optimization.plan`.
        progress: Whether to print the plan and each stage on standard error. Otherwise they are logged.

    Example:
        >>> tuned = compile(dspy.ChainOfThought("ticket -> team"), examples)
        >>> print(tuned.optimization)
    """
    options = check_options(
        optimizer=optimizer,
        metric=metric,
        mean_tokens=mean_tokens,
        roles=[roles] if isinstance(roles, str) else roles,
        teacher=teacher,
        reflection_model=reflection_model,
        embedder=embedder,
        demos=demos,
        max_prompt_chars=max_prompt_chars,
        trials=trials,
        held_out=held_out,
        validation=validation,
        budget=budget or DEFAULT_BUDGET,
        concurrency=concurrency,
        seed=seed,
    )
    problems = prepare(examples, program)
    start = copy_of(program)
    if isinstance(start, Auto):  # A task's tools call for roles that it may not have built.
        for task in dict.fromkeys(example.task for example in problems if example.task.tools()):
            start.add_parts_for(task)
    chosen_predictors(start, options.roles)
    say = _print if progress else _logger.info
    with dspy.context(lm=_main_model(start), trace=None), at_most(options.concurrency):
        if options.optimizer == "spending":
            return compile_spending(start, problems, options, say, dry_run)
        learners = learners_for(start, problems, options)
        splits = split(start, problems, options, validates=len(learners) > 1 or any(e.validates for e in learners))
        summary = Comparison(optimizer=options.optimizer, plan=_announce(start, learners, splits, options, say))
        if dry_run:
            start.optimization, summary.stopped = summary, "it was a dry run"
            return start
        with Meter(options.budget, fatal=True).running() as meter:
            training = Training(splits.train, splits.validation, options, say)
            return _optimize(start, learners, training, splits.held_out, summary, meter)


def _optimize(
    start: dspy.Module,
    learners: list[Learner],
    training: Training,
    held_out: list[dspy.Example],
    summary: Comparison,
    meter: Meter,
) -> dspy.Module:
    _check_that_it_runs(start, training, held_out[:_FIRST_PROBLEMS])
    learned = _learn(uncalibrated(start), learners, training, meter.share(_SHARE_OF_LEARNERS))
    summary.notes += learned.notes

    if learned.candidates:
        with meter.share(_SHARE_OF_RACE).running():
            summary.learner = race(learned.candidates, training)
        candidate = learned.candidates[summary.learner]
        training.say(f"Comparing the candidate ({summary.learner}) with the start on the held-out problems.")
        summary.judge(*training.run_each([start, candidate], held_out))
        summary.changes = changes_between(start, candidate)
        summary.candidate = copy_of(candidate)
        mark_trained_on(summary.candidate, [*training.train, *training.validation, *held_out])
    else:
        training.say("Scoring the start on the held-out problems.")
        summary.judge(training.run_each([start], held_out)[0], [])
        summary.notes.append("No learner found anything to try.")

    kept = copy_of(summary.candidate if summary.improved else start)
    records = training.records_of(candidate if summary.improved else start)
    summary.notes += calibrate_on_records(kept, records, held_out[0].task)
    summary.unchanged = [
        name for name in chosen_predictors(start, training.options.roles) if name not in summary.changes
    ]
    summary.usage, summary.paid, summary.stopped = meter.usage, meter.paid, meter.stopped or "finished"
    if meter.stopped:
        summary.notes.append(f"Stopped early: {meter.stopped}.")
    if summary.before.n < len(held_out):
        summary.notes.append(f"Only {summary.before.n:,} of the {len(held_out):,} held-out problems were compared.")
    if any(examples_of(each) or each.demos for each in predictors_of(kept).values()):
        summary.notes.append("The program, and so its saved file, holds training rows with their answers.")
    kept.optimization = summary
    return kept


def _learn(start: dspy.Module, learners: list[Learner], training: Training, meter: Meter) -> Learned:
    """What the learners find. Each may spend an equal part of what those before it have left."""
    found = Learned()
    with meter.running():
        for place, learner in enumerate(learners):
            training.say(f"Learning: {learner.name}.")
            with meter.share(1 / (len(learners) - place)).running() as own:
                try:
                    learned = learner.learn(start, training)
                except BudgetSpent:
                    learned = Learned()
                raise_if_halted()  # DSPy's optimizers swallow errors, and being cancelled is not reaching a limit.
            found.candidates.update(learned.candidates)
            found.notes.extend(learned.notes)
            if own.stopped:
                found.notes.append(f"The learner of {learner.name} spent its share of the budget, and ended early.")
    return found


def _check_that_it_runs(program: dspy.Module, training: Training, examples: list[dspy.Example]) -> None:
    """A program, a model or a metric that cannot work at all must not pass for a program that is merely wrong."""
    records = training.run(program, examples)
    if records and all(record.metric_failed for record in records):
        raise InputError(f"No answer could be scored. {records[0].error}")
    errors = [record.exception for record in records if record.exception]
    if errors and len(errors) == len(records):
        raise errors[0]


def _announce(
    program: dspy.Module, learners: list[Learner], splits: Splits, options: Options, say: Callable[[str], Any]
) -> Plan:
    held_out = len(splits.held_out)
    raced = len(learners) * len(splits.validation) if len(learners) > 1 else 0
    runs = sum(learner.most_runs(splits, options) for learner in learners) + raced + 2 * held_out
    planned = plan(program, splits.train, runs, options.budget)
    check_budget(planned, 2 * min(held_out, _FEWEST_TO_DECIDE))
    gain = visible_gain(held_out)
    visible = f"They can show a gain of about {gain * 100:.0f} points or more."
    if gain > 1:
        visible = "They are too few to show any but a sweeping gain, so expect no verdict. Give more examples."
    say(
        f"Plan: {options.optimizer}, trying {', '.join(learner.name for learner in learners) or 'nothing'}.\n"
        f"Problems: {len(splits.train):,} for training, {len(splits.validation):,} for validation, "
        f"{held_out:,} held out. {visible}\n{planned}"
    )
    return planned


def _print(message: str) -> None:
    print(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", message), file=sys.stderr)  # It may quote a model.


def _main_model(program: dspy.Module) -> dspy.BaseLM:
    own = [getattr(predictor, "model", predictor.lm) for predictor in predictors_of(program).values()]
    lm = dspy.settings.lm or (own[0] if all(own) else None)
    if not isinstance(lm, dspy.BaseLM):
        raise InputError('No model is set. Call dspy.configure(lm=metareason.lm("local")) first.')
    return lm
