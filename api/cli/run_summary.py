"""A run's totals, as text and as JSON."""

import sys
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from metareason.cli import plain
from metareason.cli.display import describe_usage
from metareason.evaluate.statistics import Mean
from metareason.evaluate.totals import Result
from metareason.runtime.usage import cut_off_advice


def result_to_json(result: Result) -> dict[str, Any]:
    """The result's fields, and what to do about replies that were cut off."""
    curves = {
        name: {k: mean._asdict() for k, mean in vars(result)[name].items()} for name in ("pass_at", "majority_at")
    }
    return to_jsonable_python({**vars(result), **curves, "cut_off": result.usage.cut_off, "advice": _advice(result)})


def summary(result: Result) -> str:
    """A line for each figure that the run has."""
    graded = {
        "right": result.correct,
        "wrong": result.wrong,
        "no answer": result.no_answer,
        "ungradable": result.ungradable,
    }
    others = {"without a gold answer": result.unscored, "unfinished": result.unfinished}
    counts = graded | {"error": result.errors} | {name: count for name, count in others.items() if count}
    scored, (low, high) = sum(graded.values()), result.interval
    accuracy = f"{result.accuracy or 0:.1%} ({result.correct:,} of {scored:,}; 95% interval {low:.1%} to {high:.1%})"
    judged = f"settled {result.judged:,}; {describe_usage(result.judge_usage)}"
    in_all = f"{'at least ' * result.paid_is_lower_bound}{describe_usage(result.paid_in_all)}"
    rows = {
        "Accuracy": accuracy if scored else "nothing was scored",
        "Epochs": f"{result.epochs:,}, of {result.n // result.epochs:,} problems each" if result.epochs > 1 else "",
        **{f"pass@{k}": _with_interval(mean) for k, mean in result.pass_at.items()},
        **{f"maj@{k}": _with_interval(mean) for k, mean in result.majority_at.items()},
        "Problems": ", ".join(f"{count:,} {name}" for name, count in counts.items()),
        "Confidence": _confidence(result),
        "Scores": ", ".join(f"{name.replace('_', ' ')} {score:.1%}" for name, score in result.scores.items()),
        "Usage": describe_usage(result.usage),
        "Thinking": f"{thought:,} of the completion tokens" if (thought := result.usage.reasoning_tokens) else "",
        "Cut off": _advice(result),
        "Judge": judged if result.judge_usage.calls else "",
        "Paid now": describe_usage(result.paid) if result.paid != result.usage else "",
        "Paid in all": in_all if result.paid_in_all.calls > result.paid.calls or result.paid_is_lower_bound else "",
        "Results": str(result.folder / "results.csv"),
    }
    return plain("\n".join(f"{name}: {text}" for name, text in rows.items() if text))


def report_trouble(result: Result) -> int:
    """Name errors and a spent budget on standard error. Returns the exit code."""
    if result.errors:
        first = next(record for record in result.records() if record.error is not None)
        said = f"{result.errors:,} of {result.n:,} problems ended in an error. The same command tries them again."
        print(plain(f"metareason: {said} The first, {first.id}: {first.error}"), file=sys.stderr)
    if result.stopped:
        print(f"metareason: {result.stopped} Raise it, and the run resumes.", file=sys.stderr)
    return 1 if result.stopped or result.errors == result.n else 0


def columns(rows: Sequence[Sequence[str]], names: int) -> str:
    """A table with so many columns of names, then figures. A column with only its heading is left out."""
    filled = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = [
        [(text.ljust if at < names else text.rjust)(max(map(len, column))) for text in column]
        for at, column in enumerate(filled)
    ]
    return "\n".join("  ".join(line).rstrip() for line in zip(*padded, strict=True))


def _advice(result: Result) -> str | None:
    usage = result.usage
    return f"{usage.cut_off:,} of {usage.calls:,} replies. {cut_off_advice(usage)}" if usage.cut_off else None


def _confidence(result: Result) -> str:
    if result.confidence is None:
        return ""
    held_back = f"; abstained on {result.abstained:,}" if result.abstained else ""
    return f"{result.confidence:.2f} on average ({'' if result.calibrated else 'not '}calibrated){held_back}"


def _with_interval(mean: Mean) -> str:
    return "{:.1%} (95% interval {:.1%} to {:.1%})".format(*mean)
