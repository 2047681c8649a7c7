"""Counting answers, and saying when to stop asking for more."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

from metareason.metrics.answers.equality import as_text
from metareason.metrics.tasks import MathTask, Task
from metareason.runtime.errors import InputError

_SETTLING_LEAD = 3
_MATH = MathTask()


@dataclass(frozen=True)
class Vote:
    """The outcome of a vote.

    Attributes:
        winner: The largest group's commonest spelling, or None if there was no answer.
        settled: Whether to stop sampling: the winner leads by three, or the task proves it right.
        tally: The size of each group, largest first, under its commonest spelling.
        lead: The winner's votes less the runner-up's.
        tied: The groups that have as many votes as the winner, the winner first.
        members: The places of the winner's votes among the answers given, from 0.
    """

    winner: str | None
    settled: bool
    tally: dict[str, int]
    lead: int
    tied: tuple[str, ...]
    members: tuple[int, ...]


@lru_cache(maxsize=256)
def _groups(task: Task, spellings: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    """Put each spelling in the first group that it equals throughout.

    Equality is not transitive: "5" equals both "5 m" and "5 cm", which must not share a group.
    """
    given = [spelling for spelling in spellings if not task.is_blank(spelling)]
    groups: list[list[str]] = []
    for spelling in [spelling for spelling in given if not task.violation(spelling)] or given:
        if group := next((group for group in groups if all(task.same(other, spelling) for other in group)), None):
            group.append(spelling)
        else:
            groups.append([spelling])
    return tuple(map(tuple, groups))


def vote(answers: Iterable[object], task: Task | None = None) -> Vote:
    """Group equal answers and return the commonest. Of tied groups, the one that was voted for first wins.

    The groups do not depend on the order of the answers. Empty answers are not counted. Nor are those that break the
    task's rules, unless all do; such a vote is never settled.

    Example:
        >>> vote(["0.5", "\\\\frac{1}{2}", "1/2", "3", "3", None]).tally
        {'0.5': 3, '3': 2}
    """
    if isinstance(answers, str):
        raise InputError("vote takes a list of answers, not one string.")
    task = task or _MATH
    texts = [answer if isinstance(answer, str) else as_text(answer) for answer in answers]
    counts = Counter(texts)
    earliest = {spelling: place for place, spelling in enumerate(counts)}
    groups = _groups(task, tuple(sorted(counts, key=lambda spelling: (-counts[spelling], spelling))))
    if not groups:
        return Vote(None, False, {}, 0, (), ())

    def size(group: tuple[str, ...]) -> int:
        return sum(map(counts.__getitem__, group))

    ranked = sorted(groups, key=lambda group: (-size(group), min(map(earliest.__getitem__, group))))
    tally = {min(group, key=lambda spelling: (-counts[spelling], earliest[spelling])): size(group) for group in ranked}
    winner, (most, second, *_) = next(iter(tally)), [*tally.values(), 0]
    lead = most - second
    return Vote(
        winner=winner,
        settled=task.proves(winner) or (lead >= _SETTLING_LEAD and not task.violation(winner)),
        tally=tally,
        lead=lead,
        tied=tuple(name for name, votes in tally.items() if votes == most),
        members=tuple(place for place, text in enumerate(texts) if text in ranked[0]),
    )


def spellings(answers: Iterable[str | None], task: Task) -> dict[str | None, str]:
    """The commonest spelling of each answer. Empty answers, and those that break the task's rules, are left out."""
    counts = Counter(answer for answer in answers if answer and not task.violation(answer))
    groups = _groups(task, tuple(sorted(counts, key=lambda spelling: (-counts[spelling], spelling))))
    return {spelling: group[0] for group in groups for spelling in group}


def confidence(tally: Mapping[str, int]) -> float:
    """How sure a vote is of its winner, from 0 to 1, knowing nothing of the model: the rule of succession."""
    return (max(tally.values(), default=0) + 1) / (sum(tally.values()) + 2)
