"""Solving the problems of many clients: the queue, the budget of a request, and cancelling."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import dspy
from pydantic import BaseModel

from metareason.programs.core.steps import Step
from metareason.runtime.branches import at_most, one_problem
from metareason.runtime.budget import Budget, Meter
from metareason.runtime.calls import MeteredAdapter
from metareason.runtime.errors import BranchError, RunStopped
from metareason.runtime.usage import Usage
from metareason.server._errors import ApiError, explain, logger

Watch = Callable[[tuple[int, ...], Step], None]


class Outcome(BaseModel):
    """What a program made of one problem."""

    answer: str | None
    solution: str
    votes: dict[str, int]
    stopped: str
    usage: Usage
    paid: Usage


class Solver:
    """Runs one program on `concurrency` threads, under the DSPy settings of the code that builds it."""

    def __init__(self, program: dspy.Module, budget: Budget, concurrency: int, queue: int) -> None:
        self._program, self._budget = program, budget
        self._pool = ThreadPoolExecutor(concurrency, "metareason-request")
        self._places = threading.Semaphore(concurrency + queue)
        # The adapter meters plain predictors too. A history would keep every client's prompts in memory.
        with at_most(concurrency), dspy.context(adapter=MeteredAdapter(dspy.settings.adapter), disable_history=True):
            self._context = contextvars.copy_context()

    async def solve(self, inputs: dict[str, Any], watch: Watch | None = None) -> Outcome:
        """Wait for a turn and solve, or raise `ApiError`. Once cancelled, the program makes no further call."""
        if not self._places.acquire(blocking=False):
            raise ApiError(429, "The server's queue is full. Try again later.", "queue_full")
        client = Meter()
        job = self._pool.submit(self._context.copy().run, self._run, inputs, client, watch)
        # The place is held until the thread ends, so that clients who leave cannot pile up work.
        job.add_done_callback(lambda _: self._places.release())
        try:
            return await asyncio.wrap_future(job)
        finally:
            client.cancel("The client has disconnected.")

    def _run(self, inputs: dict[str, Any], client: Meter, watch: Watch | None) -> Outcome:
        meter = Meter(self._budget)  # Made here, so that its seconds leave out the wait in the queue.
        try:
            with dspy.context(trace=[], watch=watch), one_problem(), client.running(), meter.running():
                try:
                    result = self._program(**inputs)
                except BranchError as error:  # A user's own module need not survive a spent budget.
                    result = dspy.Prediction(stopped=str(error))
            answer = result.get("answer")
            outcome = Outcome(
                answer=None if answer is None else str(answer),
                solution=str(result.get("solution") or ""),
                votes=result.get("votes") or {},
                stopped=meter.stopped or str(result.get("stopped") or "finished"),
                usage=meter.usage,
                paid=meter.paid,
            )
        except (Exception, RunStopped) as error:  # noqa: BLE001  Any failure must cost only its own request.
            raise explain(error) from None
        finally:
            logger.info("A request ended after %d calls and %d tokens.", meter.usage.calls, meter.usage.tokens)
        if outcome.answer is None and "outgrew the model's context" in outcome.stopped:
            raise ApiError(400, f"No answer was reached: {outcome.stopped}.", "context_length_exceeded", "messages")
        return outcome
