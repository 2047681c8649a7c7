"""A problem's votes, and how its answer came out of them."""

from collections import Counter
from dataclasses import dataclass

from metareason.evaluate.records import Record
from metareason.evaluate.report.figures import steps_of
from metareason.metrics import equivalent
from metareason.programs.core.steps import finished_nodes


@dataclass(frozen=True)
class Vote:
    """`count` attempts voted for this answer, and code doubted `doubted` of them. `withdrawn` others took it back."""

    answer: str
    count: int
    doubted: int
    withdrawn: int
    chosen: bool


def votes_of(record: Record) -> list[Vote]:
    """The chosen answer, and then the others from the commonest down."""
    chosen = _group_of(record.answer or record.best_guess, record)
    taken_back = [step.withdrawn.answer for step in steps_of(record) if step.withdrawn]
    withdrawn = Counter(_group_of(answer, record) or answer for answer in taken_back)
    doubted = Counter(_group_of(step.answer, record) for step in finished_nodes(record.steps) if step.reason)
    counts = dict.fromkeys(filter(None, withdrawn), 0) | record.votes if record.votes else {}
    votes = [Vote(answer, n, doubted[answer], withdrawn[answer], answer == chosen) for answer, n in counts.items()]
    return sorted(votes, key=lambda vote: (not vote.chosen, -vote.count))


def explanation_of(record: Record, votes: list[Vote]) -> str:
    """What the counts alone do not say. Empty if the answer simply had the most votes."""
    if record.answer is None and not record.abstained:
        return "The program accepted none of these."
    said = ["The program held its best guess back, as it was not sure enough."] if record.abstained else []
    first, *rivals = votes
    if not first.chosen:
        said.append("The answer is none of these.")
    elif rivals and rivals[0].count >= first.count:
        said.append("The count is tied." if rivals[0].count == first.count else "Another answer has more votes.")
        if record.decision:
            said.append(f"{record.decision[0].upper()}{record.decision[1:]}.")
    if any(vote.withdrawn for vote in votes):
        said.append("A withdrawn answer is one that the model changed when told of a fault.")
    return " ".join(said)


def _group_of(answer: str | None, record: Record) -> str | None:
    """The spelling that the tally has for an answer."""
    if answer is None or answer in record.votes:
        return answer
    return next((spelling for spelling in record.votes if equivalent(spelling, answer)), None)
