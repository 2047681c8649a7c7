"""Score a run's stored answers again, with today's grader or your metric. No model is called, and old grades stay."""

import argparse
import json
import sys
from contextlib import redirect_stdout

from metareason.cli import options, plain

PURPOSE = "score a run's answers again"
_MOST_SHOWN = 20


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    options.add_metric_option(parser.add_argument)
    options.add_json_option(parser)


def execute(args: argparse.Namespace) -> None:
    from metareason.cli.run_summary import summary, summary_to_json
    from metareason.evaluate import regrade

    with redirect_stdout(sys.stderr):
        done = regrade(args.run, options.load_metric(args))
    if args.json:
        before = {"grader_before": done.grader_before, "accuracy_before": done.accuracy_before}
        print(json.dumps({**summary_to_json(done.result), **before, "changes": [vars(each) for each in done.changes]}))
        return
    before_text = "nothing was scored" if done.accuracy_before is None else f"{done.accuracy_before:.1%}"
    lines = [
        f"Grader: {done.result.grader}",
        f"Before: {before_text}, by {done.grader_before or 'a grader that was not recorded'}",
        f"Changed: {len(done.changes):,}",
        *(
            f"  {each.id}: {each.before} to {each.after} (answer {each.answer!r:.60}, gold {each.gold!r:.60})"
            for each in done.changes[:_MOST_SHOWN]
        ),
        summary(done.result),
    ]
    print(plain("\n".join(lines)))
