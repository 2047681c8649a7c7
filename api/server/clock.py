"""The time that a request has, counted from its arrival."""

import time
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import Self

from fastapi import Request

_LEAST_GRACE = 2.0


@dataclass(frozen=True)
class Clock:
    """Moments of `time.monotonic`. The program stops at `stop_at`, and the client hears by `reply_by` in any case."""

    arrived: float
    stop_at: float
    reply_by: float

    @classmethod
    def started(cls, arrived: float, seconds: float, patience: float) -> Self:
        """The clock of a request that may take `seconds`, and whose client waits for `patience`."""
        seconds = min(seconds, 0.9 * patience)
        grace = max(seconds / 20, _LEAST_GRACE)
        return cls(arrived, arrived + seconds, arrived + min(seconds + grace, 0.95 * patience))

    def seconds_left(self) -> float:
        return round(self.stop_at - time.monotonic(), 2)


def patience_of(request: Request) -> float:
    """How long the client waits for a whole reply. OpenAI's libraries say so in a header."""
    with suppress(ValueError):
        if (seconds := float(request.headers.get("x-stainless-read-timeout", ""))) > 0:
            return seconds
    return inf
