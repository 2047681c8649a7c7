"""What a reader must know before trusting a report's figures."""

from collections import defaultdict

from metareason.evaluate.records import Outcome
from metareason.evaluate.report.comparison import Report


def cautions_of(report: Report) -> list[str]:
    """List the cautions that apply to all the runs, and then those for each run."""
    cautions = []
    if report.shared:
        cautions.append(f"Only the problems that every run has finished are counted: {report.distinct_problems:,}.")
    elif not report.same_problems:
        cautions.append("The runs do not all have the same problems. Compare paired differences, or use --shared.")
    graders = defaultdict(list)
    for run in report.runs:
        graders[run.grader or "an unrecorded one"].append(run.label)
    if len(graders) > 1:
        named = "; ".join(f"{', '.join(labels)} by {grader}" for grader, labels in graders.items())
        cautions.append(f"The runs were scored by different graders: {named}. `metareason regrade` makes them alike.")
    for run in report.runs:
        counts = {
            "problems not finished yet": run.unfinished,
            "errors, which count as not right until the run is resumed": run.outcomes[Outcome.ERROR],
            "outcomes given by the judge model": run.judged,
            "problems that the program was compiled on": run.trained_on,
            "abstentions, which count as not right": run.confidence and run.confidence.abstained,
        }
        cautions += [f"{run.label}: {what}: {count:,}." for what, count in counts.items() if count]
        if (used := run.usage).cut_off:
            cure = "Raise --max-tokens" + (", or lower --thinking" if used.reasoning_tokens else "")
            cautions.append(f"{run.label}: replies cut off: {used.cut_off:,} of {used.calls:,}. {cure}.")
    return cautions
