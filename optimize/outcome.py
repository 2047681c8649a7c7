"""What an optimization found: both scores on the held-out problems, and what changed in each role."""

import textwrap
from collections.abc import Sequence
from typing import Any

import dspy
from pydantic import BaseModel, ConfigDict, Field

from metareason.evaluate.statistics import interval, paired_difference
from metareason.optimize.candidates import Candidate, Candidates
from metareason.optimize.plan import Plan
from metareason.optimize.searches import Search
from metareason.optimize.trials import Run
from metareason.runtime.budget import Meter
from metareason.runtime.usage import Usage


class Score(BaseModel):
    """A program on the held-out problems. `interval` holds the 95% bounds of its accuracy."""

    correct: int
    n: int
    accuracy: float
    interval: tuple[float, float]
    usage: Usage


class Difference(BaseModel):
    """The candidate's accuracy less the start's, with its paired 95% interval."""

    accuracy: float
    interval: tuple[float, float]


class Change(BaseModel):
    """A role's instruction and its number of demonstrations, each before and after."""

    instructions: tuple[str, str]
    demos: tuple[int, int]
    new_demos: int


class Outcome(BaseModel):
    """The `optimization` of a compiled program. As a string it is a summary.

    Attributes:
        improved: Whether the candidate was kept. Otherwise the program has its starting prompts.
        after: None if there was no candidate to compare, or no budget left for it.
        changes: The roles in which the candidate differs from the start.
        usage: What the search and the comparison needed, and `paid` what was not in the cache.
        stopped: `finished`, or the limit that was reached.
        candidate: The best new program that was tried, whether or not it was kept.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    optimizer: str
    improved: bool
    before: Score
    after: Score | None
    difference: Difference | None
    changes: dict[str, Change]
    unchanged: list[str]
    plan: Plan
    usage: Usage
    paid: Usage
    stopped: str
    notes: list[str]
    candidate: dspy.Module | None = Field(default=None, exclude=True, repr=False)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> "Outcome":
        return self

    def __str__(self) -> str:
        lines = []
        for name, change in self.changes.items():
            lines.append(f"{name}:")
            if change.instructions[0] != change.instructions[1]:
                for sign, text in zip("-+", change.instructions, strict=True):
                    lines.append(textwrap.indent(text, f"  {sign} ", lambda line: True))
            if change.new_demos or change.demos[0] != change.demos[1]:
                lines.append(f"  demonstrations: {change.demos[0]} -> {change.demos[1]} ({change.new_demos} new)")
        if self.unchanged:
            lines.append(f"Unchanged: {', '.join(self.unchanged)}")
        lines += ["", "Held-out problems, with 95% intervals:"] if self.before.n else []
        for name, score in (("Start", self.before), ("Candidate", self.after)):
            if score and score.n:
                low, high = score.interval
                lines.append(
                    f"  {name:<10} {score.correct}/{score.n} = {score.accuracy:.1%} ({low:.1%} to {high:.1%}), "
                    f"{score.usage.tokens // score.n:,} tokens a problem"
                )
        if self.difference:
            gain, low, high = (100 * value for value in (self.difference.accuracy, *self.difference.interval))
            doubt = ", which could be chance" if gain and low <= 0 <= high else ""
            lines.append(f"  Difference {gain:+.1f} points ({low:+.1f} to {high:+.1f}){doubt}")
        lines += [
            "",
            describe_use(self.usage, self.paid),
            *self.notes,
            "Kept the candidate." if self.improved else "Kept the starting program.",
        ]
        return "\n".join(lines)


def describe_use(usage: Usage, paid: Usage) -> str:
    """What an optimization needed and what it paid for, as a sentence."""
    cost = f", ${paid.cost:.4f}" if paid.cost else ""
    return (
        f"Used {usage.calls:,} calls and {usage.tokens:,} tokens; "
        f"paid for {paid.calls:,} calls and {paid.tokens:,} tokens{cost}."
    )


def conclude(
    search: Search,
    planned: Plan,
    candidate: Candidate,
    before: Sequence[Run | None],
    after: Sequence[Run | None],
    meter: Meter,
    stopped: str | None,
) -> Outcome:
    """The outcome of these runs on the held-out problems. `after` is empty if the search preferred the start."""
    (old, new, difference), tally, candidates = _compare(before, after), search.tally, search.trials.candidates
    failed = search.trials.failed_runs()
    untaught = search.adds_demos and search.options.demos and search.trials.solved_any(search.splits.train) is False
    notes = {
        f"Stopped early: {stopped}.": stopped,
        f"{tally.usable} of the reflection model's {tally.asked} replies were usable.": tally.usable < tally.asked,
        "The search found nothing better than the start.": before and not after and candidate,
        "The search found no new prompt.": before and not candidate,
        "No training problem was solved, so none is a demonstration. Give a stronger teacher, or use gepa.": untaught,
        "The start solved every held-out problem, so nothing could beat it. Give harder ones.": old.accuracy == 1,
        f"The model failed on {failed} of the runs.": failed,
        f"Only {old.n} of the {len(before)} held-out problems could be scored.": old.n < len(before),
    }
    return Outcome(
        optimizer=search.options.optimizer,
        improved=bool(new and new.correct > old.correct),
        before=old,
        after=new,
        difference=difference,
        changes=_changes(candidates, candidate),
        unchanged=[name for name in candidates.roles if name not in candidate],
        plan=planned,
        usage=meter.usage,
        paid=meter.paid,
        stopped=stopped or "finished",
        notes=[note for note, applies in notes.items() if applies],
    )


def _compare(
    before: Sequence[Run | None], after: Sequence[Run | None]
) -> tuple[Score, Score | None, Difference | None]:
    """Both scores, on the problems that both finished."""
    pairs = [(old, new) for old, new in zip(before, after, strict=False) if old and new and old.fair and new.fair]
    if not pairs:
        return _score([run for run in before if run and run.fair]), None, None
    gain, low, high = paired_difference([new.right for _, new in pairs], [old.right for old, _ in pairs])
    difference = Difference(accuracy=gain, interval=(low, high))
    return _score([old for old, _ in pairs]), _score([new for _, new in pairs]), difference


def _changes(candidates: Candidates, candidate: Candidate) -> dict[str, Change]:
    """How a candidate differs from the start."""
    found = {}
    for name, prompt in candidate.items():
        role = candidates.roles[name]
        found[name] = Change(
            instructions=(role.signature.instructions, prompt.instructions),
            demos=(len(role.demos), len(prompt.demos)),
            new_demos=sum(demo not in role.demos for demo in prompt.demos),
        )
    return found


def _score(runs: Sequence[Run]) -> Score:
    correct, n, usage = sum(run.right for run in runs), len(runs), sum((run.usage for run in runs), Usage())
    return Score(correct=correct, n=n, accuracy=correct / max(n, 1), interval=interval(correct, n), usage=usage)
