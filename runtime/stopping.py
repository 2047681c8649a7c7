"""Getting a stop through code that swallows every `Exception`, as DSPy's optimizers and callbacks do."""

from collections.abc import Iterator
from contextlib import contextmanager

from metareason.runtime.budget import Meter
from metareason.runtime.errors import Unwinding


@contextmanager
def stops_at_once() -> Iterator[None]:
    """Run a block that no `except Exception` can keep going once the run has stopped.

    Inside it, on any thread, `RunStopped` and `BudgetSpent` travel as `Unwinding`. The block raises them as they were.
    """
    try:
        with Meter(unwinds=True).running():
            yield
    except Unwinding as unwinding:
        raise unwinding.error from None
