"""A problem's votes, and how its answer came out of them."""

from collections import Counter
from dataclasses import dataclass

from metareason.evaluate.records import Record
from metareason.evaluate.report.figures import steps_of
from metareason.metrics import equivalent


@dataclass(frozen=True)
class Vote:
    """`count` attempts gave this answer, and code had a doubt about `doubted` of them."""

    answer: str
    count: int
    doubted: int
    chosen: bool


def votes_of(record: Record) -> list[Vote]:
    """The chosen answer, and then the others from the commonest down."""
    chosen = _group_of(record.answer or record.best_guess, record)
    finished = (step for step in steps_of(record) if step.kind == "solution")
    doubted = Counter(_group_of(step.answer, record) for step in finished if step.reason)
    votes = [Vote(answer, count, doubted[answer], answer == chosen) for answer, count in record.votes.items()]
    return sorted(votes, key=lambda vote: (not vote.chosen, -vote.count))


def explanation_of(record: Record, votes: list[Vote]) -> str:
    """What the counts alone do not say. Empty if the answer simply had the most votes."""
    if record.answer is None and not record.abstained:
        return "The program accepted none of these."
    said = ["The program held its best guess back, as it was not sure enough."] if record.abstained else []
    first, *rivals = votes
    if not first.chosen:
        said.append("The answer is none of these: the program reached it after the vote.")
    elif rivals and rivals[0].count >= first.count:
        said.append("The count is tied." if rivals[0].count == first.count else "Another answer has more votes.")
        said.append(_what_decided(record, first, rivals[0]))
    return " ".join(said)


def _what_decided(record: Record, chosen: Vote, rival: Vote) -> str:
    if "reviewer" in record.usage.roles:
        return "The reviewer compared the solutions and had a say."
    if rival.doubted > chosen.doubted:
        return "A doubted attempt counts for less, and each one's step gives the reason."
    if rival.count == chosen.count and "weigh" not in record.stopped:
        return "A tie goes to the earlier answer."
    return "The program does not weigh all attempts alike."


def _group_of(answer: str | None, record: Record) -> str | None:
    """The spelling that the tally has for an answer."""
    if answer is None or answer in record.votes:
        return answer
    return next((spelling for spelling in record.votes if equivalent(spelling, answer)), None)
