"""A run's totals, as text and as JSON."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from typing import Any

from pydantic_core import to_jsonable_python

from metareason.cli import plain
from metareason.cli.display import describe_usage
from metareason.evaluate.records import METRIC
from metareason.evaluate.statistics import Mean
from metareason.evaluate.sweep import Point, run_points
from metareason.evaluate.totals import Summary
from metareason.runtime.usage import cut_off_advice


def summary_to_json(result: Summary) -> dict[str, Any]:
    """The result's fields, and what to do about replies that were cut off."""
    curves = {
        name: {k: mean._asdict() for k, mean in vars(result)[name].items()} for name in ("pass_at", "majority_at")
    }
    more = {
        "score": result.score and result.score._asdict(),
        "cut_off": result.usage.cut_off,
        "advice": _advice(result),
    }
    return to_jsonable_python({**vars(result), **curves, **more})


def summary(result: Summary) -> str:
    """A line for each figure that the run has."""
    graded = {
        "right": result.correct,
        "wrong": result.wrong,
        "no answer": result.no_answer,
        "ungradable": result.ungradable,
    }
    if result.accuracy is None and result.scored:  # The metric has no full score.
        graded = {"scored": result.correct + result.wrong, "no answer": result.no_answer}
    further = {name: score for name, score in result.scores.items() if name != METRIC}
    others = {"without a gold answer": result.unscored, "unfinished": result.unfinished}
    counts = graded | {"error": result.errors} | {name: count for name, count in others.items() if count}
    scored, (low, high) = result.scored, result.interval
    accuracy = f"{result.accuracy or 0:.1%} ({result.correct:,} of {scored:,}; 95% interval {low:.1%} to {high:.1%})"
    judged = f"settled {result.judged:,}; {describe_usage(result.judge_usage)}"
    in_all = f"{'at least ' * result.paid_is_lower_bound}{describe_usage(result.paid_in_all)}"
    by_metric = METRIC in result.scores
    rows = {
        "Score": "{:.4g} (95% interval {:.4g} to {:.4g})".format(*result.score) if result.score and by_metric else "",
        "Accuracy": "nothing was scored" if not scored else "" if result.accuracy is None else accuracy,
        "Epochs": f"{result.epochs:,}, of {result.n // result.epochs:,} problems each" if result.epochs > 1 else "",
        **{f"pass@{k}": _with_interval(mean) for k, mean in result.pass_at.items()},
        **{f"maj@{k}": _with_interval(mean) for k, mean in result.majority_at.items()},
        "Problems": ", ".join(f"{count:,} {name}" for name, count in counts.items()),
        "Confidence": _confidence(result),
        "Scores": ", ".join(f"{name.replace('_', ' ')} {score:.1%}" for name, score in further.items()),
        "Answered by": ", ".join(name for names in result.usage.models.values() for name in names),
        "Usage": describe_usage(result.usage),
        "Thinking": f"{thought:,} of the completion tokens" if (thought := result.usage.reasoning_tokens) else "",
        "Cut off": _advice(result),
        "Judge": judged if result.judge_usage.calls else "",
        "Replayed": _replayed(result),
        "Paid now": describe_usage(result.paid) if result.paid != result.usage else "",
        "Paid in all": in_all if result.paid_in_all.calls > result.paid.calls or result.paid_is_lower_bound else "",
        "Results": str(result.folder / "results.csv"),
    }
    return plain("\n".join(f"{name}: {text}" for name, text in rows.items() if text))


def report_trouble(result: Summary) -> int:
    """Name errors and a spent budget on standard error. Returns the exit code."""
    if result.errors:
        first = next(record for record in result.records() if record.error is not None)
        said = f"{result.errors:,} of {result.n:,} problems ended in an error. The same command tries them again."
        print(plain(f"metareason: {said} The first, {first.id}: {first.error}"), file=sys.stderr)
    if result.stopped:
        print(f"metareason: {result.stopped} Raise it, and the run resumes.", file=sys.stderr)
    return 1 if result.stopped or mostly_errors(result.errors, result.n - result.unfinished) else 0


def mostly_errors(errors: int, tried: int) -> bool:
    """Whether so much failed that the command should not pass for done."""
    return errors > tried / 2


def run_in_turn(
    points: Sequence[Point], labels: Sequence[str], budget: Mapping[str, float], beside: Sequence[Point] = ()
) -> tuple[list[Summary], int]:
    """Run the points of a sweep or a table, and say how each went. Returns their summaries, and the exit code."""
    summaries: list[Summary] = []
    code = 0
    with redirect_stdout(sys.stderr):  # Ray and a user's code may print.
        for number, result in enumerate(run_points(points, budget, beside), 1):
            print(plain(f"Ended run {number} of {len(points)}: {labels[number - 1]}"), file=sys.stderr)
            summaries.append(result)
            code = max(code, report_trouble(result))
    if len(summaries) < len(points) and not any(result.stopped for result in summaries):
        print("metareason: The budget is spent. Raise it, and the same command resumes.", file=sys.stderr)
        code = 1
    return summaries, code


def columns(rows: Sequence[Sequence[str]], names: int) -> str:
    """A table with so many columns of names, then figures. A column with only its heading is left out."""
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = [
        [(text.ljust if at < names else text.rjust)(max(map(len, column))) for text in column]
        for at, column in enumerate(filled)
    ]
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))


def _advice(result: Summary) -> str | None:
    usage = result.usage
    return f"{usage.cut_off:,} of {usage.calls:,} replies. {cut_off_advice(usage)}" if usage.cut_off else None


def _replayed(result: Summary) -> str:
    calls = result.usage.calls + result.judge_usage.calls
    if result.replayed:
        return (
            f"{result.replayed:,} of {calls:,} replies came from the cache, not from the model. --no-cache asks anew."
        )
    return (
        "the folder already held these results, so the model was not asked." if calls > result.paid.calls == 0 else ""
    )


def _confidence(result: Summary) -> str:
    if result.confidence is None:
        return ""
    held_back = f"; abstained on {result.abstained:,}" if result.abstained else ""
    return f"{result.confidence:.2f} on average ({'' if result.calibrated else 'not '}calibrated){held_back}"


def _with_interval(mean: Mean) -> str:
    return "{:.1%} (95% interval {:.1%} to {:.1%})".format(*mean)
