"""Score a program on a benchmark or a file. Each problem is recorded as it finishes, and the same command resumes."""

import argparse
import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from metareason.cli import model_options, options
from metareason.cli.arguments import positive
from metareason.runtime.errors import InputError

if TYPE_CHECKING:
    import dspy

    from metareason.evaluate.sweep import Point

PURPOSE = "score a program on a benchmark or a file"


def configure(parser: argparse.ArgumentParser, out: str = "the run folder, which also gets a results.csv") -> None:
    options.add_data_options(parser, "test")
    add = parser.add_argument_group("run").add_argument
    add("--out", required=True, metavar="DIR", help=out)
    add(
        "--epochs", type=positive(int), default=1, metavar="N", help="solve each problem N times, afresh (at most 1024)"
    )
    options.add_budget_option(add)
    options.add_metric_option(add)
    add("--judge", metavar="NAME", help="a model for the answers that code cannot grade; NAME@URL for its own server")
    add("--ray", nargs="?", const=True, default=False, metavar="ADDRESS", help="run on Ray: locally, or on a cluster")
    options.add_program_options(parser)
    options.add_json_option(parser)


def execute(args: argparse.Namespace) -> int:
    from metareason.cli.run_summary import report_trouble, summary, summary_to_json

    point = build_point(args)
    with redirect_stdout(sys.stderr):  # Ray and a user's code may print, and the output must hold only the result.
        result = point.run(dict(args.budget))
    print(json.dumps(summary_to_json(result)) if args.json else summary(result))
    return report_trouble(result)


def build_point(
    args: argparse.Namespace, server: str | None = None, loaded: "dict[str, list[dspy.Example]] | None" = None
) -> "Point":
    """Build all that the options name. `server` replaces --api-base for the main model alone.

    The points of a sweep share `loaded`, so that they read the data once.
    """
    from metareason.evaluate.sweep import Point

    if not args.out.strip():
        raise InputError("The run folder's name is empty.")
    program, split = options.build_with_split(args, loaded)
    folder = Path(args.out).expanduser()
    how = {
        "metric": options.load_metric(args),
        "judge": model_options.build_model(args, args.judge) if args.judge else None,
        "epochs": args.epochs,
        "seed": args.seed,
        "concurrency": args.concurrency,
        "ray": args.ray,
        "data_name": os.path.basename(args.data) if os.path.isfile(args.data) else args.data,
        "progress": True,
    }
    examples = options.take(split, args, folder, program)
    lm = model_options.build_model(args, f"{args.model}@{server}" if server else None)
    return Point(program, examples, lm, folder, how)
