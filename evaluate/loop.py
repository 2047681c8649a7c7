"""The one loop over many problems. Runs, sweeps, pools, optimizers and benchmarks all use it."""

import contextvars
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from queue import SimpleQueue
from typing import TypeVar

from metareason.runtime.budget import Meter, raise_if_halted
from metareason.runtime.errors import BudgetSpent, Unwinding

Item = TypeVar("Item")
Done = TypeVar("Done")


def as_finished(work: Callable[[Item], Done], items: Iterable[Item], at_once: int) -> Generator[Done, None, None]:
    """What `work` makes of each item, as it finishes. An item is started once, however slow it is.

    When one raises, no more are started, and the others stop at their next call. Those that finish without another
    call are still yielded, and then the error is raised. Closing the generator stops them too.
    """
    waiting, meter = iter(items), Meter()
    with meter.running():
        context = contextvars.copy_context()
    threads = ThreadPoolExecutor(at_once, thread_name_prefix="metareason-run")
    finished: SimpleQueue[Future[Done]] = SimpleQueue()
    stop: BaseException | None = None
    running = 0
    try:
        while True:
            # A place is filled only after the caller has kept its result, so a kill loses at most `at_once` items.
            for item in islice(waiting, 0 if stop else at_once - running):
                threads.submit(context.copy().run, work, item).add_done_callback(finished.put)
                running += 1
            if not running:
                break
            future = finished.get()
            running -= 1
            error = future.exception()
            if error is None:
                yield future.result()
                continue
            if isinstance(error, Unwinding):
                error = error.error
            meter.cancel(str(error))
            # The others end with `BudgetSpent` once they are cancelled, and that must not hide the cause.
            if stop is None or isinstance(stop, BudgetSpent):
                stop = error
    finally:
        meter.cancel("The run has ended.")
        threads.shutdown(wait=False)
    if stop:
        raise stop


def in_order(work: Callable[[Item], Done], items: Sequence[Item], at_once: int) -> list[Done | None]:
    """What `work` makes of each item, in their order. None stands for one that the budget did not reach."""

    def numbered(place: int) -> tuple[int, Done]:
        return place, work(items[place])

    done: list[Done | None] = [None] * len(items)
    try:
        with closing(as_finished(numbered, range(len(items)), at_once)) as finished:
            for place, each in finished:
                done[place] = each
    except BudgetSpent:
        raise_if_halted()  # Being cancelled is not the same as reaching a limit.
    return done
