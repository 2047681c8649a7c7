"""Showing steps and results in a terminal. What a model wrote is only ever shown as text."""

import re
import textwrap
import threading
from collections.abc import Mapping
from typing import Any, TextIO

from rich.console import Console
from rich.text import Text

from metareason.cli import plain
from metareason.data.cells import as_text
from metareason.evaluate.records import Record
from metareason.programs.adapter.prompts import label
from metareason.programs.core.steps import Step
from metareason.runtime.usage import Usage, cut_off_advice

_STYLES = {"objective": "bold", "concept": "cyan", "sub_concept": "cyan", "failure": "red", "solution": "green"}
_VERDICTS = {
    "code": "checked by code",
    "evaluator": "passed by the evaluator",
    "fixer": "from the fixer",
    "unchecked": "unchecked",
}


class GrowingTree:
    """Prints each step when it is made, under the number of its branch, since branches grow at the same time."""

    def __init__(self, file: TextIO) -> None:
        self._console, self._lock = Console(file=file, highlight=False, soft_wrap=True), threading.Lock()
        self._waiting = self._console.status("working")
        self._last_shown: dict[tuple[int, ...], str] = {}

    def __enter__(self) -> "GrowingTree":
        if self._console.is_terminal:
            self._waiting.start()
        return self

    def __exit__(self, *error: Any) -> None:
        if self._console.is_terminal:
            self._waiting.stop()

    def add(self, path: tuple[int, ...], step: Step) -> None:
        number = ".".join(str(index + 1) for index in path[:2])
        margin = "  " * len(path) + (f"{number} " if number else "")
        lines = [(f"{tried.summary}: ", f"{tried.text} [{tried.reason}]".strip(), "yellow") for tried in step.rejected]
        title = step.name or step.kind.replace("_", "-")
        verdict = f" [{_VERDICTS[step.verdict]}]" if step.verdict else ""
        body = "\n".join(filter(None, [step.reason and f"({step.reason})", step.text + verdict]))
        # A chain that was written ahead is its own solution.
        if step.kind != "solution" or step.text != self._last_shown.get(path):
            lines.append((f"{title}: ", body, _STYLES.get(step.kind, "blue")))
        if step.kind == "calculation":
            self._last_shown[path] = step.text
        extras = {"output: ": step.output, "error: ": step.error, "answer: ": step.answer}
        lines += [(name, text, "magenta") for name, text in extras.items() if text]
        with self._lock:
            for name, text, style in lines:
                text = textwrap.indent(re.sub(r"\n\s*\n", "\n", plain(text)), " " * (len(margin) + 2)).lstrip()
                self._console.print(Text.assemble((margin, "dim"), (name, style), text))


def describe_usage(usage: Usage) -> str:
    """Calls, tokens and cost in a line."""
    cost = f", ${usage.cost:.4f}" if usage.cost else ""
    calls = f"{usage.calls:,} call{'s' * (usage.calls != 1)}"
    calls += f" ({usage.failed:,} failed)" if usage.failed else ""
    tokens = f"{usage.prompt_tokens:,} prompt + {usage.completion_tokens:,} completion tokens"
    thinking = f" ({usage.reasoning_tokens:,} of them thinking)" if usage.reasoning_tokens else ""
    return f"{calls}, {tokens}{thinking}{cost}"


def print_record(record: Record, outputs: Mapping[str, Any], model: str) -> None:
    """The outputs, the tally and the usage."""
    confidence, usage, paid = record.confidence, record.usage, record.paid
    kind = "" if record.calibrated else " (not calibrated)"
    rows = {
        "Best guess": None if record.answer else record.best_guess,
        "Confidence": "" if confidence is None else f"{confidence:.0%}{kind}",
        "Votes": ", ".join(f"{answer} ({count})" for answer, count in record.votes.items()),
        "Stopped": record.stopped,
        "Usage": f"{describe_usage(usage)} ({model})",
        "Cut off": f"{usage.cut_off:,} of the replies. {cut_off_advice(usage)}" if usage.cut_off else "",
        "Paid": describe_usage(paid) + "; the rest came from the cache" if paid.calls < usage.calls else "",
    }
    lines = [f"{label(name)}: {'none' if value is None else as_text(value)}" for name, value in outputs.items()]
    lines += [f"{name}: {text}" for name, text in rows.items() if text]
    print(plain("\n".join(["", *lines])))
