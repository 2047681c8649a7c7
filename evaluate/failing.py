"""Stopping a run in which every problem fails."""

import threading

from metareason.evaluate.records import METRIC, Outcome, Record
from metareason.runtime.budget import halt
from metareason.runtime.errors import InputError, RunStopped

MOST_ERRORS_IN_A_ROW = 20


class ErrorStreak:
    """Counts the records that end in an error one after another. Any thread may add to it.

    Attributes:
        most: How many errors in a row stop the run.
        metric_works: Whether the user's metric has scored any answer.
    """

    def __init__(self, most: int = MOST_ERRORS_IN_A_ROW, *, metric_works: bool = False) -> None:
        self.most, self.metric_works = most, metric_works
        self._errors = 0
        self._metric_error: str | None = None
        self._lock = threading.Lock()

    def add(self, record: Record, *, counts: bool = True) -> None:
        """Note a record, and raise `RunStopped` at the limit. An error that never `counts` leaves the streak as it is.

        Raises `InputError` in its place if the metric is at fault.
        """
        with self._lock:
            self.metric_works |= METRIC in record.scores and not record.failed
            if record.metric_failed:
                self._metric_error = record.error
            self._errors = self._errors + counts if record.outcome is Outcome.ERROR else 0
            if self._errors >= self.most:
                self.check_metric()
                raise halt(RunStopped(f"{self._errors} problems in a row ended in an error. The last: {record.error}"))

    def check_metric(self) -> None:
        """Raise `InputError` if the metric has failed on every answer that it was given. Call it when a run ends."""
        if self._metric_error and not self.metric_works:
            raise InputError(f"No answer could be scored. {self._metric_error}")
