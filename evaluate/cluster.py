"""Solving problems on Ray's workers. The calling process still hands them out and writes the folder."""

import logging
import socket
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from queue import SimpleQueue
from typing import Any
from urllib.parse import urlsplit

import dspy

from metareason.evaluate.ray_compat import kept_to_this_machine
from metareason.evaluate.records import Outcome, Place, Record
from metareason.evaluate.solving import Solver, new_record
from metareason.runtime.budget import Budget, Meter, active_meters, admit
from metareason.runtime.errors import BudgetSpent, InputError, MetareasonError, RunStopped
from metareason.runtime.scope import within
from metareason.runtime.usage import Usage

try:
    import ray
except ImportError:
    raise InputError("Running on Ray needs its extra: pip install 'metareason[ray]'.") from None

_TRIES = 3
_REQUESTS_A_WORKER = 4
_OBJECT_STORE_BYTES = 200 * 2**20  # Ray would reserve a third of the memory, and only records pass through it.


class _Worker:
    """Solves several problems at once, within its share of the requests."""

    def __init__(self, solver: Solver, settings: dict[str, Any], requests: int, dollars: float | None) -> None:
        self._solver, self._dollars = solver, dollars
        self._settings, self._gate = settings, threading.Semaphore(requests)

    def ready(self, tasks: Collection[type]) -> None:
        """Fails if this node cannot load one of these classes."""

    def solve(self, example: dspy.Example, place: Place) -> tuple[Record | BaseException, Usage, Usage]:
        # With the limit on dollars at hand, a model without a price is refused here too.
        meter = Meter(Budget(dollars=self._dollars), fatal=True)
        with dspy.context(**self._settings), within(gate=self._gate), meter.running():
            try:
                stored = self._solver(example, place).model_dump()  # The rest may not survive pickling.
                return Record.model_validate(stored), meter.usage, meter.paid
            except (RunStopped, InputError) as error:  # Raised, Ray would wrap it in an error of its own.
                return error, meter.usage, meter.paid


class _Pool:
    """Sends each problem to a worker with a free place, and charges its spending to the run."""

    def __init__(self, workers: list[Any], requests: int) -> None:
        self._workers, self._requests, self._closed = workers, requests, False
        self._lock = threading.Lock()
        self._free: SimpleQueue[Any] = SimpleQueue()
        for place in range(requests):
            self._free.put(workers[place % len(workers)])

    def __call__(self, example: dspy.Example, place: Place) -> Record:
        with self._lock:
            admit()
        worker = self._free.get()
        try:
            if self._closed:
                raise BudgetSpent("The run has ended.")
            result, usage, paid = ray.get(worker.solve.remote(example, place))
        except ray.exceptions.RayError as error:
            # Its text names machines, which a run folder must not.
            said = f"Ray could not finish the problem: {type(error).__name__}."
            return new_record(place, example, outcome=Outcome.ERROR, error=said)
        finally:
            self._free.put(worker)
        with self._lock:
            for meter in active_meters():
                meter.usage, meter.paid = meter.usage + usage, meter.paid + paid
                meter.admitted += usage.calls - usage.failed - 1
        if isinstance(result, BaseException):
            raise result
        return result

    def close(self) -> None:
        """End the workers, and wait for the threads that called them: Ray aborts if it is shut down under one."""
        self._closed = True
        for worker in self._workers:
            ray.kill(worker)
        for worker in [self._free.get() for _ in range(self._requests)]:
            self._free.put(worker)


@contextmanager
def on_ray(
    solver: Solver,
    tasks: Collection[type],
    address: str | None,
    requests: int,
    *,
    one_a_node: bool,
    dollars: float | None,
) -> Iterator[Callable[[dspy.Example, Place], Record]]:
    """A function that solves a problem on Ray. A worker that dies is replaced, and its problems are tried again.

    Args:
        tasks: The classes of the problems' tasks.
        address: A cluster. Without one, the Ray that this process already uses, or else a new local one.
        requests: The most in flight, which the workers share out.
        one_a_node: Whether each worker loads a model's weights, so that a second would only take memory.
        dollars: The run's limit on cost, if it has one.
    """
    settings = {name: dspy.settings.get(name) for name in ("lm", "adapter", "role_lms") if dspy.settings.get(name)}
    try:
        ray.cloudpickle.dumps((solver, settings, tasks))
    except Exception as error:  # noqa: BLE001  Any object may raise anything while it is pickled.
        raise InputError(f"The program, its model, metric or task cannot be sent to Ray's workers: {error}") from None
    with _connection(address):
        cores = [node["Resources"]["CPU"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        wanted = 0 if one_a_node else min(int(sum(cores)), requests // _REQUESTS_A_WORKER)
        count = min(requests, max(1, len(cores), wanted))
        # A worker mostly waits for the model. Asking for a little keeps it off a head node that offers no cores.
        actor: Any = ray.remote(num_cpus=0.01, max_restarts=-1, max_task_retries=_TRIES - 1)(_Worker)
        shares = [len(range(first, requests, count)) for first in range(count)]
        spread = [actor.options(max_concurrency=share, scheduling_strategy="SPREAD") for share in shares]
        with within(pickle_keys=True):
            workers = [
                each.remote(solver, settings, share, dollars) for each, share in zip(spread, shares, strict=True)
            ]
        pool = _Pool(workers, requests)
        try:
            _await_start(workers, tasks)
            yield pool
        finally:
            pool.close()


def _await_start(workers: list[Any], tasks: Collection[type]) -> None:
    try:
        ray.get([worker.ready.remote(tasks) for worker in workers])
    except ray.exceptions.RayError as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise MetareasonError(f"Ray's workers did not start. Is your code installed on every node? {cause}") from None


@contextmanager
def _connection(address: str | None) -> Iterator[None]:
    if ray.is_initialized():
        if address:
            raise InputError("This process already uses Ray. Pass ray=True to run there.")
        yield
        return
    local = address in (None, "local")
    if address and not local and address != "auto":
        _check_reachable(address)
    options: dict[str, Any] = {"include_dashboard": False, "object_store_memory": _OBJECT_STORE_BYTES} if local else {}
    private: AbstractContextManager[None] = kept_to_this_machine() if local else nullcontext()
    try:
        with private:
            try:
                ray.init(address or "local", logging_level=logging.ERROR, log_to_driver=False, **options)
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise MetareasonError(f"Ray cannot be started or reached: {error}") from None
            yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise InputError(f"Ray's address must be auto, HOST:PORT or ray://HOST:PORT, not {address!r}.")
    try:
        socket.create_connection((host, port), timeout=10).close()
    except OSError as error:
        raise MetareasonError(f"Ray cannot be reached at {host}:{port}: {error.strerror or error}.") from None
