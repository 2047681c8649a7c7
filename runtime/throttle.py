"""Sending a full server fewer requests at once, and more again as it recovers."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from metareason.runtime.budget import raise_if_halted, raise_if_spent, seconds_left

_GAIN_FOR_A_REPLY = 0.1


@dataclass(eq=False)
class Slot:
    """One request in flight. Its `peak` is the most requests that were in flight at once during its life."""

    peak: int = 1


class Throttle:
    """A limit on one model's requests in flight. There is none until its server has been full."""

    def __init__(self) -> None:
        self.limit = math.inf
        self._slots: set[Slot] = set()
        self._changed = threading.Condition()

    @contextmanager
    def holding(self, slot: Slot) -> Iterator[None]:
        """Wait until the limit allows one more request. A block that raises nothing raises the limit a little."""
        with self._changed:
            while len(self._slots) + 1 > self.limit:
                self._changed.wait(seconds_left())
                raise_if_halted()
                raise_if_spent("seconds")
            self._slots.add(slot)
            for each in self._slots:
                each.peak = max(each.peak, len(self._slots))
        try:
            yield
            with self._changed:
                self.limit += _GAIN_FOR_A_REPLY
        finally:
            with self._changed:
                self._slots.remove(slot)
                self._changed.notify_all()

    def halve(self, slot: Slot) -> None:
        """Allow half as many requests as were in flight with this one, which found the server full."""
        with self._changed:
            self.limit = min(self.limit, slot.peak // 2)
