"""The `spending` optimizer: draw a pool, fit a policy, and keep it only if it does better on held-out problems."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import dspy
import numpy as np
from pydantic import BaseModel, Field
from scipy import stats

from metareason.optimize.fitting import FOLDS, TOLERANCE, Aim, calibrate, fit, folds, training_runs
from metareason.optimize.options import Options
from metareason.optimize.plan import plan
from metareason.optimize.pool import Row, draw, exhaustive
from metareason.optimize.replay import Replay, plain_vote, replay
from metareason.optimize.splits import usable
from metareason.optimize.summary import Gain, Optimization
from metareason.optimize.training import copy_of
from metareason.programs.auto import Auto
from metareason.programs.core.policy import Policy
from metareason.programs.storage.learned import trained_on
from metareason.runtime.budget import Meter
from metareason.runtime.errors import InputError

_MEAN_SLACK = 1.05


class Replayed(BaseModel):
    """A policy on `n` held-out problems, over many orders of their attempts. `tokens` are those of a mean problem."""

    n: int
    accuracy: float
    tokens: float
    calibration_error: float

    @classmethod
    def of(cls, ended: Replay) -> "Replayed":
        figures = {"accuracy": ended.accuracy, "tokens": ended.mean_tokens}
        return cls(n=len(set(ended.rows)), calibration_error=ended.calibration_error, **figures)


class Fit(BaseModel):
    """What cross-validation found on a pool.

    Attributes:
        improved: Whether `policy` is the candidate. Otherwise it is the start, calibrated.
        before, after: The start, calibrated, and the candidate.
        whole_vote: An unweighted vote of all the attempts.
    """

    improved: bool
    policy: Policy
    candidate_policy: Policy = Field(exclude=True, repr=False)
    before: Replayed
    after: Replayed
    whole_vote: Replayed
    difference: Gain


def fit_pool(pool: Sequence[Row], aim: Aim | None = None, start: Policy | None = None, seed: int = 0) -> Fit:
    """Fit a policy with no model. Each problem is scored by a policy that was fitted on other problems."""
    if (problems := len({row.id for row in pool})) < FOLDS:
        raise InputError(f"spending needs the attempts of at least {FOLDS} different problems, and has {problems}.")
    aim, runs = aim or Aim(), training_runs(pool, seed)
    start = start or Policy(order=runs.ways)
    olds, news = [], []
    for held_out in folds(pool, seed):
        train, test = runs.where(~held_out[runs.rows]), runs.where(held_out[runs.rows])
        olds.append(replay(calibrate(start, train, aim), test, aim.budget_tokens))
        news.append(replay(fit(train, aim), test, aim.budget_tokens))
    old, new, whole = Replay.joined(olds), Replay.joined(news), plain_vote(runs, len(runs.ways))
    # A policy that was fitted to a mean is as often just over it on other problems as just under.
    judge = replace(aim, mean_tokens=aim.mean_tokens and aim.mean_tokens * _MEAN_SLACK)
    before, after = (judge.merit(each.accuracy, each.mean_tokens, whole.accuracy - TOLERANCE) for each in (old, new))
    gains = np.bincount(new.rows, new.right.astype(float) - old.right) / np.bincount(new.rows)
    gain, margin = gains.mean(), stats.t.ppf(0.975, len(gains) - 1) * stats.sem(gains)
    candidate = fit(runs, aim)
    return Fit(
        improved=after > before,
        policy=candidate if after > before else calibrate(start, runs, aim),
        candidate_policy=candidate,
        before=Replayed.of(old),
        after=Replayed.of(new),
        whole_vote=Replayed.of(whole),
        difference=Gain(accuracy=gain, interval=(gain - margin, gain + margin)),
    )


class SpendingOptimization(Fit, Optimization):
    """The `optimization` of a program whose spending was fitted."""

    pool: list[Row] = Field(exclude=True, repr=False)

    def findings(self) -> list[str]:
        lines = [f"{self.before.n} problems, each scored by a policy that was fitted on others:"]
        for name, score in (("Whole vote", self.whole_vote), ("Start", self.before), ("Candidate", self.after)):
            lines.append(
                f"  {name:<10} {score.accuracy:.1%}, {score.tokens:,.0f} tokens a problem, "
                f"calibration error {score.calibration_error:.3f}"
            )
        return [*lines, f"  Difference {self.difference}"]

    def conclusion(self) -> str:
        return "Kept the candidate." if self.improved else "Kept the starting policy, and calibrated its confidence."


def compile_spending(
    program: dspy.Module, examples: Sequence[dspy.Example], options: Options, say: Callable[[str], None], dry_run: bool
) -> dspy.Module:
    """A copy of the program with its spending fitted to DSPy's current model."""
    if not isinstance(program, Auto):
        raise InputError(f"spending fits the policy of auto, and {type(program).__name__} has none. Compile an Auto.")
    problems = usable(examples, options)
    if len(problems) < FOLDS:
        raise InputError(f"spending needs at least {FOLDS} different problems with answers, and has {len(problems)}.")
    drawing = exhaustive(program, problems[0])
    planned = plan(program, problems, len(problems), options.budget, calls_a_run=drawing.attempts)
    say(f"Plan: spending, {drawing.attempts} attempts at each of {len(problems):,} problems.\n{planned}")
    if dry_run:
        copy = copy_of(program)
        copy.optimization = Optimization(optimizer="spending", plan=planned, stopped="it was a dry run")
        return copy

    with Meter(options.budget, fatal=True).running() as meter:
        pool = draw(program, problems, metric=options.metric, concurrency=options.concurrency, progress=say)
    if meter.stopped and len(pool) < FOLDS:
        raise InputError(f"The budget paid for {len(pool)} problems, and spending needs {FOLDS}: {meter.stopped}.")
    say("Fitting.")
    aim = Aim(program.budget.tokens, options.mean_tokens)
    found = fit_pool(pool, aim, program.policy_for(problems[0].task), options.seed)
    kept, candidate = (_following(copy_of(program), each, pool) for each in (found.policy, found.candidate_policy))
    tokens = (found.after if found.improved else found.before).tokens
    over = aim.mean_tokens and tokens > aim.mean_tokens * _MEAN_SLACK
    notes = {
        f"Stopped early: {meter.stopped}.": meter.stopped,
        f"Only {len(pool)} of the {len(problems)} problems could be used.": len(pool) < len(problems),
        "No attempt was right, so there was nothing to learn.": not any(row.right for row in pool),
        f"It takes {tokens:,.0f} tokens a problem, which is over mean_tokens.": over,
    }
    kept.optimization = SpendingOptimization(
        **dict(found.model_copy(update={"policy": kept.policy})),
        optimizer="spending",
        plan=planned,
        usage=meter.usage,
        paid=meter.paid,
        stopped=meter.stopped or "finished",
        notes=[note for note, applies in notes.items() if applies],
        pool=pool,
        candidate=candidate,
    )
    return kept


def _following(program: Auto, policy: Policy, pool: Sequence[Row]) -> Auto:
    if any(each.answer for row in pool for each in row.attempts):
        program.follow_calibrated(policy)
    else:
        program.policy = policy.model_copy(update={"model": None, "fitted_on": None})
    program.trained_on = list(dict.fromkeys([*trained_on(program), *sorted(row.id for row in pool)]))
    return program
