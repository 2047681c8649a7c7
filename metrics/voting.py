"""Grouping equal answers, and counting them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, TypeVar

from metareason.metrics.answers.equality import as_text
from metareason.metrics.tasks import MathTask, Task
from metareason.runtime.errors import InputError

SETTLING_LEAD = 3
_MATH = MathTask()

Answer = TypeVar("Answer", bound=Hashable)


class Tally(Generic[Answer]):
    """The count behind every vote, live or replayed. Equal answers must be spelled alike.

    Attributes:
        votes: How many votes each answer has.
        weights: The sum of their weights.
    """

    def __init__(self) -> None:
        self.votes: dict[Answer, int] = {}
        self.weights: dict[Answer, float] = {}
        self._cast = 0
        self._weight = 0.0

    def add(self, answer: Answer, weight: float = 1.0) -> None:
        """Cast one vote."""
        self.votes[answer] = self.votes.get(answer, 0) + 1
        self.weights[answer] = self.weights.get(answer, 0.0) + weight
        self._cast += 1
        self._weight += weight

    def ranking(self) -> list[Answer]:
        """The answers, heaviest first. A tie goes to the one that was voted for first."""
        return sorted(self.weights, key=self.weights.__getitem__, reverse=True)

    def score(self, answer: Answer) -> float:
        """The weight of an answer's votes, where an average vote weighs 1."""
        return self.weights[answer] * self._cast / (self._weight or 1)

    def leader(self) -> tuple[Answer, float]:
        """The heaviest answer, and its score less the runner-up's."""
        ranking = self.ranking()
        runner_up = self.score(ranking[1]) if len(ranking) > 1 else 0
        return ranking[0], self.score(ranking[0]) - runner_up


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
    given = [text for text in texts if not task.is_blank(text)]
    common = spellings([text for text in given if not task.violation(text)] or given, task)
    if not common:
        return Vote(None, False, {}, 0, (), ())
    tally = Tally[str]()
    for text in texts:
        if text in common:
            tally.add(common[text])
    winner, lead = tally.leader()
    return Vote(
        winner=winner,
        settled=task.proves(winner) or (lead >= SETTLING_LEAD and not task.violation(winner)),
        tally={answer: tally.votes[answer] for answer in tally.ranking()},
        lead=round(lead),
        tied=tuple(answer for answer, votes in tally.votes.items() if votes == tally.votes[winner]),
        members=tuple(place for place, text in enumerate(texts) if common.get(text) == winner),
    )


def spellings(answers: Sequence[str], task: Task) -> dict[str, str]:
    """For each answer, the commonest spelling among those that equal it, or the earliest of several."""
    counts = Counter(answers)
    common: dict[str, str] = {}
    for group in _groups(task, tuple(sorted(counts, key=lambda spelling: (-counts[spelling], spelling)))):
        name = min(group, key=lambda spelling: (-counts[spelling], answers.index(spelling)))
        common |= dict.fromkeys(group, name)
    return common


@lru_cache(maxsize=256)
def _groups(task: Task, answers: tuple[str, ...]) -> list[list[str]]:
    """Put each answer in the first group that it equals throughout.

    Equality is not transitive: "5" equals both "5 m" and "5 cm", which must not share a group.
    """
    groups: list[list[str]] = []
    for answer in answers:
        group = next((group for group in groups if all(task.same(other, answer) for other in group)), None)
        if group:
            group.append(answer)
        else:
            groups.append([answer])
    return groups
