"""A report's figures as tables of text, which the terminal and the page both show."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from metareason.evaluate.records import METRIC, Outcome
from metareason.evaluate.report.comparison import Pair, Report
from metareason.evaluate.report.figures import AtK, GroupFigures, RunFigures, natural_order

_MOST_PAIRS = 6
_NONE = "-"


@dataclass(frozen=True)
class IntervalBar:
    """An interval that the page draws beside a row. All four are fractions of the drawing's width."""

    low: float
    value: float
    high: float
    zero: float | None = None


@dataclass(frozen=True)
class ReportRow:
    """A row of cells about the run labelled `run`. `links` has the page's address for the cells of some columns."""

    run: str
    cells: list[str]
    bar: IntervalBar | None = None
    links: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ReportTable:
    """A table whose first `names` columns hold words, and the rest numbers."""

    title: str
    columns: list[str]
    rows: list[ReportRow]
    names: int = 1
    note: str = ""


def tables_of(report: Report) -> list[ReportTable]:
    """Build the report's tables, the accuracy first. A table with no rows is left out."""
    runs = report.runs
    tables = [
        _mean_scores(runs),
        _accuracy(runs),
        _pairs(report),
        _epochs(runs),
        _confidence(runs),
        _further_scores(runs),
        _outcomes(runs),
        _breakdown("subject", {run.label: run.by_subject for run in runs}),
        _breakdown("level", {run.label: run.by_level for run in runs}),
        _calculations(runs),
        _sequences(runs),
        _roles(runs),
        _totals(runs),
        _sources(runs),
    ]
    return [table for table in tables if table.rows]


def percent(share: float | None) -> str:
    """A share of 1 as a percentage."""
    return _NONE if share is None else f"{share:.1%}"


def _number(value: float | None, places: int = 0) -> str:
    return _NONE if value is None else f"{value:,.{places}f}"


def dollars(cost: float | None) -> str:
    """A cost, with enough places to show it."""
    return _NONE if cost is None else f"${cost:,.{2 if cost >= 1 or not cost else 4 if cost >= 0.001 else 6}f}"


def _bounds(low: float, high: float) -> str:
    return f"{low * 100:.1f} to {high * 100:.1f}"


def _scored_row(label: str, names: list[str], score: GroupFigures, *more: str) -> ReportRow:
    if score.accuracy is None or score.interval is None:
        return ReportRow(label, [*names, _NONE, _NONE, _NONE, _number(score.tokens_per_problem), *more])
    low, high = score.interval
    cells = [f"{score.correct}/{score.scored}", percent(score.accuracy), _bounds(low, high)]
    return ReportRow(
        label, [*names, *cells, _number(score.tokens_per_problem), *more], IntervalBar(low, score.accuracy, high)
    )


def _mean_scores(runs: Sequence[RunFigures]) -> ReportTable:
    rows = []
    for run in runs:
        if METRIC in run.scores and run.score_interval:
            cells = [_number(run.scored), f"{run.score:.4g}", "{:.4g} to {:.4g}".format(*run.score_interval)]
            rows.append(ReportRow(run.label, [run.label, *cells, _number(run.tokens_per_problem)]))
    note = "The mean of the metric. A problem with no answer scores 0, or the run's lowest score if that is negative."
    return ReportTable("Score", ["Run", "Problems", "Mean", "95% interval", "Tokens"], rows, note=note)


def _accuracy(runs: Sequence[RunFigures]) -> ReportTable:
    rows, thinks = [], any(run.usage.reasoning_tokens for run in runs)
    for run in runs:
        spent = [_number(run.reasoning_tokens_per_problem)] * thinks
        spent += [_number(run.calls_per_problem, 1), dollars(run.cost_per_problem), _number(run.seconds_per_problem, 1)]
        rows.append(_scored_row(run.label, [run.label], run, *spent))
    columns = ["Run", "Right", "Accuracy", "95% interval", "Tokens", *["Thinking"] * thinks, "Calls", "Cost", "Seconds"]
    note = "Tokens, calls, cost and seconds are means per problem."
    if any(run.outcomes[Outcome.ERROR] for run in runs):
        note += " Errors count as not right, and are left out of these means."
    if thinks:
        note += " Thinking is a part of the tokens."
    if any(run.problems < run.scored for run in runs):
        note += " In an interval, a problem's epochs and duplicates are one cluster."
    return ReportTable("Accuracy", columns, rows, note=note)


def _epochs(runs: Sequence[RunFigures]) -> ReportTable:
    def cells(chance: AtK) -> list[str]:
        return [percent(chance.accuracy), _bounds(*chance.interval)]

    rows = [
        ReportRow(run.label, [run.label, str(passed.k), percent(run.accuracy), *cells(passed), *cells(voted)])
        for run in runs
        for passed, voted in zip(run.pass_at, run.majority_at, strict=True)
    ]
    note = "Of k epochs drawn at random, pass@k is the chance that one is right, and maj@k that their vote is."
    return ReportTable(
        "Epochs", ["Run", "k", "Mean", "pass@k", "95% interval", "maj@k", "95% interval"], rows, note=note
    )


def _confidence(runs: Sequence[RunFigures]) -> ReportTable:
    rows = []
    for run in runs:
        if sure := run.confidence:
            calibrated = "yes" if sure.calibrated == sure.n else "in part" if sure.calibrated else "no"
            shares = map(percent, (sure.mean, sure.accuracy, sure.surer_half))
            cells = [calibrated, _number(sure.n), _number(sure.abstained), *shares, _number(sure.error, 3)]
            rows.append(ReportRow(run.label, [run.label, *cells]))
    columns = ["Run", "Calibrated", "Guesses", "Abstained", "Confidence", "Guesses right"]
    columns += ["Surer half", "Calibration error"]
    note = (
        "A guess is an answer with a confidence, even one that was held back. "
        "Surer half is the accuracy on the half of the problems where the run was surest. "
        "Calibration error is the mean gap between confidence and accuracy: 0 is perfect, and 0.1 is ten points off. "
        "A calibrated confidence was fitted to data beforehand."
    )
    return ReportTable("Confidence", columns, rows, names=2, note=note)


def _pairs(report: Report) -> ReportTable:
    pairs = report.pairs
    in_points = all(run.accuracy is not None for run in report.runs if run.scored)
    note = (
        f"In {'points' if in_points else 'the units of the metric'}, on the problems that both scored. "
        "Won: the run scored higher. Lost: the other did. "
        "An interval that spans 0 means that these problems do not show which run is better. "
        "Tokens is how many times the other's tokens the run needed."
    )
    if len(pairs) > _MOST_PAIRS:
        pairs = _main_pairs(report)
        note += " Shown are the two best runs, and each against the first that shares its problems; --json has all."
    numbers = {run.label: number for number, run in enumerate(report.runs, 1)}
    reach = max((abs(bound) for pair in pairs for bound in pair.interval), default=1)
    rows = []
    for pair in pairs:
        low, high = pair.interval
        cells = [pair.run, pair.against, *map(_number, (pair.n, pair.wins, pair.losses))]
        shown = [f"{gain * 100:+.1f}" if in_points else f"{gain:+.4g}" for gain in (pair.difference, low, high)]
        cells += [shown[0], " to ".join(shown[1:]), _NONE if pair.token_ratio is None else f"{pair.token_ratio:,.2f}x"]
        bar = IntervalBar(*((x / reach + 1) / 2 for x in (low, pair.difference, high, 0)))
        address = f"#?run={numbers[pair.run]}&against={numbers[pair.against]}&show="
        rows.append(ReportRow(pair.run, cells, bar, {"Won": f"{address}won", "Lost": f"{address}lost"}))
    columns = ["Run", "Against", "Problems", "Won", "Lost", "Difference", "95% interval", "Tokens"]
    return ReportTable("Paired differences", columns, rows, names=2, note=note)


def _main_pairs(report: Report) -> list[Pair]:
    """Choose the pair of the two most accurate runs, and then each run's first pair."""
    accuracies = {run.label: run.score or 0 for run in report.runs}
    best = max(report.pairs, key=lambda pair: sorted([accuracies[pair.run], accuracies[pair.against]]))
    firsts: dict[str, Pair] = {}
    for pair in report.pairs:
        firsts.setdefault(pair.run, pair)
    return [best, *(pair for pair in firsts.values() if pair is not best)]


def _further_scores(runs: Sequence[RunFigures]) -> ReportTable:
    names = list(dict.fromkeys(name for run in runs for name in run.scores if name != METRIC))
    having = [run for run in runs if run.scores.keys() & names]
    rows = [ReportRow(run.label, [run.label, *(percent(run.scores.get(name)) for name in names)]) for run in having]
    return ReportTable("Further scores", ["Run", *map(_heading, names)], rows)


def _outcomes(runs: Sequence[RunFigures]) -> ReportTable:
    rows = [ReportRow(run.label, [run.label, *map(_number, run.outcomes.values())]) for run in runs]
    return ReportTable("Outcomes", ["Run", *map(_heading, Outcome)], rows)


def _breakdown(kind: str, runs: dict[str, dict[str, GroupFigures]]) -> ReportTable:
    rows = []
    for name in sorted(dict.fromkeys(name for groups in runs.values() for name in groups), key=natural_order):
        having = [label for label, groups in runs.items() if name in groups]
        rows += [_scored_row(label, [name if label == having[0] else "", label], runs[label][name]) for label in having]
    return ReportTable(
        f"By {kind}", [_heading(kind), "Run", "Right", "Accuracy", "95% interval", "Tokens"], rows, names=2
    )


def _calculations(runs: Sequence[RunFigures]) -> ReportTable:
    counts = {run.label: dict(run.calculations) for run in runs}
    note = "Accepted counts a tree's calculations. Rejections also count false equations in whole working."
    note += " A repair is a step that held in the end."
    if any(run.calculations.repaired_by_unknown for run in runs):
        note += " Older runs did not always record who made it."
    else:
        for row in counts.values():
            del row["repaired_by_unknown"]
    rows = [ReportRow(run, [run, *map(_number, row.values())]) for run, row in counts.items() if any(row.values())]
    return ReportTable("Calculations", ["Run", *map(_heading, counts[runs[0].label])], rows, note=note)


def _sequences(runs: Sequence[RunFigures]) -> ReportTable:
    rows = [
        ReportRow(run.label, [run.label, " > ".join(s.names), _number(s.n), percent(s.n / run.n), _number(s.correct)])
        for run in runs
        for s in run.sequences
    ]
    return ReportTable(
        "Commonest methodology sequences", ["Run", "Sequence", "Problems", "Share", "Right"], rows, names=2
    )


def _roles(runs: Sequence[RunFigures]) -> ReportTable:
    rows = []
    for run in runs:
        for role, mean in run.by_role.items():
            tokens, used = mean.prompt_tokens + mean.completion_tokens, run.usage.roles[role]
            cells = [_number(mean.calls, 1), _number(mean.prompt_tokens), _number(mean.completion_tokens)]
            cells += [_number(mean.reasoning_tokens)]
            cells += [percent(tokens / run.tokens_per_problem if run.tokens_per_problem else None)]
            rows.append(
                ReportRow(run.label, [run.label, role, *cells, _number(used.cut_off), _number(used.unparsable)])
            )
    note = "Calls and tokens are means per problem. Cut off and unparsable are counts of replies."
    columns = ["Run", "Role", "Calls", "Prompt", "Completion", "Thinking", "Share", "Cut off", "Unparsable"]
    return ReportTable("Tokens by role", columns, rows, names=2, note=note)


def _totals(runs: Sequence[RunFigures]) -> ReportTable:
    rows = []
    for run in runs:
        needed = [_number(run.usage.calls), _number(run.usage.tokens), dollars(run.usage.cost), _number(run.seconds)]
        rows.append(ReportRow(run.label, [run.label, *needed, _number(run.paid.tokens), dollars(run.paid.cost)]))
    note = "Paid leaves out replies from the cache, and includes the judge and earlier tries."
    return ReportTable(
        "Totals", ["Run", "Calls", "Tokens", "Cost", "Seconds", "Paid tokens", "Paid cost"], rows, note=note
    )


def _sources(runs: Sequence[RunFigures]) -> ReportTable:
    rows = [ReportRow(run.label, [run.label, run.model or _NONE, run.data or _NONE, run.folder]) for run in runs]
    return ReportTable("Runs", ["Run", "Model", "Data", "Folder"], rows, names=4)


def _heading(name: str) -> str:
    return name.replace("_", " ").capitalize()
