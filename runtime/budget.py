"""Counting what is spent, and stopping at a limit."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from metareason.runtime.errors import BudgetSpent, InputError, LimitReachedError, RunStopped
from metareason.runtime.scope import scope, within
from metareason.runtime.usage import Usage

# One lock for all meters, since a call is admitted by a whole chain of them at once.
_lock = threading.Lock()


@dataclass(frozen=True)
class Budget:
    """Limits that are checked before each call. None is no limit."""

    calls: int | None = None
    tokens: int | None = None
    dollars: float | None = None
    seconds: float | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and not limit > 0:
                raise InputError(f"The limit on {name} must be above 0, not {limit}.")


class Meter:
    """The spending of everything called under it, on any thread. Meters nest: a run, a problem, a module.

    A spent budget raises `LimitReachedError`, which programs survive with their best answer so far. On a `fatal`
    meter it raises `BudgetSpent`, which ends the whole run.
    """

    def __init__(self, budget: Budget | None = None, *, fatal: bool = False) -> None:
        self.budget, self.fatal = budget or Budget(), fatal
        self.usage = self.paid = Usage()
        self.stopped: str | None = None
        self.admitted = 0  # What the limit on calls counts: those in flight too, but no retries.
        self._started = time.monotonic()
        self._halt: RunStopped | None = None

    @contextmanager
    def running(self) -> Iterator["Meter"]:
        """Count the calls made in this block. An interrupt also stops those of its other threads."""
        try:
            with within(meters=(*active_meters(), self)):
                yield self
        except KeyboardInterrupt:
            self.cancel("Interrupted.")
            raise

    def cancel(self, reason: str) -> None:
        """Refuse every further call with `BudgetSpent`. Any thread may call this."""
        self._halt = self._halt or BudgetSpent(reason)

    def _spent(self) -> str | None:
        used = {
            "calls": self.admitted,
            "tokens": self.usage.tokens,
            "dollars": self.usage.cost or 0,
            "seconds": time.monotonic() - self._started,
        }
        for name, limit in vars(self.budget).items():
            if limit is not None and used[name] >= limit:
                return f"the limit on {name} ({limit:,}) was reached"
        return None


def active_meters() -> tuple[Meter, ...]:
    """The meters that the current call counts towards, outermost first."""
    return scope().meters


def raise_if_halted() -> None:
    """Raise what stopped the run, if anything has."""
    for meter in active_meters():
        if meter._halt:
            raise type(meter._halt)(*meter._halt.args)


def admit() -> None:
    """Reserve one call, or raise because a limit is spent or the run has stopped."""
    raise_if_halted()
    meters = active_meters()
    with _lock:
        for depth, meter in enumerate(meters):
            if reason := meter._spent():
                for inner in meters[depth:]:
                    inner.stopped = reason
                raise BudgetSpent(f"The budget is spent: {reason}.") if meter.fatal else LimitReachedError(reason)
        for meter in meters:
            meter.admitted += 1


def charge(role: str, usage: Usage, *, paid: bool) -> None:
    """Add a role's spending to every meter. A reply from the cache is needed, but not `paid`."""
    usage = usage.model_copy(update={"roles": {role: usage}})
    with _lock:
        for meter in active_meters():
            meter.usage += usage
            if paid:
                meter.paid += usage


def halt(error: RunStopped) -> RunStopped:
    """Make every other thread of this run stop at its next call."""
    for meter in active_meters():
        meter._halt = meter._halt or error
    return error
