"""A problem's votes, and how its answer came out of them."""

from collections import Counter
from dataclasses import dataclass

from metareason.evaluate.records import Record
from metareason.evaluate.report.figures import steps_of
from metareason.metrics import equivalent

_WITHDRAWN = (
    "A withdrawn answer is one that the model changed when told of a fault. It is in the count, "
    "though auto gives it only half the weight."
)


@dataclass(frozen=True)
class Vote:
    """`count` attempts gave this answer, of which `withdrawn` then changed it. Code doubted `doubted` of the rest."""

    answer: str
    count: int
    doubted: int
    withdrawn: int
    chosen: bool


def votes_of(record: Record) -> list[Vote]:
    """The chosen answer, and then the others from the commonest down."""
    chosen = _group_of(record.answer or record.best_guess, record)
    finished = [step for step in steps_of(record) if step.kind == "solution"]
    first_tries = {id(child) for step in finished for child in step.children}
    withdrawn = Counter(_group_of(step.answer, record) for step in finished if id(step) in first_tries)
    doubted = Counter(
        _group_of(step.answer, record) for step in finished if step.reason and id(step) not in first_tries
    )
    votes = [
        Vote(answer, count, doubted[answer], withdrawn[answer], answer == chosen)
        for answer, count in record.votes.items()
    ]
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
        said.append(_what_decided(record, tied=rivals[0].count == first.count))
    if any(vote.withdrawn for vote in votes):
        said.append(_WITHDRAWN)
    return " ".join(said)


def _what_decided(record: Record, tied: bool) -> str:
    """Only what the record shows. `Auto` gives its reason in `stopped`, and a plain vote only says "finished"."""
    if "the answer was proved" in record.stopped:
        return "This one was proved."
    if "its votes weigh" in record.stopped:
        return "This one's votes weigh more: see why it stopped."
    if "a tie goes to the earlier answer" in record.stopped:
        return "The weights are equal, and a tie goes to the earlier answer."
    if "reviewer" in record.usage.roles:
        return "The reviewer was asked to choose."
    if tied and record.stopped == "finished" and _came_first(record):
        return "The earlier answer was taken."
    return "The record does not say what decided."


def _came_first(record: Record) -> bool:
    """Whether the answer was given before every other with as many votes."""
    chosen = _group_of(record.answer or record.best_guess, record)
    given = (_group_of(step.answer, record) for step in steps_of(record) if step.kind == "solution")
    most = max(record.votes.values())
    return chosen == next((answer for answer in given if answer and record.votes.get(answer) == most), None)


def _group_of(answer: str | None, record: Record) -> str | None:
    """The spelling that the tally has for an answer."""
    if answer is None or answer in record.votes:
        return answer
    return next((spelling for spelling in record.votes if equivalent(spelling, answer)), None)
