"""A report's figures as tables of text, which the terminal and the page both show."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from metareason.evaluate.records import Outcome
from metareason.evaluate.report.comparison import Report
from metareason.evaluate.report.figures import AtK, Figures, Score, natural_order

_MOST_PAIRS = 6
_NONE = "-"


@dataclass(frozen=True)
class Bar:
    """An interval that the page draws beside a row. All four are fractions of the drawing's width."""

    low: float
    value: float
    high: float
    zero: float | None = None


@dataclass(frozen=True)
class Row:
    """A row of cells about the run with the label `run`."""

    run: str
    cells: list[str]
    bar: Bar | None = None


@dataclass(frozen=True)
class Table:
    """A table whose first `names` columns hold words, and the rest numbers."""

    title: str
    columns: list[str]
    rows: list[Row] = field(default_factory=list)
    names: int = 1
    note: str = ""


def tables_of(report: Report) -> list[Table]:
    """The tables that have something to say, the accuracy first."""
    runs = report.runs
    tables = [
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
        Table("Runs", ["Run", "Model", "Data", "Folder"], [_source(run) for run in runs], names=4),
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


def _scored_row(label: str, names: list[str], score: Score, *more: str) -> Row:
    if score.accuracy is None or score.interval is None:
        return Row(label, [*names, _NONE, _NONE, _NONE, _number(score.tokens_per_problem), *more])
    low, high = score.interval
    cells = [f"{score.correct}/{score.scored}", percent(score.accuracy), _bounds(low, high)]
    return Row(label, [*names, *cells, _number(score.tokens_per_problem), *more], Bar(low, score.accuracy, high))


def _accuracy(runs: Sequence[Figures]) -> Table:
    rows, thinks = [], any(run.usage.reasoning_tokens for run in runs)
    for run in runs:
        spent = [_number(run.reasoning_tokens_per_problem)] * thinks
        spent += [_number(run.calls_per_problem, 1), dollars(run.cost_per_problem), _number(run.seconds_per_problem, 1)]
        rows.append(_scored_row(run.label, [run.label], run, *spent))
    columns = ["Run", "Right", "Accuracy", "95% interval", "Tokens", *["Thinking"] * thinks, "Calls", "Cost", "Seconds"]
    note = "Tokens, calls, cost and seconds are means per problem."
    if thinks:
        note += " Thinking is a part of the tokens."
    if any(run.problems < run.scored for run in runs):
        note += " In an interval, a problem's epochs and duplicates are one cluster."
    return Table("Accuracy", columns, rows, note=note)


def _epochs(runs: Sequence[Figures]) -> Table:
    def cells(chance: AtK) -> list[str]:
        return [percent(chance.accuracy), _bounds(*chance.interval)]

    rows = [
        Row(run.label, [run.label, str(passed.k), percent(run.accuracy), *cells(passed), *cells(voted)])
        for run in runs
        for passed, voted in zip(run.pass_at, run.majority_at, strict=True)
    ]
    note = "Of k epochs drawn at random, pass@k is the chance that one is right, and maj@k that their vote is."
    return Table("Epochs", ["Run", "k", "Mean", "pass@k", "95% interval", "maj@k", "95% interval"], rows, note=note)


def _confidence(runs: Sequence[Figures]) -> Table:
    rows = []
    for run in runs:
        if sure := run.confidence:
            calibrated = "yes" if sure.calibrated == sure.n else "in part" if sure.calibrated else "no"
            shares = map(percent, (sure.mean, sure.accuracy, sure.surer_half))
            cells = [calibrated, _number(sure.n), _number(sure.abstained), *shares, _number(sure.error, 3)]
            rows.append(Row(run.label, [run.label, *cells]))
    columns = ["Run", "Calibrated", "Guesses", "Abstained", "Confidence", "Right", "Surer half", "Calibration error"]
    note = "Over the best guesses, those held back included. A calibrated confidence was fitted to data beforehand."
    return Table("Confidence", columns, rows, names=2, note=note)


def _pairs(report: Report) -> Table:
    pairs, note = report.pairs, "In points, on the problems that both scored. Won: only the run was right."
    if len(pairs) > _MOST_PAIRS:
        pairs = list({pair.run: pair for pair in reversed(pairs)}.values())[::-1]
        note += " Each run is set against the first that shares its problems; --json has every pair."
    reach = max((abs(bound) for pair in pairs for bound in pair.interval), default=1)
    rows = []
    for pair in pairs:
        low, high = pair.interval
        cells = [pair.run, pair.against, *map(_number, (pair.n, pair.wins, pair.losses))]
        cells += [f"{pair.difference * 100:+.1f}", f"{low * 100:+.1f} to {high * 100:+.1f}"]
        rows.append(Row(pair.run, cells, Bar(*((x / reach + 1) / 2 for x in (low, pair.difference, high, 0)))))
    columns = ["Run", "Against", "Problems", "Won", "Lost", "Difference", "95% interval"]
    return Table("Paired differences", columns, rows, names=2, note=note)


def _further_scores(runs: Sequence[Figures]) -> Table:
    names = list(dict.fromkeys(name for run in runs for name in run.scores))
    rows = [Row(r.label, [r.label, *(percent(r.scores.get(name)) for name in names)]) for r in runs if r.scores]
    return Table("Further scores", ["Run", *map(_heading, names)], rows)


def _outcomes(runs: Sequence[Figures]) -> Table:
    rows = [Row(run.label, [run.label, *map(_number, run.outcomes.values())]) for run in runs]
    return Table("Outcomes", ["Run", *map(_heading, Outcome)], rows)


def _breakdown(kind: str, runs: dict[str, dict[str, Score]]) -> Table:
    rows = []
    for name in sorted(dict.fromkeys(name for groups in runs.values() for name in groups), key=natural_order):
        having = [label for label, groups in runs.items() if name in groups]
        rows += [_scored_row(label, [name if label == having[0] else "", label], runs[label][name]) for label in having]
    return Table(f"By {kind}", [_heading(kind), "Run", "Right", "Accuracy", "95% interval", "Tokens"], rows, names=2)


def _calculations(runs: Sequence[Figures]) -> Table:
    counts = {run.label: dict(run.calculations) for run in runs}
    rows = [Row(label, [label, *map(_number, row.values())]) for label, row in counts.items() if any(row.values())]
    note = "Accepted counts a tree's calculations. Rejections also count false equations in whole working."
    return Table("Calculations", ["Run", *map(_heading, counts[runs[0].label])], rows, note=note)


def _sequences(runs: Sequence[Figures]) -> Table:
    rows = [
        Row(run.label, [run.label, " > ".join(s.names), _number(s.n), percent(s.n / run.n), _number(s.correct)])
        for run in runs
        for s in run.sequences
    ]
    return Table("Commonest methodology sequences", ["Run", "Sequence", "Problems", "Share", "Right"], rows, names=2)


def _roles(runs: Sequence[Figures]) -> Table:
    rows = []
    for run in runs:
        for role, mean in run.by_role.items():
            tokens, used = mean.prompt_tokens + mean.completion_tokens, run.usage.roles[role]
            cells = [_number(mean.calls, 1), _number(mean.prompt_tokens), _number(mean.completion_tokens)]
            cells += [_number(mean.reasoning_tokens)]
            cells += [percent(tokens / run.tokens_per_problem if run.tokens_per_problem else None)]
            rows.append(Row(run.label, [run.label, role, *cells, _number(used.cut_off), _number(used.unparsable)]))
    note = "Calls and tokens are means per problem. Cut off and unparsable are counts of replies."
    columns = ["Run", "Role", "Calls", "Prompt", "Completion", "Thinking", "Share", "Cut off", "Unparsable"]
    return Table("Tokens by role", columns, rows, names=2, note=note)


def _totals(runs: Sequence[Figures]) -> Table:
    rows = []
    for run in runs:
        needed = [_number(run.usage.calls), _number(run.usage.tokens), dollars(run.usage.cost), _number(run.seconds)]
        rows.append(Row(run.label, [run.label, *needed, _number(run.paid.tokens), dollars(run.paid.cost)]))
    note = "Paid leaves out replies from the cache, and includes the judge and earlier tries."
    return Table("Totals", ["Run", "Calls", "Tokens", "Cost", "Seconds", "Paid tokens", "Paid cost"], rows, note=note)


def _source(run: Figures) -> Row:
    return Row(run.label, [run.label, run.model or _NONE, run.data or _NONE, run.folder])


def _heading(name: str) -> str:
    return name.replace("_", " ").capitalize()
