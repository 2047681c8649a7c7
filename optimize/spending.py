"""The `spending` optimizer: draw a pool, fit a policy, and keep it only if it does better on held-out problems."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import dspy
import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy import stats

from metareason.optimize.candidates import Candidates
from metareason.optimize.fitting import FOLDS, TOLERANCE, Aim, calibrate, fit, folds, training_runs
from metareason.optimize.options import Options
from metareason.optimize.outcome import Difference, describe_use
from metareason.optimize.plan import Plan, plan_runs
from metareason.optimize.pool import Row, draw, exhaustive
from metareason.optimize.replay import Replay, plain_vote, replay
from metareason.optimize.splits import usable
from metareason.programs.auto import Auto
from metareason.programs.core.policy import Policy
from metareason.programs.storage.learned import trained_on
from metareason.runtime.budget import Meter
from metareason.runtime.errors import InputError
from metareason.runtime.usage import Usage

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
    difference: Difference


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
        difference=Difference(accuracy=gain, interval=(gain - margin, gain + margin)),
    )


class Planned(BaseModel):
    """The `optimization` of a dry run."""

    optimizer: str = "spending"
    plan: Plan


class SpendingOutcome(Fit, Planned):
    """The `optimization` of a program whose spending was fitted. As a string it is a summary."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    usage: Usage
    paid: Usage
    stopped: str
    notes: list[str]
    pool: list[Row] = Field(exclude=True, repr=False)
    candidate: dspy.Module = Field(exclude=True, repr=False)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> "SpendingOutcome":
        return self

    def __str__(self) -> str:
        lines = [f"{self.before.n} problems, each scored by a policy that was fitted on others:"]
        for name, score in (("Whole vote", self.whole_vote), ("Start", self.before), ("Candidate", self.after)):
            lines.append(
                f"  {name:<10} {score.accuracy:.1%}, {score.tokens:,.0f} tokens a problem, "
                f"calibration error {score.calibration_error:.3f}"
            )
        gain, low, high = (100 * value for value in (self.difference.accuracy, *self.difference.interval))
        lines.append(f"  Difference {gain:+.1f} points ({low:+.1f} to {high:+.1f})")
        kept = "Kept the candidate." if self.improved else "Kept the starting policy, and calibrated its confidence."
        return "\n".join([*lines, "", describe_use(self.usage, self.paid), *self.notes, kept])


def compile_spending(
    program: dspy.Module, examples: Iterable[dspy.Example], options: Options, say: Callable[[str], None], dry_run: bool
) -> dspy.Module:
    """A copy of the program with its spending fitted to DSPy's current model."""
    if not isinstance(program, Auto):
        raise InputError(f"spending fits the policy of auto, and {type(program).__name__} has none. Compile an Auto.")
    problems, copies = usable(examples), Candidates(program, options)
    if len(problems) < FOLDS:
        raise InputError(f"spending needs at least {FOLDS} different problems with answers, and has {len(problems)}.")
    drawing = exhaustive(program, problems[0])
    planned = plan_runs(drawing, problems)
    say(f"Plan: spending, {drawing.attempts} attempts at each of {len(problems):,} problems: {planned.estimate}.")
    if dry_run:
        copy = copies.build({})
        copy.optimization = Planned(plan=planned)
        return copy

    with Meter(options.budget, fatal=True).running() as meter:
        pool = draw(program, problems, metric=options.metric, concurrency=options.concurrency, progress=say)
    if meter.stopped and len(pool) < FOLDS:
        raise InputError(f"The budget paid for {len(pool)} problems, and spending needs {FOLDS}: {meter.stopped}.")
    say("Fitting.")
    aim = Aim(program.budget.tokens, options.mean_tokens)
    found = fit_pool(pool, aim, program.policy_for(problems[0].task), options.seed)
    kept, candidate = (_following(copies.build({}), each, pool) for each in (found.policy, found.candidate_policy))
    tokens = (found.after if found.improved else found.before).tokens
    over = aim.mean_tokens and tokens > aim.mean_tokens * _MEAN_SLACK
    notes = {
        f"Stopped early: {meter.stopped}.": meter.stopped,
        f"Only {len(pool)} of the {len(problems)} problems could be used.": len(pool) < len(problems),
        "No attempt was right, so there was nothing to learn.": not any(row.right for row in pool),
        f"It takes {tokens:,.0f} tokens a problem, which is over mean_tokens.": over,
    }
    kept.optimization = SpendingOutcome(
        **dict(found.model_copy(update={"policy": kept.policy})),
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
    answered = any(each.answer for row in pool for each in row.attempts)  # Or nothing has calibrated it.
    program.policy = policy.model_copy(update={"model": program.ways.model_name(policy.order) if answered else None})
    program.settings = program.settings | {"policy": program.policy.model_dump(mode="json")}
    program.trained_on = list(dict.fromkeys([*trained_on(program), *sorted(row.id for row in pool)]))
    return program
