"""A run's progress on standard error: a bar on a terminal, and an occasional line in a log."""

import sys
import time
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from metareason.evaluate.records import METRIC, Outcome, Record
from metareason.evaluate.totals import Totals

_SECONDS_BETWEEN_LINES = 30


class ProgressBar:
    """Shows accuracy, tokens, cost and the time left. `totals` starts from the problems that are already done."""

    def __init__(self, totals: Totals, n: int, shown: bool) -> None:
        self._totals, self._n, self._shown = totals, n, shown
        self._resumed_at = totals.outcomes.total()
        self._started = self._printed = time.monotonic()
        console = Console(stderr=True)
        self._live = shown and (console.is_interactive or console.is_jupyter)
        columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=console, refresh_per_second=2, redirect_stdout=False)
        self._task = self._bar.add_task(self._status(), total=n, completed=self._resumed_at)

    def __enter__(self) -> "ProgressBar":
        if self._live:
            self._bar.start()
        elif self._shown:
            self._print()
        return self

    def __exit__(self, *error: Any) -> None:
        if self._live:
            self._bar.stop()
        elif self._shown and self._totals.outcomes.total() > self._resumed_at:
            self._print()

    def add(self, record: Record) -> None:
        self._totals.add(record)
        if self._live:
            self._bar.update(self._task, advance=1, description=self._status())
        elif self._shown and time.monotonic() - self._printed > _SECONDS_BETWEEN_LINES:
            self._print()

    def _print(self) -> None:
        self._printed = time.monotonic()
        print(self._status(), file=sys.stderr, flush=True)

    def _status(self) -> str:
        totals, done = self._totals, self._totals.outcomes.total()
        usage, errors = totals.usage + totals.judge_usage, totals.outcomes[Outcome.ERROR]
        parts = [
            f"{done:,}/{self._n:,}",
            "" if totals.accuracy is None else f"{totals.accuracy:.1%} right",
            f"mean score {totals.scores[METRIC]:.4g}" if METRIC in totals.scores else "",
            f"{errors:,} error{'s' * (errors > 1)}" if errors else "",
            f"{usage.tokens:,} tokens",
            "" if usage.cost is None else f"${usage.cost:.4f}",
        ]
        if self._resumed_at < done < self._n:
            left = (time.monotonic() - self._started) / (done - self._resumed_at) * (self._n - done)
            parts.append(f"{timedelta(seconds=round(left))} left")
        return ", ".join(filter(None, parts))
