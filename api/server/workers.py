"""Solving the problems of many clients: the queue, the budget of a request, and cancelling."""

import asyncio
import contextvars
import copy
import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import astuple, dataclass, replace
from typing import Any

import dspy

from metareason.evaluate.problems import Caller
from metareason.evaluate.records import Record
from metareason.evaluate.solving import Solver
from metareason.metrics import Task
from metareason.program_fields import fields_of, outputs_of
from metareason.programs.core.program import Program, check_task
from metareason.programs.core.steps import Step
from metareason.programs.storage.catalog import PROGRAMS
from metareason.runtime.branches import at_most
from metareason.runtime.budget import Budget, Meter
from metareason.runtime.errors import InputError, NoPriceError, StopReason
from metareason.runtime.scope import scope, within
from metareason.server.answer import ServedResult
from metareason.server.clock import Clock
from metareason.server.errors import ApiError, explain
from metareason.server.log import logger, request_id
from metareason.server.monitoring import Metrics
from metareason.server.question import OpenTask, dspy_fields
from metareason.server.requests import Options

Watch = Callable[[tuple[int, ...], Step], None]


@dataclass(frozen=True)
class Order:
    """One request's work.

    Attributes:
        model: The name that its program is served under.
        param: The request's field that holds the problem, or None if the request gave the program's own inputs.
    """

    model: str
    call: Caller
    example: dspy.Example
    options: Options
    clock: Clock
    param: str | None


def order_for_text(problem: str, param: str, options: Options, model: str, program: dspy.Module, clock: Clock) -> Order:
    """The work on a problem that is one text, from the field `param`. Raises `ApiError` if it cannot be done."""
    task = options.named_task()
    try:
        example = example_for(program, problem, task)
    except InputError as error:
        message = f"{error} A conversation is only one text, so post the inputs to /v1/programs/{model}."
        raise ApiError(400, message, "unsupported_value", "model") from None
    if task and "task" not in Caller(program).arguments(example):
        raise _takes_no("task", model)
    return Order(model, Caller(_with_options(program, options, model)), example, options, clock, param)


def order_for_inputs(inputs: dict[str, Any], options: Options, model: str, program: dspy.Module, clock: Clock) -> Order:
    """The work on a program's own inputs. Raises `ApiError` if it cannot be done."""
    call = Caller(_with_options(program, options, model))
    try:
        example = call.prepare(dspy.Example(inputs).with_inputs(*inputs))
        if call.interface:
            call.interface.task_for(inputs)  # A history that cannot be used is the client's fault too.
    except InputError as error:
        raise ApiError(400, str(error), "invalid_value") from None
    return Order(model, call, example, options, clock, None)


def _with_options(program: dspy.Module, options: Options, model: str) -> dspy.Module:
    """The program under a request's own budget and threshold."""
    if not isinstance(program, Program):
        if options.min_confidence:
            raise _takes_no("min_confidence", model)
        return program
    own = copy.copy(program)
    # The program plans by its own budget, so it is told the lower one.
    own.callbacks, own.budget = program.callbacks, _lower(program.budget, options.budget())
    if options.min_confidence is not None:
        own.min_confidence = options.min_confidence
    try:
        own.check_min_confidence(check_task(options.named_task()))
    except InputError as error:
        raise ApiError(400, str(error), "unsupported_value", "min_confidence") from None
    return own


def _takes_no(option: str, model: str) -> ApiError:
    return ApiError(400, f"The model {model!r} takes no {option}.", "unsupported_value", option)


def example_for(program: dspy.Module, problem: str, task: Task | None = None) -> dspy.Example:
    """The problem as a run would hold it. Raises `InputError` if the program needs more than a request can give."""
    caller, fields = Caller(program), fields_of(program)
    if fields and (needed := [name for name in fields.required if _is_attachment(fields.inputs[name].annotation)]):
        raise InputError(f"It needs {needed[0]}, which is not text.")
    if fields and len(fields.required) > 1 and not fields.takes_one_text:
        raise InputError(f"It needs {', '.join(fields.required)}.")
    # A user's own module may take no task, or have a default of its own.
    if task is None and (type(program) in PROGRAMS.values() or caller.requires("task")):
        task = OpenTask()
    given = {"problem": problem, "task": task} if task else {"problem": problem}
    example = dspy.Example(given).with_inputs(*given)
    caller.arguments(example)
    return example


def _is_attachment(annotation: Any) -> bool:
    return any(kind.extract_custom_type_from_annotation(annotation) for kind in (dspy.Image, dspy.Audio, dspy.File))


def _lower(a: Budget, b: Budget) -> Budget:
    return Budget(*(min(filter(None, limits), default=None) for limits in zip(astuple(a), astuple(b), strict=True)))


class Workers:
    """Runs programs on `concurrency` threads, under the DSPy settings of the code that builds it."""

    def __init__(self, budget: Budget, concurrency: int, queue: int, cache: bool, metrics: Metrics) -> None:
        self._budget, self._metrics = budget, metrics
        self._pool = ThreadPoolExecutor(concurrency, "metareason-request")
        self._places = threading.Semaphore(concurrency + queue)
        with at_most(concurrency), within(cache=cache):
            self._context = contextvars.copy_context()

    async def solve(self, order: Order, watch: Watch | None = None) -> ServedResult:
        """Wait for a turn and solve, or raise `ApiError`. Once cancelled, the program makes no further call."""
        if not self._places.acquire(blocking=False):
            raise ApiError(429, "The server's queue is full. Try again later.", "queue_full")
        client, context = Meter(), self._context.copy()
        context.run(request_id.set, request_id.get())
        self._metrics.waiting.inc()
        work = self._pool.submit(context.run, self._take_turn, order, client, watch)
        work.add_done_callback(self._leave)
        try:
            async with asyncio.timeout(order.clock.reply_by - time.monotonic()):
                return await asyncio.wrap_future(work)
        except TimeoutError:
            if work.cancel():
                raise _waited_too_long() from None
            logger.error("The program was still running at the time limit.")
            raise ApiError(504, "No answer was reached within the time limit.", "time_limit") from None
        finally:
            client.cancel("The client is no longer waiting.")

    def _leave(self, work: Future[ServedResult]) -> None:
        """A place is held until its thread ends, so that clients who leave cannot pile up work."""
        if work.cancelled():
            self._metrics.waiting.dec()
        self._places.release()

    def _take_turn(self, order: Order, client: Meter, watch: Watch | None) -> ServedResult:
        self._metrics.waiting.dec()
        self._metrics.queue_seconds.observe(time.monotonic() - order.clock.arrived)
        if (seconds := order.clock.seconds_left()) <= 0:
            raise _waited_too_long()
        meter, ending = Meter(replace(_lower(self._budget, order.options.budget()), seconds=seconds)), "failed"
        try:
            with self._metrics.solving.track_inprogress(), within(watch=watch), client.running():
                answer = _run(order, meter)
            ending = answer.ending
            return answer
        except Exception as error:  # noqa: BLE001  Any failure must cost only its own request.
            raise explain(error) from None
        finally:
            self._metrics.count_problem(order.model, ending, meter.paid)
            logger.info("%s: %s, %d calls, %d tokens", order.model, ending, meter.usage.calls, meter.usage.tokens)


def _run(order: Order, meter: Meter) -> ServedResult:
    options = order.options
    may_keep = scope().cache and options.store is not False
    try:
        with meter.running(), within(cache=may_keep):
            record = Solver(order.call, seed=options.seed)(order.example)
    except NoPriceError as error:
        if options.budget_dollars:
            raise ApiError(400, str(error), "unsupported_value", "budget_dollars") from None
        raise
    if record.exception:
        raise record.exception
    if record.stop_reason is StopReason.CONTEXT:
        raise ApiError(400, f"No answer was reached: {record.stopped}.", "context_length_exceeded", order.param)
    return _served(order, record)


def _served(order: Order, record: Record) -> ServedResult:
    fields = fields_of(order.call.program)
    if order.param is None:
        return ServedResult(record, [], fields)
    outputs = outputs_of(fields, record)
    if record.answer is not None and len(outputs) > 1 and "answer" not in outputs and fields and fields.declared:
        record = record.model_copy(update={"answer": json.dumps(outputs, ensure_ascii=False)})  # So that none is lost.
    return ServedResult(record, dspy_fields(order.example.problem))


def _waited_too_long() -> ApiError:
    return ApiError(503, "The request's time ran out in the queue, and nothing was spent on it.", "queue_timeout")
