"""A problem's votes, and how its answer came out of them."""

from collections import Counter
from dataclasses import dataclass

from metareason.evaluate.records import Record
from metareason.evaluate.report.figures import steps_of
from metareason.metrics import equivalent
from metareason.programs.core.steps import finished_nodes


@dataclass(frozen=True)
class AnswerVotes:
    """An answer's line in the tally.

    Attributes:
        count: How many attempts voted for it.
        doubted: How many of those votes code doubted.
        withdrawn: How many other attempts gave it and then withdrew it. They cast no vote.
    """

    answer: str
    count: int
    doubted: int
    withdrawn: int
    chosen: bool


def votes_of(record: Record) -> list[AnswerVotes]:
    """List the chosen answer, and then the others from the commonest down."""
    if not record.votes:
        return []
    chosen = _spelling_in_tally(record.answer or record.best_guess, record)
    withdrawals = [step.withdrawn for step in steps_of(record) if step.withdrawn]
    withdrawn = Counter(_spelling_in_tally(step.answer, record) for step in withdrawals if step.answer)
    doubted = Counter(_spelling_in_tally(step.answer, record) for step in finished_nodes(record.steps) if step.reason)
    counts = Counter(record.votes)
    if _counted_withdrawn(record):
        counts -= withdrawn
    votes = [
        AnswerVotes(answer, counts[answer], doubted[answer], withdrawn[answer], answer == chosen)
        for answer in record.votes | withdrawn
    ]
    return sorted(votes, key=lambda vote: (not vote.chosen, -vote.count))


def explanation_of(record: Record, votes: list[AnswerVotes]) -> str:
    """Explain how the answer came out of the votes. The text is empty if it simply had the most."""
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
        said.append("A withdrawn answer is one that the model changed when told of a fault. It casts no vote.")
        if _counted_withdrawn(record):
            said.append("The release that made this run still counted it.")
    return " ".join(said)


def _counted_withdrawn(record: Record) -> bool:
    """Whether the stored votes include withdrawn answers, as in release 0.3, whose records have no stop reason."""
    return record.stop_reason is None


def _spelling_in_tally(answer: str | None, record: Record) -> str:
    """Find the spelling under which the record's votes count an answer, or else return the answer itself."""
    if answer is None or answer in record.votes:
        return answer or ""
    return next((spelling for spelling in record.votes if equivalent(spelling, answer)), answer)
