"""The report as one HTML page that loads nothing.

Each problem's row and working are rendered here and kept in the page as text, which the browser parses only when it
shows them. So a page of thousands of problems opens about as fast as its file can be read.
"""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from markupsafe import Markup

from metareason.evaluate.records import Outcome, Record
from metareason.evaluate.report.cautions import cautions_of
from metareason.evaluate.report.comparison import MatchedRecords, Report
from metareason.evaluate.report.figures import natural_order, steps_of
from metareason.evaluate.report.plot import plot
from metareason.evaluate.report.tables import tables_of
from metareason.evaluate.report.tally import explanation_of, votes_of
from metareason.evaluate.report.templates import COLOURS, TEMPLATES, source, writable
from metareason.programs.core.steps import Step


def page(report: Report) -> Iterator[str]:
    """Render the page piece by piece, so that a large one is never whole in memory."""
    style = source("page.css") + "".join(f".c{n} {{ --run: {colour}; }}\n" for n, colour in enumerate(COLOURS))
    script = source("page.js")
    posed = [next(filter(None, problem)) for problem in report.problems]
    lowest = min([0, *(record.score for problem in report.problems for record in problem if record)])
    pieces = TEMPLATES.get_template("page.html").generate(
        report=report,
        facts=[_facts(first, problem, lowest) for first, problem in zip(posed, report.problems, strict=True)],
        subjects=sorted({record.subject for record in posed if record.subject}, key=natural_order),
        levels=sorted({record.level for record in posed if record.level}, key=natural_order),
        outcomes=[outcome for outcome in Outcome if any(run.outcomes[outcome] for run in report.runs)],
        colours={run.label: f"c{place % len(COLOURS)}" for place, run in enumerate(report.runs)},
        tables=tables_of(report),
        cautions=cautions_of(report),
        plot=plot,
        outline=_outline,
        votes_of=votes_of,
        explanation_of=explanation_of,
        style=Markup(style),
        script=Markup(script),
        # Should escaping ever fail, the browser still runs and loads nothing but these two.
        policy=f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'; base-uri 'none'",
    )
    return map(writable, pieces)


def _facts(posed: Record, problem: MatchedRecords, lowest: float) -> dict[str, Any]:
    """Collect what the page's filters need to know of a problem."""
    scores = [record and (lowest if record.failed else record.score) for record in problem]
    return {
        "text": " ".join(filter(None, [posed.id, posed.problem, posed.gold])).lower(),
        "subject": posed.subject,
        "level": posed.level,
        "runs": [
            record
            and {
                "outcome": record.outcome.value,
                "scored": record.scored,
                "score": score,
                "answer": (record.answer or "").lower(),
                "abstained": record.abstained,
                "cut_off": record.usage.cut_off > 0,
                "tokens": record.usage.tokens,
                "rejected": any(step.rejected for step in steps_of(record)),
                "code": any(step.code for step in steps_of(record)),
            }
            for record, score in zip(problem, scores, strict=True)
        ],
    }


def _outline(steps: Sequence[Step]) -> Iterator[Step | str]:
    """Yield the steps in reading order, with a class name where a list opens and "end" where it closes.

    An only child goes on in its parent's list, so a chain reads downwards and only a real fork is indented. A
    withdrawn solution is left out, since the card of its replacement shows it.
    """
    waiting: list[Step | str] = list(reversed(_arrange(steps, "roots")))
    while waiting:
        yield (item := waiting.pop())
        if isinstance(item, Step) and not item.withdrawn:
            waiting += reversed(_arrange(item.children, "columns" if item.kind == "objective" else "fork"))


def _arrange(siblings: Sequence[Step], opening: str) -> Sequence[Step | str]:
    """Put each sibling in a branch of its own, unless they are the rounds of a methodology loop."""
    if len(siblings) < 2 or any(step.kind == "methodology" for step in siblings):
        return siblings
    return [opening, *(part for step in siblings for part in ("branch", step, "end")), "end"]


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
