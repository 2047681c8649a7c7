"""Running independent branches at once, so that their results never depend on timing."""

import contextvars
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import anyio
import dspy

from metareason.runtime.budget import Meter, raise_if_spent, seconds_left
from metareason.runtime.scope import scope, within

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 64
_SHARING = threading.Lock()


@contextmanager
def one_problem() -> Iterator[None]:
    """Begin a problem, which has made no request and shared no work, unless an enclosing module has begun one."""
    fresh: dict[str, Any] = {"asked": Counter(), "shared": {}} if scope().asked is None else {}
    with within(**fresh):
        yield


def once_per_problem(key: Hashable, work: Callable[[], Result]) -> Result:
    """Call `work` the first time that a problem asks for this key. Other branches wait for its result or its error."""
    shared = scope().shared
    if shared is None:
        return work()
    own: Future[Result] = Future()
    with _SHARING:
        first: Future[Result] = shared.setdefault(key, own)
    if first is own:
        try:
            with within(shared={}):  # Work that asks for its own key would otherwise wait for itself.
                own.set_result(work())
        except BaseException as error:  # noqa: BLE001  Every branch raises it, just below.
            own.set_exception(error)
    return first.result()


def sample_id(request: Hashable) -> str:
    """A name for this request that no other request of the problem has, and that is the same on a rerun."""
    asked, path = scope().asked, scope().branch
    asked = Counter() if asked is None else asked
    asked[path, request] += 1  # No lock: a path belongs to one thread at a time.
    return f"{'.'.join(map(str, path))}/{asked[path, request]}"


def fan_out(work: Callable[[Item], Result], items: Iterable[Item], start: int = 0) -> list[Result]:
    """Call `work` on each item in its own branch, numbered from `start`, and return the results in order.

    Branches keep the caller's DSPy settings, and their calls join its trace in branch order. Under
    `within(in_order=True)` they run one after another.
    """
    path = scope().branch

    def branch(index: int, item: Item) -> tuple[Result, list[Any]]:
        with dspy.context(trace=[]), within(branch=(*path, index)):
            return work(item), dspy.settings.trace

    jobs = list(enumerate(items, start))
    if len(jobs) < 2 or scope().in_order:
        done = [branch(*job) for job in jobs]
    else:
        pool = ThreadPoolExecutor(min(len(jobs), _MOST_THREADS))
        try:
            futures = [pool.submit(contextvars.copy_context().run, branch, index, item) for index, item in jobs]
            pool.shutdown()  # Even if one fails: the others' calls must be counted before the error is.
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        done = [future.result() for future in futures]
    extend_trace(call for _, calls in done for call in calls)
    return [result for result, _ in done]


def extend_trace(calls: Iterable[Any]) -> None:
    """Add calls to DSPy's trace, from which optimizers learn, if one is being kept."""
    trace = dspy.settings.trace
    if trace is not None:
        trace.extend(calls)
        del trace[: -dspy.settings.max_trace_size or None]


def at_most(requests: int) -> AbstractContextManager[None]:
    """Cap the requests in flight over all problems and branches of this block."""
    return within(gate=threading.Semaphore(requests))


@contextmanager
def in_turn() -> Iterator[None]:
    """Hold a place among the requests that `at_most` allows. Blocks may nest. Waiting ends at a limit on seconds."""
    gate = scope().gate
    if gate is None:
        yield
        return
    while not gate.acquire(timeout=seconds_left()):
        raise_if_spent("seconds")
    try:
        with within(gate=None):
            yield
    finally:
        gate.release()


async def in_thread(work: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
    """Await blocking work that calls a model. Cancelling the task stops it at its next call."""
    meter = Meter()

    def run() -> Result:
        with meter.running():
            return work(*args, **kwargs)

    try:
        # A limiter of its own, because the shared one would cap the concurrency. DSPy streams only from such a thread.
        return await anyio.to_thread.run_sync(run, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1))
    finally:
        meter.cancel("Cancelled.")
