"""Score a program on a benchmark or a file. Each problem is recorded as it finishes, and the same command resumes."""

import argparse
import json
import os
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from metareason.cli import model_options, options, plain

if TYPE_CHECKING:
    from metareason.evaluate.totals import Result

PURPOSE = "score a program on a benchmark or a file"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_data_options(parser, "test")
    add = parser.add_argument_group("run").add_argument
    add("--out", required=True, metavar="DIR", help="the run folder, which also gets a results.csv")
    options.add_budget_option(add)
    add("--judge", metavar="NAME", help="a model for the answers that code cannot grade")
    add("--ray", nargs="?", const=True, default=False, metavar="ADDRESS", help="run on Ray: locally, or on a cluster")
    options.add_program_options(parser)
    options.add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    import dspy

    from metareason.evaluate import run

    examples = options.load_examples(args)
    program = options.build_program(args, examples)
    judge = model_options.build_model(args, args.judge) if args.judge else None
    # Ray prints a worker's death on standard output, which must hold only the result.
    with dspy.context(lm=model_options.build_model(args)), redirect_stdout(sys.stderr):
        result = run(
            program,
            examples,
            args.out,
            concurrency=args.concurrency,
            budget=dict(args.budget),
            judge=judge,
            ray=args.ray,
            data_name=os.path.basename(args.data) if os.path.isfile(args.data) else args.data,
            progress=True,
        )
    if args.json:
        usage = {name: getattr(result, name).model_dump() for name in ("usage", "judge_usage", "paid")}
        print(json.dumps({**vars(result), **usage, "folder": str(result.folder)}))
    else:
        print(plain(_summary(result)))
    if result.errors:
        first = next(record for record in result.records() if record.error is not None)
        said = f"{result.errors:,} of {result.n:,} problems ended in an error. The same command tries them again."
        print(plain(f"metareason: {said} The first, {first.id}: {first.error}"), file=sys.stderr)
    if result.stopped:
        print(f"metareason: {result.stopped} Raise it, and the run resumes.", file=sys.stderr)
    return 1 if result.stopped or result.errors == result.n else 0


def _summary(result: "Result") -> str:
    from metareason.cli.display import describe_usage
    from metareason.evaluate.statistics import interval

    graded = {
        "right": result.correct,
        "wrong": result.wrong,
        "no answer": result.no_answer,
        "ungradable": result.ungradable,
    }
    others = {"without a gold answer": result.unscored, "unfinished": result.unfinished}
    counts = graded | {"error": result.errors} | {name: count for name, count in others.items() if count}
    scored = sum(graded.values())
    low, high = interval(result.correct, scored)
    accuracy = f"{result.accuracy or 0:.1%} ({result.correct:,} of {scored:,}; 95% interval {low:.1%} to {high:.1%})"
    judged = f"settled {result.judged:,}; {describe_usage(result.judge_usage)}"
    rows = {
        "Accuracy": accuracy if scored else "nothing was scored",
        "Problems": ", ".join(f"{count:,} {name}" for name, count in counts.items()),
        "Scores": ", ".join(f"{name.replace('_', ' ')} {score:.1%}" for name, score in result.scores.items()),
        "Usage": describe_usage(result.usage),
        "Judge": judged if result.judge_usage.calls else "",
        "Paid now": describe_usage(result.paid) if result.paid != result.usage else "",
        "Results": str(result.folder / "results.csv"),
    }
    return "\n".join(f"{name}: {text}" for name, text in rows.items() if text)
