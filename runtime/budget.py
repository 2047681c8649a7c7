"""Counting what is spent, and stopping at a limit."""

import math
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from metareason.runtime.dspy_compat import cancel_enclosing_batches
from metareason.runtime.errors import BudgetSpent, InputError, LimitReachedError, RunStopped, Unwinding
from metareason.runtime.scope import scope, within
from metareason.runtime.usage import Usage

# One lock for all meters, since a call is admitted by a whole chain of them at once.
_lock = threading.Lock()
_LONGEST_WAIT = 30 * 24 * 3600  # Locks and sockets refuse a timeout that is very large.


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

    Attributes:
        unwinds: Whether a stop is raised under it as `Unwinding`. Only `stops_at_once` sets this.
        usage, paid: What the calls needed, and what was really sent for them.
        stopped: The limit that was reached, in words.
        greedy_requests: A hash of the prompts, if there were some and all were sent at temperature 0. Two blocks with
            the same hash asked the same and drew no fresh sample.
    """

    def __init__(self, budget: Budget | None = None, *, fatal: bool = False, unwinds: bool = False) -> None:
        self.budget, self.fatal, self.unwinds = budget or Budget(), fatal, unwinds
        self.usage = self.paid = Usage()
        self.stopped: str | None = None
        self.admitted = 0  # What the limit on calls counts: those in flight too, but no retries.
        self.greedy_requests: int | None = None
        self._sampled = False
        self._started = time.monotonic()
        self._halt: RunStopped | None = None
        self._out_of_tokens = False  # What was left of them could not hold a reply.

    @contextmanager
    def running(self) -> Iterator["Meter"]:
        """Count the calls made in this block. An interrupt also stops those of its other threads."""
        try:
            with within(meters=(*active_meters(), self)):
                yield self
        except KeyboardInterrupt:
            self.cancel("Interrupted.")
            raise
        except RunStopped:
            cancel_enclosing_batches()  # `dspy.Evaluate` would score the problem as wrong, and go on to the next.
            raise

    def cancel(self, reason: str) -> None:
        """Refuse every further call with `BudgetSpent`. Any thread may call this."""
        self._halt = self._halt or BudgetSpent(reason)

    def share(self, part: float) -> "Meter":
        """A meter for some of the work under this one, whose limits are this part of what is left."""
        left = {name: self._left(name) * part for name, limit in vars(self.budget).items() if limit is not None}
        limits: dict[str, Any] = {name: max(round(amount, 6), 1e-6) for name, amount in left.items()}
        limits |= {name: math.ceil(limits[name]) for name in ("calls", "tokens") if name in limits}
        return Meter(Budget(**limits), fatal=self.fatal)

    def _left(self, name: str) -> float:
        limit = getattr(self.budget, name)
        if limit is None:
            return math.inf
        used = {
            "calls": self.admitted,
            "tokens": limit if self._out_of_tokens else self.usage.tokens,
            "dollars": self.usage.cost or 0,
            "seconds": time.monotonic() - self._started,
        }
        return limit - used[name]


def active_meters() -> tuple[Meter, ...]:
    """The meters that the current call counts towards, outermost first."""
    return scope().meters


def raise_if_halted() -> None:
    """Raise what stopped the run, if anything has."""
    for meter in active_meters():
        if meter._halt:
            raise _to_raise(type(meter._halt)(*meter._halt.args))


def raise_if_spent(*limits: str) -> None:
    """Raise if one of these limits is reached on any meter."""
    meters = active_meters()
    for depth, meter in enumerate(meters):
        for name in limits:
            if meter._left(name) <= 0:
                reason = f"the limit on {name} ({getattr(meter.budget, name):,}) was reached"
                for inner in meters[depth:]:
                    inner.stopped = reason
                if meter.fatal:
                    raise _to_raise(BudgetSpent(f"The budget is spent: {reason}."))
                raise LimitReachedError(reason)


def admit() -> None:
    """Reserve one call, or raise because a limit is spent or the run has stopped."""
    raise_if_halted()
    with _lock:
        raise_if_spent("calls", "tokens", "dollars", "seconds")
        for meter in active_meters():
            meter.admitted += 1


def seconds_left(timeout: float | None = None) -> float | None:
    """The time until `timeout` or the nearest limit on seconds, whichever is less. None if there is neither."""
    left = min([math.inf if timeout is None else timeout, *(meter._left("seconds") for meter in active_meters())])
    return None if left == math.inf else min(max(left, 0), _LONGEST_WAIT)


def tokens_left() -> float:
    """The tokens that the problem may still spend. A run's share is left out, since it depends on timing."""
    return min((meter._left("tokens") for meter in active_meters() if not meter.fatal), default=math.inf)


def run_out_of_tokens() -> None:
    """Stop the problem, because what `tokens_left` gave was too little for a reply."""
    min((each for each in active_meters() if not each.fatal), key=lambda m: m._left("tokens"))._out_of_tokens = True
    raise_if_spent("tokens")


def charge(role: str, usage: Usage, *, paid: bool, needed: bool = True) -> None:
    """Add a role's spending to every meter.

    A reply from the cache is needed, but not `paid`. A request that was set aside and sent anew is not `needed`.
    """
    usage = usage.model_copy(update={"roles": {role: usage}})
    with _lock:
        for meter in active_meters():
            if needed:
                meter.usage += usage
            if paid:
                meter.paid += usage


def count_request(prompt: str, *, greedy: bool) -> None:
    """Add a request to the `greedy_requests` of every meter."""
    digest = zlib.crc32(prompt.encode(errors="replace"))
    with _lock:
        for meter in active_meters():
            meter._sampled |= not greedy
            meter.greedy_requests = None if meter._sampled else (meter.greedy_requests or 0) + digest


def halt(error: RunStopped) -> BaseException:
    """Make every other thread of this run stop at its next call. Returns what this thread must raise."""
    for meter in active_meters():
        meter._halt = meter._halt or error
    return _to_raise(error)


def _to_raise(error: RunStopped) -> BaseException:
    return Unwinding(error) if any(meter.unwinds for meter in active_meters()) else error
