"""Solving the problems of many clients: the queue, the budget of a request, and cancelling."""

import asyncio
import contextvars
import copy
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import astuple, dataclass, replace
from typing import Any

import dspy

from metareason.evaluate.problems import Caller
from metareason.metrics import Task
from metareason.programs.core.program import Program
from metareason.programs.core.steps import Step
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.branches import at_most, one_problem
from metareason.runtime.budget import Budget, Meter
from metareason.runtime.calls import MeteredAdapter
from metareason.runtime.errors import BranchError, InputError, RunStopped
from metareason.runtime.memory import replies_kept_out_of_memory
from metareason.server._clock import Clock
from metareason.server._errors import ApiError, explain
from metareason.server._log import logger, request_id
from metareason.server._monitoring import Metrics
from metareason.server._outcome import Outcome
from metareason.server._question import OpenTask, dspy_fields
from metareason.server._requests import Asked

Watch = Callable[[tuple[int, ...], Step], None]


@dataclass(frozen=True)
class Job:
    """One request's work. `model` is the name that its program is served under."""

    model: str
    program: dspy.Module
    problem: str
    inputs: dict[str, Any]
    asked: Asked
    clock: Clock


def job_for(asked: Asked, model: str, program: dspy.Module, clock: Clock) -> Job:
    """The work that a request asks for. Raises `ApiError` if it cannot be done."""
    problem, task = asked.problem(), asked.named_task()
    inputs = inputs_for(program, problem, task)
    if task and "task" not in inputs:
        raise ApiError(400, f"The model {model!r} takes no task.", "unsupported_value", "task")
    if isinstance(program, Program):
        # The program plans by its own budget, so it is told the lower one.
        shared, program = program, copy.copy(program)
        program.callbacks, program.budget = shared.callbacks, _lower(shared.budget, asked.budget())
        if asked.min_confidence is not None:
            program.min_confidence = asked.min_confidence
    elif asked.min_confidence:
        raise ApiError(400, f"The model {model!r} takes no min_confidence.", "unsupported_value", "min_confidence")
    return Job(model, program, problem, inputs, asked, clock)


def inputs_for(program: dspy.Module, problem: str, task: Task | None = None) -> dict[str, Any]:
    """A program's arguments, as in a run. Raises `InputError` if it needs more than a request can give."""
    caller = Caller(program)
    # A user's own module may take no task, or have a default of its own.
    if task is None and (type(program) in PROGRAMS.values() or caller.requires("task")):
        task = OpenTask()
    given = {"problem": problem, "task": task} if task else {"problem": problem}
    return caller.arguments(dspy.Example(given).with_inputs(*given))


def _lower(a: Budget, b: Budget) -> Budget:
    return Budget(*(min(filter(None, limits), default=None) for limits in zip(astuple(a), astuple(b), strict=True)))


class Solver:
    """Runs programs on `concurrency` threads, under the DSPy settings of the code that builds it."""

    def __init__(self, budget: Budget, concurrency: int, queue: int, metrics: Metrics) -> None:
        self._budget, self._metrics = budget, metrics
        self._pool = ThreadPoolExecutor(concurrency, "metareason-request")
        self._places = threading.Semaphore(concurrency + queue)
        # The adapter meters plain predictors too. A history would keep every client's prompts in memory.
        with at_most(concurrency), dspy.context(adapter=MeteredAdapter(dspy.settings.adapter), disable_history=True):
            self._context = contextvars.copy_context()

    async def solve(self, job: Job, watch: Watch | None = None) -> Outcome:
        """Wait for a turn and solve, or raise `ApiError`. Once cancelled, the program makes no further call."""
        if not self._places.acquire(blocking=False):
            raise ApiError(429, "The server's queue is full. Try again later.", "queue_full")
        client, context = Meter(), self._context.copy()
        context.run(request_id.set, request_id.get())
        self._metrics.waiting.inc()
        work = self._pool.submit(context.run, self._take_turn, job, client, watch)
        work.add_done_callback(self._leave)
        try:
            async with asyncio.timeout(job.clock.reply_by - time.monotonic()):
                return await asyncio.wrap_future(work)
        except TimeoutError:
            if work.cancel():
                raise _waited_too_long() from None
            logger.error("The program was still running at the time limit.")
            raise ApiError(504, "No answer was reached within the time limit.", "time_limit") from None
        finally:
            client.cancel("The client is no longer waiting.")

    def _leave(self, work: Future[Outcome]) -> None:
        """A place is held until its thread ends, so that clients who leave cannot pile up work."""
        if work.cancelled():
            self._metrics.waiting.dec()
        self._places.release()

    def _take_turn(self, job: Job, client: Meter, watch: Watch | None) -> Outcome:
        self._metrics.waiting.dec()
        self._metrics.queue_seconds.observe(time.monotonic() - job.clock.arrived)
        if (seconds := job.clock.seconds_left()) <= 0:
            raise _waited_too_long()
        meter, ending = Meter(replace(_lower(self._budget, job.asked.budget()), seconds=seconds)), "failed"
        try:
            with self._metrics.solving.track_inprogress(), dspy.context(trace=[], watch=watch), client.running():
                outcome = _run(job, meter)
            ending = outcome.ending
            return outcome
        except (Exception, RunStopped) as error:  # noqa: BLE001  Any failure must cost only its own request.
            raise explain(error) from None
        finally:
            self._metrics.count_problem(job.model, ending, meter.paid)
            logger.info("%s: %s, %d calls, %d tokens", job.model, ending, meter.usage.calls, meter.usage.tokens)


def _run(job: Job, meter: Meter) -> Outcome:
    try:
        with one_problem(), meter.running(), replies_kept_out_of_memory():
            result = job.program(**job.inputs)
    except BranchError as error:  # A user's own module need not survive a spent budget.
        result = dspy.Prediction(answer=None, stopped=str(error))
    except InputError as error:
        if job.asked.budget_dollars and "price" in str(error):
            raise ApiError(400, str(error), "unsupported_value", "budget_dollars") from None
        raise
    outcome = Outcome.of(result, meter, dspy_fields(job.problem))
    if outcome.ending == "no_answer" and "outgrew the model's context" in outcome.stopped:
        raise ApiError(400, f"No answer was reached: {outcome.stopped}.", "context_length_exceeded", job.asked.param)
    return outcome


def _waited_too_long() -> ApiError:
    return ApiError(503, "The request's time ran out in the queue, and nothing was spent on it.", "queue_timeout")
