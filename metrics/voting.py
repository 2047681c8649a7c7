"""Counting answers."""

from collections.abc import Iterable
from dataclasses import dataclass

from metareason.metrics.equality import Grade, is_blank
from metareason.metrics.tasks import MathTask, Task


@dataclass(frozen=True)
class Vote:
    """The outcome of a vote."""

    winner: str | None
    settled: bool
    tally: dict[str, int]
    lead: int
    tied: tuple[str, ...]
    members: tuple[int, ...]


def vote(answers: Iterable[str | None], task: Task | None = None) -> Vote:
    """Group equal answers and return the commonest."""
    task = task or MathTask()
    given = [(i, a) for i, a in enumerate(answers) if a is not None and not is_blank(a)]
    groups: dict[str, list[int]] = {}
    for i, answer in [(i, a) for i, a in given if not task.violation(a)] or given:
        groups.setdefault(next((g for g in groups if task.grade(g, answer) is Grade.RIGHT), answer), []).append(i)
    if not groups:
        return Vote(None, False, {}, 0, (), ())
    tally = {g: len(groups[g]) for g in sorted(groups, key=lambda g: -len(groups[g]))}
    winner, counts = next(iter(tally)), [*tally.values(), 0]
    lead, tied = counts[0] - counts[1], tuple(g for g in tally if tally[g] == counts[0])
    return Vote(winner, lead >= 3 or task.proves(winner), tally, lead, tied, tuple(groups[winner]))
