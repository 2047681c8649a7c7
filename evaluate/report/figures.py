"""The figures of one run. Their fields are the JSON that `metareason report --json` prints."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from pydantic import BaseModel

from metareason.evaluate.epochs import cluster_of, majority_at, mean_accuracy, pass_at, sizes_to_show
from metareason.evaluate.reading import Run
from metareason.evaluate.records import Outcome, Record
from metareason.evaluate.report.confidence import Confidence, confidence_of
from metareason.evaluate.statistics import Interval, Mean
from metareason.evaluate.totals import Totals
from metareason.programs.core.steps import Step
from metareason.runtime.usage import Usage

_MOST_SEQUENCES = 5


class Score(BaseModel):
    """How `n` records went. `accuracy` is `correct` over `scored`, which are of so many distinct `problems`.

    The means leave out errors too.
    """

    n: int
    problems: int
    scored: int
    correct: int
    accuracy: float | None
    interval: Interval | None
    tokens_per_problem: float | None
    reasoning_tokens_per_problem: float | None
    calls_per_problem: float | None
    cost_per_problem: float | None
    seconds_per_problem: float | None


class RoleMeans(BaseModel):
    """What one role needed for a problem, on average."""

    calls: float
    prompt_tokens: float
    completion_tokens: float
    reasoning_tokens: float


class AtK(BaseModel):
    """The chance that one of `k` epochs is right (pass@k), or that their vote is (maj@k)."""

    k: int
    accuracy: float
    interval: Interval


class Calculations(BaseModel):
    """How many tries were rejected, and how the steps that had one were put right."""

    accepted: int = 0
    rejected_by_code: int = 0
    rejected_by_evaluator: int = 0
    repaired_by_code: int = 0
    repaired_by_retry: int = 0
    repaired_by_fixer: int = 0


class MethodologySequence(BaseModel):
    """How many problems took a sequence, and how many of those were right."""

    names: list[str]
    n: int
    correct: int


class Figures(Score):
    """All that a report says of one run."""

    label: str
    folder: str
    program: str
    settings: dict[str, Any]
    model: str | None
    data: str
    grader: str
    epochs: int
    pass_at: list[AtK]
    majority_at: list[AtK]
    confidence: Confidence | None
    unfinished: int
    trained_on: int
    outcomes: dict[Outcome, int]
    judged: int
    scores: dict[str, float]
    usage: Usage
    judge_usage: Usage
    paid: Usage
    seconds: float
    by_role: dict[str, RoleMeans]
    by_subject: dict[str, Score]
    by_level: dict[str, Score]
    calculations: Calculations
    sequences: list[MethodologySequence]


def is_done(record: Record | None) -> bool:
    """Whether the program got to the end of the problem."""
    return record is not None and record.outcome is not Outcome.ERROR


def figures_of(run: Run, label: str, records: Sequence[Record]) -> Figures:
    """The figures of these records of the run."""
    totals = Totals.of(records)
    return Figures(
        **dict(_score(records)),
        label=label,
        folder=str(run.folder),
        program=run.header.program,
        settings=run.header.settings,
        model=run.header.model.name if run.header.model else None,
        data=run.header.data,
        grader=run.header.grader,
        epochs=run.header.epochs,
        pass_at=_at_each_k(pass_at, records, run.header.epochs),
        majority_at=_at_each_k(majority_at, records, run.header.epochs),
        confidence=confidence_of(records),
        unfinished=run.header.n * run.header.epochs - len(run.records),
        trained_on=run.header.trained_on,
        outcomes={outcome: totals.outcomes[outcome] for outcome in Outcome},
        judged=totals.judged,
        scores=totals.scores,
        usage=totals.usage,
        judge_usage=totals.judge_usage,
        paid=sum((record.paid for record in records), Usage()),
        seconds=sum(record.seconds for record in records),
        by_role=_role_means([record for record in records if is_done(record)]),
        by_subject=_score_by("subject", records),
        by_level=_score_by("level", records),
        calculations=_calculations(records),
        sequences=_commonest_sequences(records),
    )


def natural_order(name: str) -> list[str]:
    """A sort key that puts level 2 before level 10."""
    return [part.zfill(20) if part.isdigit() else part.casefold() for part in re.split(r"(\d+)", name)]


def steps_of(record: Record) -> Iterator[Step]:
    """Every step of a record, at any depth."""
    return (step for root in record.steps for step in root.walk())


def _score(records: Sequence[Record]) -> Score:
    done = [record for record in records if is_done(record)]

    def mean(values: Sequence[float]) -> float | None:
        return sum(values) / len(done) if values else None

    scored = sum(record.scored for record in records)
    correct = sum(record.outcome is Outcome.RIGHT for record in records)
    return Score(
        n=len(records),
        problems=len({cluster_of(record) for record in records if record.scored}),
        scored=scored,
        correct=correct,
        accuracy=correct / scored if scored else None,
        interval=Interval(*mean_accuracy(records)[1:]) if scored else None,
        tokens_per_problem=mean([record.usage.tokens for record in done]),
        reasoning_tokens_per_problem=mean([record.usage.reasoning_tokens for record in done]),
        calls_per_problem=mean([record.usage.calls for record in done]),
        cost_per_problem=mean([record.usage.cost for record in done if record.usage.cost is not None]),
        seconds_per_problem=mean([record.seconds for record in done]),
    )


def _at_each_k(
    chance: Callable[[Sequence[Record], int], Mean | None], records: Sequence[Record], epochs: int
) -> list[AtK]:
    means = {k: chance(records, k) for k in sizes_to_show(epochs)}
    return [AtK(k=k, accuracy=at.mean, interval=Interval(at.low, at.high)) for k, at in means.items() if at]


def _score_by(field: str, records: Sequence[Record]) -> dict[str, Score]:
    groups = defaultdict(list)
    for record in records:
        if name := getattr(record, field):
            groups[name].append(record)
    return {name: _score(groups[name]) for name in sorted(groups, key=natural_order)}


def _role_means(records: Sequence[Record]) -> dict[str, RoleMeans]:
    roles = sum((record.usage for record in records), Usage()).roles
    return {
        name: RoleMeans(**{field: getattr(roles[name], field) / len(records) for field in RoleMeans.model_fields})
        for name in sorted(roles, key=lambda name: -roles[name].tokens)
    }


def _calculations(records: Sequence[Record]) -> Calculations:
    counts: Counter[str] = Counter()
    for step in (step for record in records for step in steps_of(record)):
        for tried in step.rejected:
            counts[f"rejected_by_{tried.by}"] += 1
            if tried.repaired:
                # Older records do not say who changed it. In a calculation, only code could have.
                by_code = tried.changed_by == "code" or step.kind == "calculation"
                counts["repaired_by_code"] += by_code
                counts["repaired_by_retry"] += tried.changed_by == "model"
        if step.kind == "calculation":
            counts["accepted"] += 1
            if step.verdict == "fixer":
                counts["repaired_by_fixer"] += 1
            elif step.rejected and not step.rejected[-1].repaired:
                counts["repaired_by_retry"] += 1
    return Calculations(**counts)


def _commonest_sequences(records: Sequence[Record]) -> list[MethodologySequence]:
    taken: Counter[tuple[str, ...]] = Counter()
    right: Counter[tuple[str, ...]] = Counter()
    for record in records:
        # A program that runs the loop in several branches has a sequence in each. A finished node also ends one.
        siblings = [record.steps, *(step.children for step in steps_of(record))]
        branches = (branch for steps in siblings for _, branch in groupby(steps, lambda step: step.kind == "solution"))
        sequences = (tuple(step.name for step in steps if step.kind == "methodology") for steps in branches)
        for names in dict.fromkeys(filter(None, sequences)):
            taken[names] += 1
            right[names] += record.outcome is Outcome.RIGHT
    commonest = taken.most_common(_MOST_SEQUENCES)
    return [MethodologySequence(names=list(names), n=n, correct=right[names]) for names, n in commonest]
