"""One try at one request. It goes through DSPy's `LM`, so that callbacks, the history and streaming all see it."""

import contextvars
import threading
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

import dspy
from dspy import lm15

from metareason.runtime.budget import seconds_left
from metareason.runtime.dspy_compat import CLIENT_KEYS, route
from metareason.runtime.models.chat import ChatEngine
from metareason.runtime.models.profile import TIMEOUT, is_ours, timeout_of
from metareason.runtime.models.replies import is_failure
from metareason.runtime.models.server import timed_out
from metareason.runtime.scope import within


def is_retried_by_us(lm: dspy.BaseLM) -> bool:
    """Whether we may turn off the model's own retries. That takes a copy, which would lose a subclass's state."""
    return type(lm) is dspy.LM or is_ours(lm)


def send(lm: dspy.BaseLM, request: lm15.Request, timeout: float | None) -> lm15.Response:
    """Send a request past DSPy's cache, and wait until the timeout or a limit on seconds. Raises `dspy.LMError`."""
    seconds = seconds_left(timeout)
    # The caller counts this request. Without meters, a model that calls another is not counted twice.
    with within(meters=()):
        if seconds is None or dspy.settings.send_stream:  # DSPy streams only from its own thread.
            return _send(lm, request, seconds)
        context = contextvars.copy_context()
    response: Future[lm15.Response] = Future()

    def run() -> None:
        try:
            response.set_result(_send(lm, request, seconds))
        except BaseException as error:  # noqa: BLE001  It is raised in the caller's thread.
            response.set_exception(error)

    # A client's own timeout is on each byte, and an engine may have none.
    thread = threading.Thread(target=context.run, args=(run,), daemon=True)
    thread.start()
    thread.join(seconds)
    if not response.done():
        raise dspy.LMTimeoutError(timed_out(seconds).message, model=lm.model)
    return response.result()


def replay(lm: dspy.BaseLM, request: lm15.Request, response: lm15.Response) -> None:
    """Show a cached reply to DSPy's callbacks and history, as DSPy does with those of its own cache."""
    with within(meters=()), dspy.context(usage_tracker=None, send_stream=None):
        _call_copy(lm, request, engine=_Replay(response), **dict.fromkeys(CLIENT_KEYS))


def _send(lm: dspy.BaseLM, request: lm15.Request, seconds: float | None) -> lm15.Response:
    if not is_retried_by_us(lm):
        response = lm(request, cache=False)
    elif isinstance(lm.engine, ChatEngine):
        response = _call_copy(lm, request, engine=replace(lm.engine, timeout=seconds))
    elif isinstance(lm.engine, str):
        route(lm)  # DSPy remembers it on the model, and each copy would work it out again.
        # The client hangs up just after we stop waiting. DSPy keeps a pool for each timeout, so this one is fixed.
        response = _call_copy(lm, request, timeout=(timeout_of(lm) or TIMEOUT) + 1)
    else:
        response = _call_copy(lm, request)
    if is_failure(response):
        raise dspy.LMServerError("it reported success, but gave no reply", model=lm.model)
    return response


def _call_copy(lm: dspy.BaseLM, request: lm15.Request, **changes: Any) -> lm15.Response:
    copy = dspy.BaseLM.copy(lm, num_retries=0, **changes)
    copy.history = lm.history
    return dspy.LM.__call__(copy, request, cache=False)


@dataclass(frozen=True)
class _Replay:
    response: lm15.Response

    def complete(self, request: lm15.Request) -> lm15.Response:
        return self.response
