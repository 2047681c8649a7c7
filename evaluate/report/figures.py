"""The figures of one run. Their fields are the JSON that `metareason report --json` prints."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from pydantic import BaseModel

from metareason.evaluate.epochs import cluster_of, majority_at, mean_accuracy, mean_score, pass_at, sizes_to_show
from metareason.evaluate.reading import Run
from metareason.evaluate.records import Outcome, Record
from metareason.evaluate.report.confidence import Confidence, confidence_of
from metareason.evaluate.statistics import Interval, Mean
from metareason.evaluate.totals import Totals
from metareason.programs.core.steps import Step
from metareason.runtime.usage import Usage

_MOST_SEQUENCES = 5


class GroupFigures(BaseModel):
    """The accuracy and the mean spending of a group of `n` records, such as a run or one of its subjects.

    `accuracy` is `correct` over `scored`, where an error counts as not right. `problems` is how many of the scored
    problems are distinct. The means leave out errors, since a run that fails early would otherwise look cheap.
    `score` is the mean of the metric, or without one the accuracy. A metric that goes beyond 0 to 1 has no accuracy.
    """

    n: int
    problems: int
    scored: int
    correct: int
    accuracy: float | None
    interval: Interval | None
    score: float | None
    score_interval: Interval | None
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
    """How many tries were rejected, and who repaired the steps that held in the end. A step is repaired only once.

    Records of release 0.3 and before do not always say who repaired a step, which is then `repaired_by_unknown`.
    """

    accepted: int = 0
    rejected_by_code: int = 0
    rejected_by_evaluator: int = 0
    repaired_by_code: int = 0
    repaired_by_retry: int = 0
    repaired_by_fixer: int = 0
    repaired_by_unknown: int = 0


class MethodologySequence(BaseModel):
    """How many problems took a sequence, and how many of those were right."""

    names: list[str]
    n: int
    correct: int


class RunFigures(GroupFigures):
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
    by_subject: dict[str, GroupFigures]
    by_level: dict[str, GroupFigures]
    calculations: Calculations
    sequences: list[MethodologySequence]


def figures_of(run: Run, label: str, records: Sequence[Record]) -> RunFigures:
    """Compute a run's figures over `records`, which may be only some of its records."""
    totals = Totals.of(records)
    return RunFigures(
        **dict(_group_figures(records)),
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
        paid=totals.paid,
        seconds=sum(record.seconds for record in records),
        by_role=_role_means(_without_errors(records)),
        by_subject=_figures_by("subject", records),
        by_level=_figures_by("level", records),
        calculations=_calculations(records),
        sequences=_commonest_sequences(records),
    )


def natural_order(name: str) -> list[str]:
    """A sort key that puts level 2 before level 10."""
    return [part.zfill(20) if part.isdigit() else part.casefold() for part in re.split(r"(\d+)", name)]


def steps_of(record: Record) -> Iterator[Step]:
    """Every step of a record, at any depth."""
    return (step for root in record.steps for step in root.walk())


def _without_errors(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.outcome is not Outcome.ERROR]


def _group_figures(records: Sequence[Record]) -> GroupFigures:
    done = _without_errors(records)

    def mean(values: Sequence[float]) -> float | None:
        return sum(values) / len(done) if values else None

    scored = sum(record.scored for record in records)
    correct = sum(record.outcome is Outcome.RIGHT for record in records)
    accuracy, (score, low, high) = Totals.of(records).accuracy, mean_score(records)
    return GroupFigures(
        n=len(records),
        problems=len({cluster_of(record) for record in records if record.scored}),
        scored=scored,
        correct=correct,
        accuracy=accuracy,
        interval=None if accuracy is None else Interval(*mean_accuracy(records)[1:]),
        score=score if scored else None,
        score_interval=Interval(low, high) if scored else None,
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


def _figures_by(field: str, records: Sequence[Record]) -> dict[str, GroupFigures]:
    groups = defaultdict(list)
    for record in records:
        if name := getattr(record, field):
            groups[name].append(record)
    return {name: _group_figures(groups[name]) for name in sorted(groups, key=natural_order)}


def _role_means(records: Sequence[Record]) -> dict[str, RoleMeans]:
    roles = sum((record.usage for record in records), Usage()).roles
    return {
        name: RoleMeans(**{field: getattr(roles[name], field) / len(records) for field in RoleMeans.model_fields})
        for name in sorted(roles, key=lambda name: -roles[name].tokens)
    }


def _calculations(records: Sequence[Record]) -> Calculations:
    counts: Counter[str] = Counter()
    for step in (step for record in records for step in steps_of(record)):
        counts.update(f"rejected_by_{tried.by}" for tried in step.rejected)
        counts["accepted"] += step.kind == "calculation"
        if repairer := _repairer(step):
            counts[f"repaired_by_{repairer}"] += 1
    return Calculations(**counts)


def _repairer(step: Step) -> str | None:
    """Name what made a step hold after its last rejection. None if it had no rejection, or never held."""
    if not step.rejected:
        return None
    last = step.rejected[-1]
    if step.kind == "calculation":
        # A calculation is kept only if it holds, and code alone changes one in place.
        if last.repaired:
            return "code"
        return "fixer" if step.verdict == "fixer" else "retry"
    return {"code": "code", "model": "retry", None: "unknown"}[last.changed_by] if last.repaired else None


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
