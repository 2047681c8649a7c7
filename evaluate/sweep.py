"""Several runs under one budget: the points of a sweep, or the cells of a paper's table."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dspy

from metareason.evaluate.folder import check_continues
from metareason.evaluate.identity import describe_run
from metareason.evaluate.problems import prepare
from metareason.evaluate.reading import read_header, read_run
from metareason.evaluate.records import HEADER_FILE, Outcome, Record
from metareason.evaluate.runner import run
from metareason.evaluate.totals import Summary, Totals
from metareason.runtime.usage import Usage


@dataclass(frozen=True)
class Point:
    """One run that is ready to start.

    Attributes:
        options: The further arguments of `run`.
    """

    program: dspy.Module
    examples: Sequence[dspy.Example]
    lm: dspy.BaseLM
    folder: Path
    options: Mapping[str, Any] = field(default_factory=dict)

    def run(self, budget: Mapping[str, float]) -> Summary:
        """Begin or continue the run."""
        with dspy.context(lm=self.lm):
            return run(self.program, self.examples, self.folder, budget=budget, **self.options)

    def check(self) -> None:
        """Raise `InputError` if its folder holds a run that it cannot continue."""
        if self.finished():
            described = {name: self.options[name] for name in ("metric", "epochs", "seed") if name in self.options}
            examples = prepare(self.examples, self.program)
            with dspy.context(lm=self.lm):
                header = describe_run(self.program, examples, self.options.get("judge"), "", **described)
            check_continues(self.folder, read_header(self.folder), header, examples)

    def finished(self) -> list[Record]:
        """The records in its folder, except errors."""
        records = read_run(self.folder).records if (self.folder / HEADER_FILE).exists() else []
        return [record for record in records if record.outcome is not Outcome.ERROR]


def run_points(points: Sequence[Point], budget: Mapping[str, float], beside: Sequence[Point] = ()) -> Iterator[Summary]:
    """Run the points in turn, and end early once the budget is used up.

    What their folders already hold counts towards the budget, so that resuming does not grant it anew. So does what
    the points `beside` them hold, which are not run.
    """
    started = time.monotonic()
    totals = [Totals.of(point.finished()) if budget else Totals() for point in (*points, *beside)]
    spent = [each.usage + each.judge_usage for each in totals]
    for place, point in enumerate(points):
        others = sum(spent[:place] + spent[place + 1 :], Usage())
        used = {"calls": others.calls, "tokens": others.tokens, "dollars": others.cost or 0}
        used["seconds"] = time.monotonic() - started
        left = {kind: limit - used[kind] for kind, limit in budget.items()}
        if any(amount <= 0 for amount in left.values()):
            return
        summary = point.run(left)
        spent[place] = summary.usage + summary.judge_usage
        yield summary
        if summary.stopped:
            return
