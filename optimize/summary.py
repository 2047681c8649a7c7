"""What an optimization found: both scores on the held-out problems, the verdict, and what changed."""

import textwrap
from collections.abc import Sequence
from typing import Any

import dspy
from pydantic import BaseModel, ConfigDict, Field

from metareason.evaluate.epochs import paired_scores
from metareason.evaluate.records import Outcome, Record
from metareason.evaluate.statistics import clustered_mean
from metareason.optimize.comparing import Verdict, difference, mean_tokens, problems_to_settle, verdict_of
from metareason.optimize.plan import Plan
from metareason.programs.core.examples import examples_of
from metareason.programs.storage.learned import predictors_of
from metareason.programs.storage.saved_file import SavedOptimization
from metareason.runtime.usage import Usage


class HeldOutScore(BaseModel):
    """A program on `n` held-out problems.

    Attributes:
        correct: The problems with a full score.
        accuracy: The mean of the metric, or without one the share that is right. `interval` holds its 95% bounds.
        tokens: Those of a mean problem.
    """

    correct: int = 0
    n: int = 0
    accuracy: float = 0
    interval: tuple[float, float] = (0, 1)
    tokens: float = 0
    usage: Usage = Usage()

    @classmethod
    def of(cls, records: Sequence[Record], scores: Sequence[float]) -> "HeldOutScore":
        if not records:
            return cls()
        mean, low, high = clustered_mean(scores, range(len(scores)))
        return cls(
            correct=sum(record.outcome is Outcome.RIGHT for record in records),
            n=len(records),
            accuracy=mean,
            interval=(low, high),
            tokens=mean_tokens(records),
            usage=sum((record.usage for record in records), Usage()),
        )

    @property
    def is_share(self) -> bool:
        """Whether every score was 0 or 1."""
        return abs(self.accuracy * self.n - self.correct) < 1e-9


class Gain(BaseModel):
    """The candidate's mean score less the start's, with its paired 95% interval."""

    accuracy: float
    interval: tuple[float, float]

    def __str__(self) -> str:
        gain, low, high = (100 * value for value in (self.accuracy, *self.interval))
        return f"{gain:+.1f} points ({low:+.1f} to {high:+.1f})"


class Change(BaseModel):
    """A role's instruction, its number of demonstrations, and its rows of nearest examples, before and after."""

    instructions: tuple[str, str]
    demos: tuple[int, int]
    new_demos: int
    examples: tuple[int, int]

    def lines(self) -> list[str]:
        lines = []
        if self.instructions[0] != self.instructions[1]:
            for sign, text in zip("-+", self.instructions, strict=True):
                lines.append(textwrap.indent(text, f"  {sign} ", lambda line: True))
        if self.new_demos or self.demos[0] != self.demos[1]:
            lines.append(f"  demonstrations: {self.demos[0]} -> {self.demos[1]} ({self.new_demos} new)")
        if self.examples[1]:
            lines.append(f"  rows, of which the nearest are shown: {self.examples[0]:,} -> {self.examples[1]:,}")
        return lines


class Optimization(BaseModel):
    """The `optimization` of a compiled program, or of a dry run. As a string it is a summary.

    Attributes:
        improved: Whether the candidate was kept.
        usage: What compiling needed, and `paid` what was not in the cache.
        stopped: `finished`, or the limit that was reached.
        candidate: The best new program that was tried, whether or not it was kept.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    optimizer: str
    plan: Plan
    improved: bool = False
    usage: Usage = Usage()
    paid: Usage = Usage()
    stopped: str = "finished"
    notes: list[str] = []
    candidate: dspy.Module | None = Field(default=None, exclude=True, repr=False)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> "Optimization":
        return self

    def __str__(self) -> str:
        cost = f", ${self.paid.cost:.4f}" if self.paid.cost else ""
        use = (
            f"Used {self.usage.calls:,} calls and {self.usage.tokens:,} tokens; "
            f"paid for {self.paid.calls:,} calls and {self.paid.tokens:,} tokens{cost}."
        )
        return "\n".join([*self.findings(), "", use, *self.notes, self.conclusion()])

    def findings(self) -> list[str]:
        """The lines that give its figures."""
        return [str(self.plan)]

    def conclusion(self) -> str:
        return "Kept the candidate." if self.improved else "Kept the starting program."

    def saved(self) -> SavedOptimization:
        """What a saved program keeps. Costs are left out, since they name models and depend on the cache."""
        left_out: dict[str, Any] = dict.fromkeys(["plan", "usage", "paid", "changes", "policy"], True)
        figures = self.model_dump(mode="json", exclude=left_out | {"before": {"usage"}, "after": {"usage"}})
        return SavedOptimization(summary="\n".join([*self.findings(), "", *self.notes, self.conclusion()]), **figures)


class Comparison(Optimization):
    """An optimization whose best candidate met the start on held-out problems.

    Attributes:
        learner: What made that candidate. It is None, as `after` is, if there was no candidate.
        candidates: All that raced, by name.
        changes: The roles in which the candidate differs from the start.
    """

    verdict: Verdict = Verdict.UNDECIDED
    learner: str | None = None
    before: HeldOutScore = HeldOutScore()
    after: HeldOutScore | None = None
    difference: Gain | None = None
    changes: dict[str, Change] = {}
    unchanged: list[str] = []
    candidates: dict[str, dspy.Module] = Field(default={}, exclude=True, repr=False)

    def judge(self, before: Sequence[Record], after: Sequence[Record]) -> None:
        """Take the scores and the verdict from the records of the same problems. `after` may be empty."""
        old_scores, new_scores = paired_scores(list(zip(before, after or before, strict=True)))
        self.before = HeldOutScore.of(before, old_scores)
        if not after:
            return
        gap = difference(after, before)
        self.after = HeldOutScore.of(after, new_scores)
        self.difference = Gain(accuracy=gap.difference, interval=(gap.low, gap.high))
        self.verdict = verdict_of(gap)
        self.improved = self.verdict is Verdict.BETTER
        if self.before.is_share and self.before.correct == self.before.n:
            self.notes.append("The start solved every held-out problem, so nothing could beat it. Give harder ones.")
        elif old_scores == new_scores:
            self.notes.append(f"The two scored the same on each of the {len(after):,} held-out problems.")
        elif self.verdict is Verdict.UNDECIDED:
            needed = problems_to_settle(gap, len(after))
            self.notes.append(
                f"About {2 * needed:,} examples would settle it, with held_out={needed} and a budget to match."
            )
        if errors := [record.error for record in after if record.error]:
            self.notes.append(f"The candidate ended in an error on {len(errors):,} problems. The last: {errors[-1]}")

    def findings(self) -> list[str]:
        lines = [f"Candidate: {self.learner}"] if self.learner else []
        for name, change in self.changes.items():
            lines += [f"{name}:", *change.lines()]
        if self.changes and self.unchanged:
            lines.append(f"Unchanged: {', '.join(self.unchanged)}")
        scores = {name: each for name, each in (("Start", self.before), ("Candidate", self.after)) if each and each.n}
        if scores:
            lines += ["", f"{self.before.n:,} held-out problems, with 95% intervals:"]
        are_shares = all(score.is_share for score in scores.values())
        for name, score in scores.items():
            mean, (low, high) = score.accuracy, score.interval
            share = f"{score.correct}/{score.n} = {mean:.1%} ({low:.1%} to {high:.1%})"
            figure = share if are_shares else f"mean score {mean:.3f} ({low:.3f} to {high:.3f})"
            lines.append(f"  {name:<10} {figure}, {score.tokens:,.0f} tokens a problem")
        if self.difference:
            gain, (low, high) = self.difference.accuracy, self.difference.interval
            figure = str(self.difference) if are_shares else f"{gain:+.3f} ({low:+.3f} to {high:+.3f})"
            lines.append(f"  Difference {figure}: {self.verdict}")
        return lines


def changes_between(start: dspy.Module, candidate: dspy.Module) -> dict[str, Change]:
    """How each role of a candidate differs from the start's, if it does."""
    before, changes = predictors_of(start), {}
    for name, new in predictors_of(candidate).items():
        old = before.get(name, new)
        old_rows, new_rows = examples_of(old), examples_of(new)
        change = Change(
            instructions=(old.signature.instructions, new.signature.instructions),
            demos=(len(old.demos), len(new.demos)),
            new_demos=sum(demo not in old.demos for demo in new.demos),
            examples=(0, 0) if new_rows is old_rows else (len(old_rows or ()), len(new_rows or ())),
        )
        if change.lines():
            changes[name] = change
    return changes
